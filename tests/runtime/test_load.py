"""Many threads, long runs, and processes that end early."""

import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import measuring, run_script
from harness.networks import predictor_of, small_net


def chain(seed):
    x = paddle.to_tensor(np.random.default_rng(seed).standard_normal((40, 40), "float32"))
    for _ in range(50):
        x = F.softmax(x @ x) + x * 0.5
    return x


def images(seed):
    """Of a size that changes with the seed."""
    rng = np.random.default_rng(seed)
    return paddle.to_tensor(rng.standard_normal((rng.integers(1, 4), 3, *rng.integers(16, 64, 2)), "float32"))


def test_threads_get_the_results_of_one_thread():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda seed: chain(seed).numpy(), range(16)))
    np.testing.assert_array_equal(results, [chain(seed).numpy() for seed in range(16)])


def test_cloned_predictors_get_the_results_of_one(tmp_path):
    def run(predictor):
        results = []
        for batch in batches:
            predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(batch)
            predictor.run()
            results.append(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().tolist())
        return results

    first, batches = predictor_of(small_net(), tmp_path), [images(seed).numpy() for seed in range(20)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, [first.clone() for _ in range(8)])) == [run(first)] * 8


def test_streams_get_the_results_of_one():
    streams, results = [paddle.device.Stream() for _ in range(4)], []
    for seed in range(12):
        with paddle.device.stream_guard(streams[seed % 4]):
            results.append(chain(seed))
    paddle.device.synchronize()
    np.testing.assert_array_equal([each.numpy() for each in results], [chain(seed).numpy() for seed in range(12)])


def test_a_stream_waits_for_another_streams_event():
    first, second = paddle.device.Stream(), paddle.device.Stream()
    with paddle.device.stream_guard(first):
        x = chain(0)
        done = first.record_event()
    second.wait_event(done)
    with paddle.device.stream_guard(second):
        y = x + x
    second.synchronize()
    assert done.query()
    np.testing.assert_array_equal(y.numpy(), 2 * chain(0).numpy())


def assert_flat(step, count):
    """Memory on the host and on the device, after a first round that fills the pool and builds the programs."""

    def usage_after_a_round():
        with measuring() as moved:
            for number in range(count):
                step(number)
        paddle.device.synchronize()
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * 4096, paddle.device.memory_reserved(), moved["program_builds"] + moved["program_loads"]

    (host, device, _), (later_host, later_device, programs) = usage_after_a_round(), usage_after_a_round()
    assert programs == 0
    assert later_device <= device + 2**20
    assert later_host <= host + 4 * 2**20


def test_memory_is_flat_over_training_steps():
    model, x, labels = small_net(), images(0)[:1], paddle.to_tensor([3])
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())

    def step(_):
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    assert_flat(step, 2000)


def test_memory_is_flat_over_predictor_runs_of_changing_sizes(tmp_path):
    predictor = predictor_of(small_net(), tmp_path)
    assert_flat(lambda seed: predictor.run([images(seed)]), 500)


def test_the_host_does_not_run_far_ahead():
    x, stream = paddle.ones([2**18]), paddle.device.current_stream()
    for count in range(2000):
        x = x.exp().log()
        if count == 1700:
            early = stream.record_event()
    assert early.query()


def test_ctrl_c_ends_a_busy_process():
    script = "import paddle\nx = paddle.eye(1024)\nprint((x @ x).sum().item(), flush=True)\nwhile True: x = x @ x"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT


def test_exit_with_queued_work_keeps_the_status():
    run_script("x = paddle.ones([512, 512])\nfor _ in range(200): x = x + x\nraise SystemExit(3)", status=3)


def test_a_forked_child_gets_an_error_and_can_use_the_cpu():
    finished = run_script("""
        import os, sys
        x = paddle.ones([2])
        if os.fork() == 0:
            try:
                x + x
            except Exception as error:
                print(error)
            paddle.set_device("cpu")
            sys.exit(int(paddle.ones([7]).sum()))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7 and (x + x).tolist() == [2, 2]
    """)
    assert "cannot be used after a fork" in finished.stdout


def encoder():
    return nn.Sequential(nn.Embedding(20, 32), nn.TransformerEncoderLayer(32, 4, 64), nn.Flatten(), nn.Linear(512, 10))


@pytest.mark.parametrize("make", [small_net, encoder])
@pytest.mark.quick
def test_two_training_runs_give_the_same_bits(make):
    def run():
        paddle.seed(0)
        model = make()
        optimizer = paddle.optimizer.AdamW(parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))
        for _ in range(5):
            x = paddle.randint(0, 20, [8, 16]) if make is encoder else paddle.randn([8, 3, 32, 32])
            F.cross_entropy(model(x), paddle.randint(0, 10, [8])).backward()
            optimizer.step()
            optimizer.clear_grad()
        return [weight.numpy().tobytes() for weight in model.parameters()]

    assert run() == run()
