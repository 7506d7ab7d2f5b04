import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.nn.initializer import TruncatedNormal
from scipy import stats

from harness import FLOATS, assert_close, assert_same, has_float64, to_numpy

pytestmark = pytest.mark.quick

COUNT = 20_000
DTYPES = [dtype for dtype in FLOATS if has_float64 or dtype != "float64"]


@pytest.fixture(autouse=True)
def seeded(on_device):
    paddle.seed(7)


def assert_follows(draws, distribution):
    draws = to_numpy(draws).astype("float64").ravel()
    assert stats.kstest(draws, distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 4 / len(draws) ** 0.5


@pytest.mark.parametrize("dtype", DTYPES)
def test_uniform(dtype):
    assert_follows(paddle.uniform([COUNT], dtype, -1, 3), stats.uniform(-1, 4))


@pytest.mark.parametrize("dtype", DTYPES)
def test_gaussian(dtype):
    assert_follows(paddle.tensor.random.gaussian([COUNT], 0.5, 2, dtype=dtype), stats.norm(0.5, 2))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_randint(dtype):
    numbers, counts = np.unique(paddle.randint(-3, 4, [COUNT], dtype).numpy(), return_counts=True)
    assert_same(numbers, np.arange(-3, 4, dtype=dtype))
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("dtype", DTYPES)
def test_draws_in_place(dtype):
    x = paddle.zeros([COUNT], dtype)
    assert_follows(x.uniform_(-1, 3), stats.uniform(-1, 4))
    assert_follows(x.normal_(0.5, 2), stats.norm(0.5, 2))
    assert_follows(x.exponential_(4), stats.expon(scale=0.25))
    assert set(to_numpy(x.random_(-1, 3)).tolist()) == {-1, 0, 1, 2}


@pytest.mark.parametrize("method", ["uniform_", "normal_"])
def test_what_a_draw_overwrites_has_no_gradient(method):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    getattr(x.clone(), method)().sum().backward()
    assert x.grad.tolist() == [0, 0]


def test_truncated_gaussian():
    weight = paddle.create_parameter([COUNT], "float32", default_initializer=TruncatedNormal(1, 2, a=0, b=6))
    assert_follows(weight, stats.truncnorm(-0.5, 2.5, 1, 2))


def test_bernoulli():
    draws = paddle.bernoulli(paddle.to_tensor([0, 0.25, 1]).expand([COUNT, 3])).numpy().sum(0)
    assert (draws[0], draws[2]) == (0, COUNT)
    assert stats.binomtest(int(draws[1]), COUNT, 0.25).pvalue > 1e-3


def test_randperm():
    assert sorted(paddle.randperm(1000).tolist()) == list(range(1000))
    _, counts = np.unique([paddle.randperm(3).tolist() for _ in range(600)], axis=0, return_counts=True)
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 1e-3


def test_multinomial():
    weights = paddle.to_tensor([0.0, 1, 0, 2, 5, 0])
    pairs = paddle.multinomial(weights.expand([COUNT, 6]), 2).numpy()
    assert (pairs[:, 0] != pairs[:, 1]).all()
    for draws in (pairs[:, 0], paddle.multinomial(weights, COUNT, replacement=True).numpy()):
        numbers, counts = np.unique(draws, return_counts=True)
        assert numbers.tolist() == [1, 3, 4]
        assert stats.chisquare(counts, np.array([1, 2, 5]) * COUNT / 8).pvalue > 1e-3


@pytest.mark.parametrize(
    ("weights", "message"), [([1, -1, 1], "negative"), ([1, np.nan, 1], "NaN"), ([1, 0, 0], "above zero")]
)
def test_multinomial_refuses_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        paddle.multinomial(paddle.to_tensor(weights, "float32"), 2)


def philox(counter, key):
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [second >> 32 ^ counter[1] ^ key[0], second % 2**32, first >> 32 ^ counter[3] ^ key[1], first % 2**32]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


@pytest.mark.engine
def test_every_device_draws_the_same_numbers():
    assert philox([0] * 4, [0, 0])[0] == 0x6627E8D5  # Random123's published answer
    expected = [(philox([i, 0, 0, 0], [5, 0])[0] >> 8) / 2**24 for i in range(37)]
    assert_same(paddle.uniform([37], "float32", 0, 1, seed=5), np.array(expected, "float32"))


def test_seeds_and_saved_states_repeat_the_draws():
    first, state, second = paddle.rand([9]).tolist(), paddle.get_rng_state(), paddle.randn([9]).tolist()
    assert paddle.rand([9]).tolist() != first
    paddle.set_rng_state(state)
    assert paddle.randn([9]).tolist() == second
    paddle.seed(7)
    assert paddle.rand([9]).tolist() == first


@pytest.mark.parametrize(("mode", "scale"), [("upscale_in_train", 4 / 3), ("downscale_in_infer", 1)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_dropout(dtype, mode, scale):
    x = paddle.full([COUNT], 3, dtype)
    x.stop_gradient = False
    y = F.dropout(x, 0.25, mode=mode)
    y.backward(paddle.full([COUNT], 6, dtype))
    kept = to_numpy(y) != 0
    assert stats.binomtest(kept.sum(), COUNT, 0.75).pvalue > 1e-3
    assert_close(y, 3.0 * scale * kept)
    assert_close(x.grad, 6.0 * scale * kept)
    assert_close(F.dropout(x, 0.25, training=False, mode=mode), np.full(COUNT, 3 * 0.75 * scale))


def test_dropout_of_everything_selects_zero():
    assert F.dropout(paddle.full([3], np.inf), 1.0).tolist() == [0, 0, 0]


def assert_counts_follow(draws, distribution):
    """In twenty bins of about equal probability."""
    edges = np.unique(distribution.ppf(np.linspace(0.001, 0.999, 20)))
    counts = np.bincount(np.searchsorted(edges, to_numpy(draws)), minlength=len(edges) + 1)
    expected = np.diff([0, *distribution.cdf(edges), 1]) * counts.sum()
    assert counts[expected == 0].sum() == 0
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.engine
def test_poisson():
    means = [0.3, 4, 9.9, 10, 47.5, 3e6]
    x = paddle.to_tensor(np.tile(np.float32([*means, 0]), (COUNT // 4, 1)), stop_gradient=False)
    draws = paddle.poisson(x)
    for i, mean in enumerate(means):
        assert_counts_follow(draws[:, i], stats.poisson(mean))
    assert not draws[:, -1].any()
    assert not paddle.grad(draws, x)[0].any()


@pytest.mark.parametrize(("trials", "p"), [(5, 0.3), (40, 0.9), (100, 0.3), (25, 0.5), (10**6, 0.75), (10**6, 2e-6)])
def test_binomial(trials, p):
    assert_counts_follow(paddle.binomial(paddle.full([COUNT], trials), paddle.full([COUNT], p)), stats.binom(trials, p))


def test_binomial_without_chance():
    assert paddle.binomial(paddle.to_tensor([70, 70, 0]), paddle.to_tensor([0, 1, 0.5])).tolist() == [0, 70, 0]


@pytest.mark.parametrize("shape", [0.2, 1, 2.5, 1e5])
def test_standard_gamma(shape):
    assert_follows(paddle.standard_gamma(paddle.full([COUNT], shape)), stats.gamma(shape))


def test_dirichlet():
    draws = paddle.distribution.Dirichlet(paddle.to_tensor([0.5, 2, 3])).sample([COUNT])
    assert_follows(draws[:, 0], stats.beta(0.5, 5))
    sparse = paddle.distribution.Dirichlet(paddle.full([3], 1e-4)).sample([100])
    assert_close(sparse.sum(-1), np.ones(100))


def test_gumbel_softmax():
    logits = paddle.to_tensor(np.log(np.tile(np.float32([1, 2, 5]), (COUNT, 1))), stop_gradient=False)
    assert (
        stats.chisquare(F.gumbel_softmax(logits, hard=True).sum(0).numpy(), np.array([1, 2, 5]) * COUNT / 8).pvalue
        > 1e-3
    )
    soft = F.gumbel_softmax(logits, 2.0)
    assert_follows(2 * (soft[:, 1] / soft[:, 0]).log(), stats.logistic(np.log(2)))
    y = soft.numpy().astype("float64")
    assert_close(paddle.grad(soft[:, 0], logits)[0], y * (np.eye(3)[0] - y[:, :1]))


def test_rrelu():
    x = paddle.to_tensor(np.tile(np.float32([-2, 3]), (COUNT, 1)), stop_gradient=False)
    y = F.rrelu(x, 0.25, 0.5)
    assert_follows(y[:, 0], stats.uniform(-1, 0.5))
    assert_close(paddle.grad(y, x)[0], (y / x).numpy())
    assert F.rrelu(x[0], 0.25, 0.5, training=False).tolist() == [-0.75, 3]


def test_uniform_with_the_batch_of_another_tensor():
    draws = paddle.tensor.random.uniform_random_batch_size_like(
        paddle.ones([2, COUNT]), [-1, 1], input_dim_idx=1, min=2.0, max=3.0
    )
    assert draws.shape == [COUNT, 1]
    assert_follows(draws, stats.uniform(2, 1))


def test_random_in_place_has_no_gradient():
    x = paddle.ones([5])
    x.stop_gradient = False
    assert paddle.grad((x * 2).random_(3, 9), x)[0].tolist() == [0] * 5


def test_class_center_sample():
    labels, sampled = F.class_center_sample(paddle.to_tensor([17, 3, 17, 9]), 20, 8, group=False)
    assert (labels.tolist(), sampled[:3].tolist(), len(set(sampled.tolist()))) == ([2, 0, 2, 1], [3, 9, 17], 8)
    assert F.class_center_sample(paddle.to_tensor([17, 3, 17, 9]), 20, 2, group=False)[1].tolist() == [3, 9, 17]
