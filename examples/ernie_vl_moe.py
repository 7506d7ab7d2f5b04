"""A layer of ERNIE-4.5-VL's kind, with separate experts for text and image tokens, checked against plain Paddle ops."""

import os
import sys

os.environ.setdefault("GLOG_minloglevel", "1")  # Paddle's notes on loading plugins

import paddle
from paddle import Tensor, nn
from paddle.incubate.nn.functional import moe_combine, moe_gate_dispatch

from paddle_opencl.ops import text_image_gather_scatter, text_image_index_out

TOKENS, WIDTH, EXPERTS, CHOICES = 300, 128, 8, 2
PADDING, TEXT, IMAGE = -1, 0, 1


class Experts:
    """Each token gets the weighted sum of the experts that its gate likes best."""

    def __init__(self, hidden: int) -> None:
        self.gate = paddle.randn([WIDTH, EXPERTS]) / WIDTH**0.5
        self.up = paddle.randn([EXPERTS, WIDTH, 2 * hidden]) / WIDTH**0.5
        self.down = paddle.randn([EXPERTS, hidden, WIDTH]) / hidden**0.5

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


def mixed_layer(x: Tensor, types: Tensor, text_experts: Experts, image_experts: Experts) -> Tensor:
    routes = types, paddle.empty_like(types), paddle.empty_like(types)
    text_image_index_out(*routes)
    text, image = (paddle.empty([int((types == kind).sum()), WIDTH]) for kind in (TEXT, IMAGE))
    text_image_gather_scatter(x, text, image, *routes, True)
    out = paddle.zeros_like(x)
    text_image_gather_scatter(out, text_experts.dispatched(text), image_experts.dispatched(image), *routes, False)
    return out


def main() -> None:
    paddle.set_device("opencl")
    paddle.seed(0)
    x, types = paddle.randn([TOKENS, WIDTH]), paddle.randint(PADDING, IMAGE + 1, [TOKENS], "int32")
    text_experts, image_experts = Experts(96), Experts(32)
    found = mixed_layer(x, types, text_experts, image_experts)
    is_text, is_image = ((types == kind).astype("float32")[:, None] for kind in (TEXT, IMAGE))
    error = (found - is_text * text_experts.plain(x) - is_image * image_experts.plain(x)).abs().max().item()
    print(f"{int(is_text.sum())} text and {int(is_image.sum())} image tokens; the largest difference is {error:.1e}")
    if not error < 1e-5:
        sys.exit("That is too large.")


if __name__ == "__main__":
    main()
