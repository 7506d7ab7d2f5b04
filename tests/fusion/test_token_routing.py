import numpy as np
import paddle
import pytest

from harness import assert_same, run_script, to_tensor
from paddle_opencl.ops import text_image_gather_scatter, text_image_index_out

TYPES = [0, 2, 1, -1, 0, 1]


def int32(values):
    return paddle.to_tensor(values, "int32")


def ranks(chosen):
    return np.where(chosen, np.cumsum(chosen) - 1, -9).astype("int32")


@pytest.mark.engine
@pytest.mark.parametrize("count", [0, 6, 5000])
def test_each_token_gets_its_rank_within_its_kind(count):
    types = np.random.default_rng(0).integers(-1, 3, count)
    text, image = (paddle.full([count + 1], -9, "int32") for _ in range(2))
    text_image_index_out(int32(types), text[:count], image[:count])
    assert_same(text, np.append(ranks(types == 0), np.int32(-9)))
    assert_same(image, np.append(ranks(types > 0), np.int32(-9)))


@pytest.mark.engine
@pytest.mark.parametrize(
    ("dtype", "width"), [("bfloat16", 40), ("bool", 3), ("complex64", 5), ("float32", 20001), ("int64", 0)]
)
@pytest.mark.parametrize("types", [TYPES, [0, 0], []])
def test_rows_go_out_and_come_back(dtype, width, types):
    types, rng = np.array(types, "int32"), np.random.default_rng(0)
    sizes = [len(types), np.sum(types == 0) + 1, np.sum(types > 0)]
    tokens, text, image, fresh = (rng.integers(0, 3, (n + 2, width)).astype(dtype) for n in [*sizes, len(types)])
    buffers = [to_tensor(x) for x in (tokens, text, image, fresh)]
    routes = [int32(x) for x in (types, ranks(types == 0), ranks(types > 0))]
    experts = buffers[1][: sizes[1]], buffers[2][: sizes[2]]
    text_image_gather_scatter(buffers[0][: sizes[0]], *experts, *routes, True)
    text_image_gather_scatter(buffers[3][: sizes[0]], *experts, *routes, False)
    for rows, chosen in [(text, types == 0), (image, types > 0)]:
        rows[: chosen.sum()] = fresh[np.flatnonzero(chosen)] = tokens[np.flatnonzero(chosen)]
    for buffer, expected in zip(buffers, (tokens, text, image, fresh)):
        assert_same(buffer, expected)


def route(tokens, types, text, image, index):
    """As the model does it: on leading slices, and without looking at the results."""
    text_image_index_out(types, index[0, :6], index[1, :6])
    text_image_gather_scatter(tokens, text[:3], image[:3], types, index[0, :6], index[1, :6], True)
    out = paddle.zeros_like(tokens)
    text_image_gather_scatter(out, text[:3] * 10, image[:3] * 100, types, index[0, :6], index[1, :6], False)
    return out + 0.5


def route_named_slices(tokens, types, text, image, index):
    indices, experts = (index[0, :6], index[1, :6]), (text[:3], image[:3])
    text_image_index_out(types, *indices)
    text_image_gather_scatter(tokens, *experts, types, *indices, is_scatter=True)
    out = paddle.zeros_like(tokens)
    text_image_gather_scatter(out, experts[0] * 10, experts[1] * 100, types, *indices, is_scatter=False)
    return out + 0.5


@pytest.mark.parametrize("function", [route, route_named_slices])
@pytest.mark.parametrize("full_graph", [None, True, False])
def test_writes_land_in_the_parents(function, full_graph):
    function = function if full_graph is None else paddle.jit.to_static(function, full_graph=full_graph)
    for _ in range(2):
        text, image, index = paddle.zeros([4, 1]), paddle.zeros([4, 1]), paddle.full([2, 7], -9, "int32")
        out = function(paddle.arange(1.0, 7.0)[:, None], int32(TYPES), text, image, index)
        assert out.flatten().tolist() == [10.5, 200.5, 300.5, 0.5, 50.5, 600.5]
        assert (text.flatten().tolist(), image.flatten().tolist()) == ([1, 5, 0, 0], [2, 3, 6, 0])
        assert index.tolist() == [[0, -9, -9, -9, 1, -9, -9], [-9, 0, 1, -9, -9, 2, -9]]


@pytest.mark.parametrize("full_graph", [None, True, False])
def test_a_strided_output_is_written_or_refused(full_graph):
    def function(types, index):
        text_image_index_out(types, index[::2, 0], index[::2, 1])

    index = paddle.full([12, 2], -9, "int32")
    if full_graph is None:
        function(int32(TYPES), index)
        assert index[::2].T.tolist() == [[0, -9, -9, -9, 1, -9], [-9, 0, 1, -9, -9, 2]]
        assert (index[1::2] == -9).all()
    else:
        with pytest.raises(Exception, match="text_index comes from"):
            paddle.jit.to_static(function, full_graph=full_graph)(int32(TYPES), index)


@pytest.mark.parametrize(
    ("name", "wrong", "error", "message"),
    [
        ("token_type_ids", lambda x: x.astype("int64"), ValueError, "token_type_ids must be int32, but is int64"),
        ("text_index", lambda x: x[:5], ValueError, "text_index needs one entry for each of the 6 tokens"),
        ("text_input", lambda x: x.astype("float16"), ValueError, "text_input must be float32"),
        ("image_input", lambda x: x[:, :1], ValueError, r"image_input must be \[rows, 2\]"),
        ("input", lambda x: x.cpu(), ValueError, "input must be on the device"),
        ("image_input", lambda x: x[:2], IndexError, "image_index into image_input. index 2 .* size 2"),
        ("text_index", lambda x: x - 1, IndexError, "text_index into text_input. index -1"),
    ],
)
def test_a_wrong_argument_is_named(name, wrong, error, message):
    arguments = {"input": paddle.ones([6, 2]), "text_input": paddle.ones([2, 2]), "image_input": paddle.ones([3, 2])}
    arguments |= {"token_type_ids": int32(TYPES)}
    arguments |= {"text_index": int32(ranks(np.equal(TYPES, 0))), "image_index": int32(ranks(np.greater(TYPES, 0)))}
    arguments[name] = wrong(arguments[name])
    with pytest.raises(error, match=message):
        text_image_gather_scatter(**arguments, is_scatter=True)[0].numpy()


@pytest.mark.parametrize("new_ir", ["", "config.enable_new_ir(); config.enable_new_executor()"])
def test_the_ops_can_be_imported_after_a_predictor_was_made(tmp_path, new_ir):
    paddle.jit.save(paddle.nn.Linear(2, 2), str(tmp_path / "net"), [paddle.static.InputSpec([1, 2])])
    script = f"""
        import os
        config = paddle.inference.Config(os.environ["NET"] + ".json", os.environ["NET"] + ".pdiparams")
        config.enable_custom_device("opencl")
        {new_ir}
        paddle.inference.create_predictor(config)
        from paddle_opencl.ops import text_image_index_out
        text, image = (paddle.full([3], -9, "int32") for _ in range(2))
        text_image_index_out(paddle.to_tensor([0, 1, 0], "int32"), text, image)
        assert text.tolist() == [0, -9, 1]
    """
    assert "already registered" not in run_script(script, NET=tmp_path / "net").stderr
