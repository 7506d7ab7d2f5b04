"""What has no device kernel must be safe, and easy to find."""

import subprocess
import sys

import numpy as np
import paddle
import pytest

from harness import assert_close, assert_same, run_script, to_numpy, to_tensor, values

INDEX = np.array([1, 0])
# The arguments after the tensor; "other" is a tensor like it.
BINARY = """
    add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copy copysign div divide equal
    floor_divide floor_mod gammainc gammaincc gcd greater_equal greater_than hypot lcm ldexp less less_equal less_than
    logical_and logical_or logical_xor mod mul multiply not_equal remainder sub subtract
"""
ARGUMENTS = {name: ["other"] for name in BINARY.split()} | {
    "addmm": ["other", "other"],
    "baddbmm": ["other", "other"],
    "clamp": [1, 2],
    "clip": [1, 2],
    "cumprod": [1],
    "cumsum": [1],
    "fill": [1],
    "fill_diagonal": [1],
    "fill_diagonal_tensor": ["row"],
    "geometric": [0.5],
    "index_add": [INDEX, 0, "other"],
    "index_fill": [INDEX[:1], 0, 1],
    "index_put": [(INDEX,), "other"],
    "lerp": ["other", 0.5],
    "masked_fill": [np.eye(2, dtype=bool), 1],
    "masked_scatter": [np.eye(2, dtype=bool), "other"],
    "multigammaln": [1],
    "polygamma": [1],
    "pow": [2],
    "put_along_axis": [INDEX[None], "row", 0],
    "renorm": [2, 0, 1],
    "scale": [2],
    "scatter": [INDEX, "other"],
    "scatter_add": [0, INDEX[None], "other"],
}
RANDOM = {"bernoulli", "cauchy", "exponential", "geometric", "log_normal", "normal", "random", "uniform"}
# These change the shape or the tensor's standing, and write no values. The tensor of where_ is the
# condition, and apply_ gives a tensor new storage on every device.
UNWRITTEN = """
    apply cast detach flatten grad reconstruct_from requires_grad reshape resize set squeeze t transpose unsqueeze where
"""
METHODS = [m[:-1] for m in dir(paddle.Tensor) if m[-1] == "_" and m[0] != "_" and m[:-1] not in UNWRITTEN.split()]
DTYPES = ["float32", "int64", "bool", "complex64"]
MORE_DTYPES = ["float64", "float16", "bfloat16", "uint8", "int8", "int16", "int32", "complex128"]


def call_on_view(name, array, strided, detached=False):
    """Returns the parent and the view."""
    parent = to_tensor(array)
    view = parent[:, 1] if strided else parent[1]
    view = to_tensor(to_numpy(view)) if detached else view
    view = view[None] if name == "baddbmm" else view

    def argument(given):
        if isinstance(given, str):
            return to_tensor(array[0, 0] if given == "row" else array[0].reshape(view.shape))
        if isinstance(given, tuple):
            return tuple(map(argument, given))
        return to_tensor(given) if isinstance(given, np.ndarray) else given

    getattr(view, f"{name}_")(*map(argument, ARGUMENTS.get(name, [])))
    return to_numpy(parent), to_numpy(view).reshape(2, 2)


@pytest.mark.parametrize("dtype", DTYPES + [pytest.param(dtype, marks=pytest.mark.full) for dtype in MORE_DTYPES])
@pytest.mark.parametrize("name", METHODS)
def test_methods_in_place_write_through_views(name, dtype):
    """Each that the CPU has must run with the fallback off."""
    array = values((2, 2, 2), 0.3, 0.9).make(np.random.default_rng(0), dtype, 0)
    if name in ("gcd", "lcm") and "int" not in dtype:
        pytest.skip("for integers only")
    paddle.set_device("cpu")
    try:
        expected = [call_on_view(name, array, strided, detached=True)[1] for strided in (False, True)]
    except (RuntimeError, TypeError, ValueError, AssertionError):
        if dtype == "float32" and not name.startswith("bitwise"):
            raise
        pytest.skip("the CPU refuses this dtype")
    paddle.set_device("opencl")
    for strided in (False, True):
        parent, view = call_on_view(name, array, strided)
        if name not in RANDOM:
            assert_close(view, expected[strided], 1e-5 if view.itemsize > 2 else 0.05)
        wanted = array.copy()
        if view.dtype == array.dtype:
            (wanted[:, 1] if strided else wanted[1])[...] = view
        assert_same(parent, wanted)


