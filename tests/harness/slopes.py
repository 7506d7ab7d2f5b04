"""Gradients of a NumPy reference, by finite differences in float64."""

import numpy as np

from harness.arrays import inexact, widened

STEP = 2.0**-18
MOST_ELEMENTS = 48
MOST_WORK = 2_000_000  # elements, over all evaluations


def sampled_slopes(function, arrays, position, weights):
    """Flat indices into one input and the weighted results' slopes there, leaving out kinks and jumps."""
    arrays = [widened(array) for array in arrays]
    varied, centre = arrays[position].reshape(-1), function(arrays)

    def rise(index, step):
        original = varied[index]
        varied[index] = original + step
        moved = function(arrays)
        varied[index] = original
        return sum(np.vdot(w, a - b).real for w, a, b in zip(weights, moved, centre) if inexact(b))

    count = min(varied.size, MOST_ELEMENTS, max(MOST_WORK // max(sum(x.size for x in arrays + centre), 1), 4))
    where, slopes = [], []
    for index in np.random.default_rng(0).choice(varied.size, count, replace=False):
        directions = [1, 1j] if varied.dtype.kind == "c" else [1]
        up, down = np.array([[sign * rise(index, sign * STEP * d) / STEP for d in directions] for sign in (1, -1)])
        if np.allclose(up, down, 1e-2, 1e-3):
            where.append(index)
            slopes.append(np.dot((up + down) / 2, directions))
    assert 2 * len(where) >= count, "the reference has no slope at most of these inputs"
    return np.array(where, int), np.array(slopes)
