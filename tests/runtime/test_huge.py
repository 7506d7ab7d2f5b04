"""Every engine on tensors beyond 2^31 elements, in the narrowest dtype that it takes: `make test-huge`."""

import paddle
import paddle.nn.functional as F
import pytest

pytestmark = pytest.mark.huge
ROWS, COLUMNS = 2**16 + 3, 2**15
ENDS = [0, 1, ROWS - 4, ROWS - 3, ROWS - 1]  # the fourth starts at element 2^31


@pytest.fixture(autouse=True)
def _freed():
    yield
    paddle.device.empty_cache()


def matrix(dtype):
    """Rows that all differ from their neighbours, and from the row 2^31 elements away."""
    rows, columns = paddle.arange(ROWS) % 7, paddle.arange(COLUMNS) % 5
    return rows.astype(dtype)[:, None] + columns.astype(dtype)


def ends(x):
    return paddle.stack([x[row] for row in ENDS]).astype("float32")


def small(dtype):
    return (paddle.to_tensor(ENDS)[:, None] % 7 + paddle.arange(COLUMNS) % 5).astype(dtype)


def images(x):
    return x.reshape([-1, 2, 128, 128])


def filters(*shape):
    return (paddle.arange(paddle.to_tensor(shape).prod().item()) % 3 - 1).reshape(shape).astype("float16")


def attend(x):
    heads = x.reshape([-1, 4, 256, 32])
    return paddle._C_ops.flash_attn(heads, heads, heads, None, None, 0.0, True, False, True, "")[0]


@pytest.mark.parametrize(
    ("dtype", "work"),
    [
        pytest.param("uint8", lambda x: x * x, id="map"),
        pytest.param("uint8", lambda x: x.flip(1), id="copy"),
        pytest.param("uint8", lambda x: x.T.contiguous().T, id="transpose"),
        pytest.param("uint8", lambda x: x.sum(1), id="reduce"),
        pytest.param("float16", F.softmax, id="row"),
        pytest.param("float16", lambda x: x.cumsum(1), id="scan"),
        pytest.param("uint8", lambda x: x.index_select(paddle.arange(len(x)), 0), id="gather"),
        pytest.param("uint8", lambda x: x.index_add(paddle.arange(len(x)), 0, x), id="scatter"),
        pytest.param("float16", lambda x: x.reshape([len(x), -1, 16]) @ filters(16, 2), id="gemm"),
        pytest.param("float16", lambda x: F.conv2d(images(x), filters(2, 2, 2, 2), stride=2), id="convolution"),
        pytest.param("float16", lambda x: F.conv2d(images(x), filters(2, 1, 3, 3), stride=2, groups=2), id="window"),
        pytest.param("float16", lambda x: F.avg_pool2d(images(x), 4), id="pooling"),
        pytest.param("float16", attend, id="attention"),
        # Sorting all of it would need 34 GB.
        pytest.param("float16", lambda x: x[:, ::512].topk(3)[0], id="sort"),
    ],
)
def test_far_rows_come_out_as_they_do_alone(dtype, work):
    assert paddle.allclose(ends(work(matrix(dtype))), work(small(dtype)).astype("float32"), 2e-3)


def test_positions_and_counts():
    x = paddle.zeros([ROWS * COLUMNS], "uint8")
    x[-2] = 1
    assert x.argmax().item() == x.nonzero().item() == len(x) - 2
    assert (x == 0).sum().item() == len(x) - 1


def test_random_numbers_do_not_repeat():
    x = paddle.uniform([ROWS, COLUMNS], "float16", -1, 1)
    assert abs(ends(x).mean()) < 0.01
    assert (x[0] != x[ROWS - 3]).astype("float32").mean() > 0.99