def test_where_writes_through_a_view():
    parent = paddle.zeros([2, 2])
    paddle.where_(paddle.to_tensor([True, False]), parent[1], paddle.ones([2]))
    assert parent.tolist() == [[0, 0], [0, 1]]


def falls_back_first(x):
    return paddle._C_ops.l1_norm(x) * paddle.ones([1])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my models")
    spec = [paddle.static.InputSpec([3])]
    paddle.jit.save(paddle.jit.to_static(falls_back_first, spec, full_graph=True), str(folder / "falls"))
    paddle.jit.save(paddle.nn.Linear(3, 2), str(folder / "linear" / "inference"), spec)
    return folder


def test_a_predictor_whose_first_op_falls_back(saved):
    run_script(
        """
        import os
        config = paddle.inference.Config(os.environ["MODEL"] + ".json", os.environ["MODEL"] + ".pdiparams")
        config.enable_custom_device("opencl")
        predictor, x = paddle.inference.create_predictor(config), np.float32([1, 2, 3])
        predictor.get_input_handle("x").copy_from_cpu(x)
        predictor.run()
        results = [predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()]
        results += [predictor.run([paddle.to_tensor(x, place=place)])[0].numpy() for place in ("opencl:0", "cpu")]
        np.testing.assert_allclose(results, [[6]] * 3)
        """,
        MODEL=saved / "falls",
    )


@pytest.mark.parametrize(
    ("model", "status", "message"),
    [
        ("falls.json", 1, "1 x l1_norm (float32): no OpenCL kernel"),
        ("linear", 0, "Every op runs on the device"),
        ("linear/inference", 0, "Every op runs on the device"),
        ("absent", 1, "There is no .json or .pdmodel file"),
    ],
)
def test_check_lists_what_would_run_on_the_cpu(saved, model, status, message):
    finished = subprocess.run(
        [sys.executable, "-m", "paddle_opencl", "check", saved / model], capture_output=True, text=True
    )
    assert message in finished.stdout + finished.stderr
    assert finished.returncode == status


def test_fallbacks_are_counted_and_the_first_of_each_warns():
    script = """
        import paddle_opencl
        x = paddle.ones([3])
        for _ in range(2):
            paddle._C_ops.l1_norm(x), paddle.stanh(x.astype("complex64")), x + x
        paddle.enable_static()
        paddle.static.Executor().run(fetch_list=[paddle._C_ops.l1_norm(paddle.ones([3]))])
        paddle.disable_static()
        paddle._C_ops.l1_norm(x.cpu())
        assert paddle_opencl.stats()["fallbacks"] == {"stanh": 2, "l1_norm": 3}, paddle_opencl.stats()
        assert "stanh" not in paddle_opencl.stats()["launches"]
    """
    warnings = [line for line in run_script(script).stderr.splitlines() if "falls back" in line]
    assert ["l1_norm" in warnings[0], "stanh" in warnings[1], len(warnings)] == [True, True, 2]
    assert "falls back" not in run_script(script, PADDLE_OPENCL_WARN_FALLBACK=" '0' ").stderr
    assert "WARN_FALLBACK has 'never'" in run_script("", PADDLE_OPENCL_WARN_FALLBACK="never").stderr


def test_paddles_flag_refuses_them():
    with pytest.raises(RuntimeError, match=r"l1_norm.*float32.*FLAGS_enable_api_kernel_fallback"):
        paddle._C_ops.l1_norm(paddle.ones([3]))
    with pytest.raises(RuntimeError, match="transpose_coo"):
        paddle.sparse.transpose(paddle.eye(2).to_sparse_coo(2), [1, 0])


@pytest.mark.parametrize("strided", [False, True])
def test_an_op_that_falls_back_writes_through_a_view(strided):
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})
    array = np.arange(12, dtype="float32").reshape(3, 4)
    where = np.s_[:, 1] if strided else np.s_[1]
    parent = to_tensor(array)
    paddle._C_ops.affine_channel_(
        parent[where][None], paddle.ones([len(array[where])]), paddle.full([len(array[where])], -2.0), "NHWC"
    )
    array[where] -= 2
    assert_same(parent, array)
