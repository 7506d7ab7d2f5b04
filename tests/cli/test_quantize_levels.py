"""How `quantize` rounds weights."""

import numpy as np

from paddle_opencl._quantize.levels import largest_pair, rounded_in_turn


def test_correlated_inputs_make_up_for_each_others_rounding():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 6)) @ rng.normal(0, 10, (6, 65)) + rng.standard_normal((4000, 65))
    weights = rng.uniform(-60, 60, (24, 65)).astype("float32")
    whole = rounded_in_turn(weights, np.cov(x.T))
    assert (whole == np.rint(whole)).all()
    assert np.linalg.norm(x @ (whole - weights).T) < 0.5 * np.linalg.norm(x @ (np.rint(weights) - weights).T)


def test_neighbours_stay_within_what_avx2_can_add():
    rng = np.random.default_rng(0)
    first = rng.uniform(0, 127, (50, 20))
    weights = np.stack([first, 127 - first], 2).reshape(50, 40).astype("float32")
    whole = rounded_in_turn(weights, np.cov(rng.normal(0, 30, (40, 5)) @ rng.standard_normal((5, 300))))
    assert largest_pair(whole[..., None]).max() <= 128
    assert np.abs(whole).max() <= 127
