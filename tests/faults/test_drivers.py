"""PoCL, made to behave as the drivers of GPUs do."""

import os
import re
from pathlib import Path

import pytest

from harness import run_script
from harness.faults import PLAN, SHIM, posing_as

MiB, GiB = 1 << 20, 1 << 30
UNKNOWN = {"platform": "Acme CL", "name": "Acme 9", "driver": "0.9"}
AMD = {"platform": "rusticl", "vendor": 0x1002}
APU = AMD | {"name": "AMD Radeon Graphics (radeonsi, renoir, ACO, DRM 3.61, 6.12.48-amd64)", "memory": 512 * MiB}
CARD = AMD | {"name": "AMD Radeon RX 580 (radeonsi, polaris10, ACO, DRM 3.61, 6.12.48-amd64)", "memory": 4 * GiB}
LISTED = "from paddle_opencl import _native\n"
PRODUCT = """
a = np.random.default_rng(0).integers(-3, 4, (256, 256)).astype("float32")
x = paddle.to_tensor(a)
"""


def crashing_on(source, folder):
    return posing_as(UNKNOWN) | {"IMPOSTOR_FATAL_SOURCE": source, "PADDLE_OPENCL_CACHE_DIR": folder}


@pytest.mark.parametrize(
    ("source", "work", "op"), [("KERNEL, map", "x + x", r"\[add\]"), ("KERNEL ", "x @ x", r"\[matmul\]")]
)
def test_a_compiler_that_aborts_raises_and_work_goes_on(tmp_path, source, work, op):
    script = f"""
for _ in range(2):
    try:
        {work}
    except OSError as error:
        print(repr(str(error)))
assert (x.numpy() == a).all()
"""
    errors = run_script(PRODUCT + script, **crashing_on(source, tmp_path)).stdout.splitlines()
    pattern = rf"{op} the compiler of Acme CL .*driver 0.9.* crashed .* Acme 9: Aborted.*panicked in the compiler"
    assert [bool(re.search(pattern, each)) for each in errors] == [True, True], errors


@pytest.mark.parametrize("source", ["KERNEL NAME\n#define GROUP 256", "#define GROUP 256"])
def test_another_kernel_takes_the_place_of_one_that_aborts_the_compiler(tmp_path, source):
    script = "for _ in range(2): np.testing.assert_array_equal((x @ x + x).numpy(), a @ a + a)"
    [warning] = run_script(PRODUCT + script, **crashing_on(source, tmp_path)).stderr.splitlines()
    assert "crashed on the program 'gemm'" in warning


def test_a_users_kernel_that_aborts_the_compiler(tmp_path):
    script = """
        import paddle_opencl
        x = paddle.ones([4])
        paddle_opencl.kernel("kernel void good(global float* x) { *x = 2; }", "good")(x, global_size=[1])
        print(x.tolist())
        paddle_opencl.kernel("kernel void fatal(global float* x) {}", "fatal")(x, global_size=[1])
    """
    finished = run_script(script, status=1, **crashing_on("void fatal", tmp_path))
    assert finished.stdout == "[2.0, 1.0, 1.0, 1.0]\n"
    assert "crashed on the program 'fatal'" in finished.stderr


def test_a_compiler_that_is_stopped_has_not_crashed_and_an_idle_one_ends(tmp_path):
    script = """
        import os, pathlib, time, paddle_opencl
        def compilers():
            children = " ".join(each.read_text() for each in pathlib.Path("/proc/self/task").glob("*/children"))
            return [int(each) for each in children.split()]
        x = paddle.to_tensor([1.0, 4.0])
        assert (x + x).tolist() == [2, 8]
        [compiler] = compilers()
        os.kill(compiler, 9)
        assert (x * x).tolist() == [1, 16] and x.sqrt().tolist() == [1, 2] and compilers()
        assert paddle_opencl.stats()["program_builds"] == 3
        while compilers():
            time.sleep(0.2)
    """
    assert run_script(script, **crashing_on("", tmp_path)).stderr == ""


