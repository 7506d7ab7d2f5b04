"""Paddle gives out a block's arguments as references into a list that may then be freed. A later value at that address
gets the same Python object, which soon dangles, so tracing a loop crashes now and then. Here they are copies."""

import paddle

from paddle_opencl._adapters._patching import wraps


def apply() -> None:
    pir = paddle.base.libpaddle.pir
    for owner, name in ((pir.Block, "args"), (pir.WhileOp, "block_arguments")):
        wraps(owner, name)(lambda original, self: [each._clone() for each in original(self)])
    wraps(pir.Block, "kwargs")(lambda original, self: {name: each._clone() for name, each in original(self).items()})
