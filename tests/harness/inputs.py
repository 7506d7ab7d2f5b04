"""Recipes for an op's inputs. Each makes an array, given a generator, the dtype under test and the batch size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

N = "N"  # in a shape, the batch: usually 3, and 0 in the test of empty tensors
USUAL_SHAPE = (N, 37)  # whole vectors and a tail


class Input(NamedTuple):
    shape: tuple
    draw: Callable
    differentiable: bool = False

    def make(self, rng, dtype, batch):
        return np.asarray(self.draw(rng, tuple(batch if size == N else size for size in self.shape), np.dtype(dtype)))


def values(shape=USUAL_SHAPE, low=-2.0, high=2.0, grad=True):
    """Uniform, in the dtype under test. Integers are drawn from four times the range, and unsigned ones from 0."""

    def draw(rng, shape, dtype):
        real, imaginary = rng.uniform(low, high, (2, *shape))
        if dtype.kind == "b":
            return real > min((low + high) / 2, 0)
        if dtype.kind in "iu":
            real = np.ceil(4 * (np.abs(real) if dtype.kind == "u" else real))
        return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)

    return Input(shape, draw, grad)


def positive(shape=USUAL_SHAPE, grad=True):
    return values(shape, 0.25, 3, grad)


def wide(recipe):
    """In float32 beside narrow floats, as statistics and optimizer state are."""
    return recipe._replace(draw=lambda rng, shape, dtype: recipe.draw(rng, shape, np.promote_types(dtype, "float32")))


def distinct(shape=USUAL_SHAPE):
    """Values without ties among any 127 neighbours in memory, in any dtype."""

    def draw(rng, shape, dtype):
        numbers = np.resize(rng.permutation(127), shape)
        return (numbers if dtype.kind in "iub" else (numbers - 63.5) / 32).astype(dtype)

    return Input(shape, draw, True)


def indices(shape, high, low=0, dtype="int64"):
    return Input(shape, lambda rng, shape, _: rng.integers(low, high, shape, dtype))


def mask(shape=USUAL_SHAPE):
    return Input(shape, lambda rng, shape, _: rng.random(shape) < 0.5)


def fixed(array, dtype=None):
    """These values, in `dtype` or else in the one under test."""
    return Input((), lambda rng, shape, tested: np.array(array, dtype or tested))


def differentiable(array):
    return fixed(array)._replace(differentiable=True)