@pytest.mark.parametrize("function", ["clCreateContext", "clCreateCommandQueue", "clCreateBuffer"])
def test_a_device_that_cannot_be_opened_raises(function):
    script = f"""
plan(b"{function}", -5, 0, 10**9)
for work in [lambda: paddle.ones([4]), paddle.device.Stream, lambda: paddle.to_tensor([1.0]) + 1]:
    try:
        work()
    except (OSError, MemoryError) as error:
        print("CL_OUT_OF_RESOURCES" in str(error))
paddle.set_device("cpu")
print(paddle.ones([4]).sum().item())
"""
    assert run_script(PLAN + script, **SHIM).stdout.split() == ["True"] * 3 + ["4.0"]


TIMED = """
x = paddle.ones([4])
start, end = paddle.device.Event(enable_timing=True), paddle.device.Event(enable_timing=True)
start.record()
with paddle.profiler.Profiler(on_trace_ready=lambda _: None):
    x += x
end.record()
"""


def test_queues_profile_only_while_times_are_asked_for():
    script = f"""
plan(b"timestamps", -35, 0, 1)
x, side = paddle.ones([4]), paddle.device.Stream()
side.wait_stream(paddle.device.current_stream())
with paddle.device.stream_guard(side):
    assert (x + x).sum().item() == 8
assert plan(b"", 0, 0, 0) == 1
{TIMED}
assert start.elapsed_time(end) > 0
"""
    run_script(PLAN + script, **SHIM)


def test_a_device_without_timestamps_refuses_only_times():
    script = f'plan(b"timestamps", -35, 0, 10**9){TIMED}print(x.tolist())\nstart.elapsed_time(end)'
    finished = run_script(PLAN + script, status=1, **SHIM)
    assert finished.stdout == "[2.0, 2.0, 2.0, 2.0]\n"
    assert "has no timestamps, so the profile shows only the host" in finished.stderr
    assert finished.stderr.rstrip().endswith("the driver of opencl:0 has no timestamps")


def test_a_hang_is_no_lack_of_memory_where_the_cpu_serves_copies():
    script = """
x = paddle.ones([4]) + 1
plan(b"clEnqueueNDRangeKernel clEnqueueFillBuffer", -5, 0, 10**9)
x + 1
"""
    assert "opencl:0 is lost" in run_script(PLAN + script, status=1, **SHIM).stderr


def devices_of(*devices, **settings):
    script = LISTED + "print([(each.name, each.kind, each.memory) for each in _native.devices()])"
    return eval(run_script(script, **posing_as(*devices), **settings).stdout)


def test_an_apu_gets_half_of_the_systems_memory_and_comes_after_a_card():
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    assert devices_of(APU, CARD) == [
        (CARD["name"], "discrete GPU", 4 * GiB),
        (APU["name"], "integrated GPU", 512 * MiB + half),
    ]


