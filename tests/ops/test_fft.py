import numpy as np
import paddle

from harness import N, Op, suite, values


def transform(kernel, function, shape, dtypes=None, **options):
    def call(x):
        return getattr(paddle.fft, function)(x, **options)

    name = f"fft_{kernel}/{function}_{shape[-1]}"
    return Op(
        name, call, lambda x: getattr(np.fft, function)(x, **options), [values(shape)], dtypes, grad=True, rounds=2
    )


COMPLEX, REAL = ["complex64"], ["float32"]

TestTransforms = suite(
    transform("c2c", "fft", (N, 96)),
    transform("c2c", "ifft", (N, 17), COMPLEX, norm="ortho"),
    transform("c2c", "fft", (2, 262), COMPLEX, norm="forward"),  # a large prime factor
    transform("c2c", "ifftn", (2, 6, 1, 5), COMPLEX, axes=(3, 1, 2)),
    transform("r2c", "rfft", (N, 40), ["float32", "float64"]),
    transform("r2c", "fft", (N, 9), REAL),
    transform("r2c", "rfftn", (4, 7), REAL),
    transform("r2c", "ihfft", (N, 10), REAL),
    transform("c2r", "irfft", (N, 21)),
    transform("c2r", "irfftn", (4, 5), COMPLEX, s=(4, 9), axes=(0, 1)),
    transform("c2r", "hfft", (N, 6), COMPLEX),
)
