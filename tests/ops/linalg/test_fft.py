import numpy as np
import paddle
import pytest

from harness import N, Op, assert_close, suite, to_tensor, values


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


def noise(shape, dtype):
    rng = np.random.default_rng(0)
    return (rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)).astype(dtype)


# Each butterfly and larger primes; the sizes around what a group holds; several passes; and Bluestein's algorithm.
LENGTHS = [1, 2, 8, 22, 30, 49, 1024]
LARGE = [2 * 11 * 13, 127, 2 * 131, 2048, 2 * 1040, 5120, 3 * 127 * 14, 1 << 19]


@pytest.mark.engine
@pytest.mark.parametrize("length", [*LENGTHS, *(pytest.param(each, marks=pytest.mark.large) for each in LARGE)])
def test_lengths(length):
    few = length > 1000
    for shape, axis in ((1 if length > 10000 else 3 if few else 19, length), 1), ((length, 2 if few else 11), 0):
        z, x = noise(shape, "complex64"), noise(shape, "float32")
        assert_close(paddle.fft.fft(to_tensor(z), axis=axis), np.fft.fft(z.astype(complex), axis=axis))
        assert_close(paddle.fft.rfft(to_tensor(x), axis=axis), np.fft.rfft(x.astype(float), axis=axis))
        assert_close(paddle.fft.irfft(to_tensor(z), length, axis), np.fft.irfft(z.astype(complex), length, axis))


def test_a_row_of_nan_leaves_its_neighbours_alone():
    x = noise((9, 64), "float32")
    x[4, 7] = np.nan
    assert np.isnan(paddle.fft.rfft(to_tensor(x)).numpy()).any(1).tolist() == [i == 4 for i in range(9)]


@pytest.mark.parametrize("length", [1 << 18, 127 * 2560, 262147])
def test_scratch_is_a_small_multiple_of_the_signal(length):
    z = to_tensor(noise(length, "complex64"))
    before = paddle.device.memory_allocated()
    paddle.device.reset_max_memory_allocated()
    paddle.fft.fft(z)
    assert paddle.device.max_memory_allocated() - before < (4 if length % 2 == 0 else 14) * 8 * length
