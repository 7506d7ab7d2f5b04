"""The adapters leave no trace for a program on the CPU. Stock Paddle, in a process of its own, is the reference."""

import inspect
import pickle
import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.nn.functional.flash_attention import flash_attention


def owners():
    """Paddle's modules, and their classes."""
    for name, module in sys.modules.copy().items():
        if name.split(".")[0] == "paddle":
            yield (name,), module
            for kind in [each for each in vars(module).values() if inspect.isclass(each)]:
                if vars(module).get(kind.__name__) is kind and getattr(kind, "__module__", None) == name:
                    yield (name, kind.__name__), kind


def wrapped_names():
    code = paddle.Tensor.numpy.__code__  # which all replacements share
    members = (((*path, name), each) for path, owner in owners() for name, each in list(vars(owner).items()))
    return {path: each for path, each in members if inspect.isfunction(each) and each.__code__ is code}


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error).__name__


def describe(path):
    found = __import__(path[0], fromlist=["_"])
    for name in path[1:]:
        found = getattr(found, name)
    pickles = outcome(lambda: pickle.loads(pickle.dumps(found)) is found) is True
    if not inspect.isfunction(inspect.unwrap(found)):
        return pickles, found.__doc__
    parameters = list(inspect.signature(found).parameters)
    positional = inspect.getfullargspec(found).args or parameters  # which Paddle's @deprecated hides
    looks = found.__name__, found.__doc__, inspect.getsource(found), positional
    return pickles, (*looks, parameters, getattr(paddle, path[-1], None) is found)


def host(*shape):
    return paddle.to_tensor(np.random.default_rng(0).standard_normal(shape, "float32"), place="cpu")


def eig():
    x = host(4, 4)
    x.stop_gradient = False
    return paddle.linalg.eig(x)


def written(write):
    x = host(3, 3)
    write(x.T)
    return x


def read_back(x):
    y = x + 1
    z = y * len(y.tolist()) * float(np.array(y).sum())
    return z[[0, 1]] if paddle.Tensor.numpy(z).ndim == z.sum().numpy().ndim + 2 else z


def solves(x):
    return paddle.linalg.lstsq(x * 2, x)[0] + paddle.linalg.eig(x)[0].abs().sum()


def graphs_of(function):
    """The result under the default to_static, and into how many graphs that breaks the function."""
    from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

    before = OpcodeExecutorCache().translate_count
    result = paddle.jit.to_static(function)(host(3, 3))
    return result, OpcodeExecutorCache().translate_count - before


# These ask only their tensors where to run.
ON_CPU_TENSORS = {
    "eig": eig,
    "lstsq": lambda: paddle.linalg.lstsq(host(5, 3), host(5, 2)),
    "lstsq_driver": lambda: paddle.linalg.lstsq(host(5, 3), host(5, 2), driver="none"),
    "causal": lambda: F.scaled_dot_product_attention(*[host(1, 40, 2, 8)] * 3, is_causal=True),
    "masked": lambda: F.scaled_dot_product_attention(*[host(1, 4, 2, 8)] * 3, host(4, 4) > 0, scale=1.0),
    "flash_attention": lambda: flash_attention(query=host(1, 3, 2, 8), key=host(1, 5, 2, 8), value=host(1, 5, 2, 8))[0],
    "float": lambda: float(host(1)),
    "apply_": lambda: written(lambda view: view.apply_(lambda each: each + 1)),
    "copy_": lambda: written(lambda view: view.copy_(host(3, 3))),
    "dlpack": lambda: np.from_dlpack(host(3)),
}
ON_THE_CPU = {
    "subscript": lambda: host(3, 3, 3)[None, :, [0, 1]],
    "read_back": lambda: graphs_of(read_back),
    "linalg": lambda: graphs_of(solves),
    "pin_memory": lambda: host(3).pin_memory(),
    "pinned_ones": lambda: paddle.ones([2], pin_memory=True),
    "pinned_place": lambda: paddle.CUDAPinnedPlace(),
    "pinned_class": lambda: pickle.loads(pickle.dumps(paddle.CUDAPinnedPlace)) is paddle.base.core.CUDAPinnedPlace,
    "flags": lambda: paddle.get_flags("FLAGS_flash_attn_version"),
    "quantize": lambda: paddle.nn.quant.weight_quantize(host(64, 64).astype("float16"), arch=80),
}


def results(calls):
    def plain(value):
        is_tensor = isinstance(value, paddle.Tensor)
        return (f"{value.place} {value.dtype} {value.shape}", value.numpy()) if is_tensor else (repr(value), 0)

    return {name: [plain(each) for each in paddle.utils.flatten(outcome(call))] for name, call in calls.items()}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    from harness import run_script  # which stock Paddle cannot import

    path = tmp_path_factory.mktemp("stock") / "answers"
    # Without a device, paddle.device has other memory figures.
    shared = [name for name in wrapped_names() if name[0] != "paddle.device" or "memory" not in name[-1]]
    script = f"""
        import pathlib, pickle, sys
        sys.path.append({str(Path(__file__).parent)!r})
        from test_adapters import *
        names = {{path: describe(path) for path in {shared}}}
        pathlib.Path({str(path)!r}).write_bytes(pickle.dumps((names, results(ON_CPU_TENSORS | ON_THE_CPU))))
    """
    run_script(script, PADDLE_OPENCL_ENABLE=0)
    return pickle.loads(path.read_bytes())


def test_every_wrapped_name_pickles_and_looks_as_it_did(stock):
    assert {("paddle", "set_flags"), ("paddle", "Tensor", "numpy"), ("paddle.linalg", "eig")} <= stock[0].keys()
    for path, (pickled, looked) in stock[0].items():
        pickles, looks = describe(path)
        assert pickles or not pickled, path
        assert looks == looked, path


def test_every_public_wrapper_takes_the_keywords_of_its_original():
    for path, function in wrapped_names().items():
        if not path[-1].startswith("_") and inspect.isfunction(inspect.unwrap(function)):
            names = [name for name in inspect.getfullargspec(function).args if name != "self"]
            wrapper = inspect.signature(inspect.getclosurevars(function).nonlocals["wrapper"])
            given = [None] * (1 + ("self" in inspect.signature(function).parameters))
            assert outcome(lambda: wrapper.bind(*given, **dict.fromkeys(names))) != "TypeError", path  # noqa: B023


@pytest.mark.parametrize(("current", "calls"), [("cpu", ON_CPU_TENSORS | ON_THE_CPU), ("opencl", ON_CPU_TENSORS)])
def test_programs_on_the_cpu_give_stock_paddles_results_and_errors(stock, current, calls):
    paddle.set_device(current)
    for name, found in results(calls).items():
        assert [text for text, _ in found] == [text for text, _ in stock[1][name]], name
        for (_, values), (_, expected) in zip(found, stock[1][name]):  # LAPACK's last bits follow the alignment
            np.testing.assert_allclose(values, expected, 1e-5, 1e-6, err_msg=name)


def test_the_default_to_static_reads_back_from_the_device():
    x = paddle.ones([3, 3])
    assert paddle.jit.to_static(read_back)(x).tolist() == [[108] * 3] * 2


@pytest.mark.parametrize(("kind", "expected"), [(float, 2.5), (int, 2), (complex, 2.5)])
@pytest.mark.parametrize("shape", [[], [1], [1, 1]])
def test_one_element_becomes_a_number(kind, expected, shape):
    number = kind(paddle.full(shape, 2.5, "bfloat16"))
    assert (type(number), number) == (kind, expected)
