"""Steps that are replayed or fused, each beside a plainer way: `steps.py NAME ours|rival`."""

import sys
from collections.abc import Callable
from functools import partial

import paddle
from paddle import nn
from paddle.device.cuda.graphs import CUDAGraph

import models
import paddle_opencl  # noqa: F401
from serving import THREADS, Job, serve


def replayed(step: Callable[[], paddle.Tensor]) -> Callable[[], paddle.Tensor]:
    step()
    graph = CUDAGraph()
    graph.capture_begin()
    result = step()
    graph.capture_end()
    return lambda: graph.replay() or result


def narrow_step_replayed(ours: bool) -> Job:
    """Ten steps of Adam on 24 layers of width 16."""
    model = nn.Sequential(*(each for _ in range(24) for each in (nn.Linear(16, 16), nn.Tanh())))
    x, optimizer = paddle.randn([32, 16]), paddle.optimizer.Adam(parameters=model.parameters())

    def step() -> paddle.Tensor:
        loss = nn.functional.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(False)
        return loss

    run = replayed(step) if ours else step
    return lambda: [run() for _ in range(10)][-1].item()


def tiny_ops_replayed(ours: bool) -> Job:
    if not ours:
        return models.prepare("tiny_ops", "cpu")
    run = replayed(models.tiny_chain())
    return lambda: run().numpy()


def static_if(ours: bool, model: nn.Layer) -> nn.Layer:
    return paddle.jit.to_static(model, full_graph=True) if ours else model


def mobilenetv3_static(ours: bool) -> Job:
    return models.vision_training(lambda: static_if(ours, paddle.vision.models.mobilenet_v3_small()))


def bert_static(ours: bool) -> Job:
    return models.encoder_training(partial(static_if, ours))


JOBS: dict[str, Callable[[bool], Job]] = {
    each.__name__: each for each in (narrow_step_replayed, tiny_ops_replayed, mobilenetv3_static, bert_static)
}

if __name__ == "__main__":
    paddle.set_device("opencl")
    paddle.base.core.set_num_threads(THREADS)
    serve(lambda: JOBS[sys.argv[1]](sys.argv[2] == "ours"))