def test_cards_are_in_the_order_of_their_memory_whatever_it_is_set_to():
    sizes = {"small": 512 * MiB, "first": 8 * GiB - 50 * MiB, "its twin": 8 * GiB}
    found = devices_of(
        *({"name": each, "memory": sizes[each]} for each in sizes), PADDLE_OPENCL_OVERRIDE="memory=1.5 GB"
    )
    assert found == [(name, "discrete GPU", 3 * GiB // 2) for name in ("first", "its twin", "small")]


ALLOCATE = """
import sys
def fits(megabytes):
    try:
        return paddle.empty([megabytes << 20], "uint8") is not None
    except MemoryError:
        return False
    finally:
        paddle.device.empty_cache()
print(fits(100), fits(400))
"""


def test_a_setting_raises_and_lowers_the_memory():
    small = posing_as(UNKNOWN | {"memory": 200 * MiB})
    assert run_script(ALLOCATE, **small).stdout == "True False\n"
    assert run_script(ALLOCATE, **small, PADDLE_OPENCL_OVERRIDE="memory=1G").stdout == "True True\n"
    assert run_script(ALLOCATE, **small, PADDLE_OPENCL_OVERRIDE=f"memory={50 * MiB}").stdout == "False False\n"


LITTLE_FREE = {"proc/meminfo": "MemTotal: 99000000 kB\nMemAvailable:     512000 kB\n"}
CONTAINER = {
    "proc/self/cgroup": "0::/pod/app\n",
    "sys/fs/cgroup/pod/memory.max": f"{GiB}\n",
    "sys/fs/cgroup/pod/memory.current": f"{GiB}\n",
    "sys/fs/cgroup/pod/memory.stat": f"anon 1\ninactive_file {400 * MiB}\nactive_file {100 * MiB}\n",
    "sys/fs/cgroup/pod/app/memory.max": "max\n",
}


@pytest.mark.parametrize(
    ("device", "files", "fitting"),
    [
        (UNKNOWN | {"integrated": True}, LITTLE_FREE, "True False"),
        (UNKNOWN | {"integrated": True}, CONTAINER, "True False"),
        (UNKNOWN, LITTLE_FREE, "True True"),
        (APU, LITTLE_FREE, "True True"),  # which has memory of its own
        (APU | {"memory": 256 * MiB}, LITTLE_FREE, "True False"),
    ],
)
def test_a_gpu_that_shares_memory_leaves_some_to_the_system(tmp_path, device, files, fitting):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert run_script(ALLOCATE, **posing_as(device), IMPOSTOR_ROOT=tmp_path).stdout.strip() == fitting


def test_tuning_outlasts_an_update_of_linux(tmp_path):
    def saved(name):
        script = LISTED + "print(*next(row[1] for row in _native.table('knobs', 0) if row[0] == 'winograd'), "
        script += "*_native.table('winners', 0)[-1])"
        return run_script(script, **posing_as(APU | {"name": name}), PADDLE_OPENCL_CACHE_DIR=tmp_path).stdout

    winner = "gemm float32 1 512 784 128 2 1 = 128x64 1"
    # As a2909d9 named them for APU.
    (tmp_path / "905160bb3d08e093.tuning").write_text("version=1\nwinograd=0\n")
    (tmp_path / "905160bb3d08e093.winners").write_text(f"version=1\n{winner}\n")
    assert saved(APU["name"]) == f"0 {winner}\n"
    assert saved(APU["name"].replace("ACO, DRM 3.61, 6.12.48", "LLVM 21.1.0, DRM 3.64, 6.16.3")) == f"0 {winner}\n"


def test_kernels_have_few_buffers_on_an_old_mesa_for_adreno():
    script = """
        parts = [paddle.to_tensor([float(i)], stop_gradient=False) for i in range(40)]
        joined = paddle.concat(parts)
        assert joined.tolist() == list(range(40))
        joined.sum().backward()
        paddle.optimizer.Adam(1.0, parameters=parts, use_multi_tensor=True).step()
        np.testing.assert_allclose([each.item() for each in parts], np.arange(40) - 1, atol=1e-4)
    """
    adreno = {"platform": "rusticl", "vendor": 0x5143, "name": "FD660"}
    run_script(script, **posing_as(adreno | {"driver": "25.0.7-2"}), IMPOSTOR_MOST_ARGUMENTS=18)
    run_script(script, status=-6, **posing_as(adreno | {"driver": "26.2.6"}), IMPOSTOR_MOST_ARGUMENTS=18)


def test_no_kernel_asks_for_a_global_id_which_has_31_bits_on_nvidia():
    sources = [each for each in (Path(__file__).parents[2] / "src").rglob("*") if each.is_file()]
    assert sources
    assert [each.name for each in sources if "get_global_id(" in each.read_text()] == []
