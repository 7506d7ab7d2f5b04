"""A layer of ERNIE-4.5-VL's kind, with separate experts for text and image tokens, trained beside plain Paddle ops."""

import os
import sys
from collections.abc import Callable
from typing import Any

os.environ.setdefault("GLOG_minloglevel", "1")  # Paddle's notes on loading plugins

import paddle
from paddle import Tensor, nn
from paddle.incubate.nn.functional import moe_combine, moe_gate_dispatch
from tqdm import tqdm

from paddle_opencl.ops import text_image_gather_scatter, text_image_index_out

TOKENS, WIDTH, EXPERTS, CHOICES, STEPS = 300, 128, 8, 2, 20
PADDING, TEXT, IMAGE = -1, 0, 1


class Experts:
    """Each token gets the weighted sum of the experts that its gate likes best."""

    def __init__(self, hidden: int) -> None:
        shapes = [WIDTH, EXPERTS], [EXPERTS, WIDTH, 2 * hidden], [EXPERTS, hidden, WIDTH]
        self.weights = [
            paddle.create_parameter(shape, "float32", default_initializer=nn.initializer.Normal(0, shape[-2] ** -0.5))
            for shape in shapes
        ]
        self.gate, self.up, self.down = self.weights

    def dispatched(self, x: Tensor) -> Tensor:
        capacity = len(x)  # so that no token is dropped
        rows, weights, seats, _, _ = moe_gate_dispatch(
            x, nn.functional.softmax(x @ self.gate), None, CHOICES, capacity, True
        )
        results = nn.functional.swiglu(rows.reshape([EXPERTS, capacity, WIDTH]) @ self.up) @ self.down
        return moe_combine(results.reshape([-1, WIDTH]), weights, seats.T)

    def plain(self, x: Tensor) -> Tensor:
        """Runs every expert on every token."""
        weights, chosen = nn.functional.softmax(x @ self.gate).topk(CHOICES)
        shares = paddle.zeros([len(x), EXPERTS]).put_along_axis(chosen, weights, 1)
        gates, values = (x @ self.up).chunk(2, -1)
        return paddle.einsum("te,etw->tw", shares, (nn.functional.silu(gates) * values) @ self.down)


class Routes:
    """Where each token lies among those of its kind."""

    def __init__(self, types: Tensor) -> None:
        self.tables = types, paddle.empty_like(types), paddle.empty_like(types)
        text_image_index_out(*self.tables)
        self.counts = [int((types == kind).sum()) for kind in (TEXT, IMAGE)]

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        text, image = (paddle.empty([count, WIDTH]) for count in self.counts)
        text_image_gather_scatter(x.detach(), text, image, *self.tables, True)
        return text, image

    def merge(self, text: Tensor, image: Tensor) -> Tensor:
        x = paddle.zeros([TOKENS, WIDTH])
        text_image_gather_scatter(x, text.detach(), image.detach(), *self.tables, False)
        return x


class Move(paddle.autograd.PyLayer):  # type: ignore[misc]
    """The two operators work in place and have no gradients, but each way is the other's."""

    @staticmethod
    def forward(context: Any, there: Callable[..., Any], back: Callable[..., Any], *tensors: Tensor) -> Any:
        context.back = back
        return there(*tensors)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return context.back(*gradients)


def mixed_layer(x: Tensor, routes: Routes, text_experts: Experts, image_experts: Experts) -> Tensor:
    text, image = Move.apply(routes.split, routes.merge, x)
    return Move.apply(routes.merge, routes.split, text_experts.dispatched(text), image_experts.dispatched(image))


def plain_layer(x: Tensor, routes: Routes, text_experts: Experts, image_experts: Experts) -> Tensor:
    is_text, is_image = ((routes.tables[0] == kind).astype("float32")[:, None] for kind in (TEXT, IMAGE))
    return is_text * text_experts.plain(x) + is_image * image_experts.plain(x)


def train(layer: Callable[..., Tensor]) -> list[float]:
    """A linear layer before it learns too, so gradients pass both ways of routing. Returns each step's loss."""
    paddle.seed(0)
    x, routes = paddle.randn([TOKENS, WIDTH]), Routes(paddle.randint(PADDING, IMAGE + 1, [TOKENS], "int32"))
    first, text_experts, image_experts = nn.Linear(WIDTH, WIDTH), Experts(96), Experts(32)
    optimizer = paddle.optimizer.Momentum(
        1.0, parameters=[*first.parameters(), *text_experts.weights, *image_experts.weights]
    )
    losses = []
    for _ in tqdm(range(STEPS), layer.__name__):
        loss = nn.functional.mse_loss(
            layer(first(x), routes, text_experts, image_experts),
            x.sin() * (routes.tables[0] != PADDING).astype("float32")[:, None],
        )
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


def main() -> None:
    paddle.set_device("opencl")
    losses, expected = train(mixed_layer), train(plain_layer)
    error = max(abs(ours / theirs - 1) for ours, theirs in zip(losses, expected))
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}, within {error:.1e} of that of plain ops")
    if not (error < 1e-4 and losses[-1] < losses[0] * 0.9):
        sys.exit("That is not good enough.")


if __name__ == "__main__":
    main()
