"""Under `to_static` and `jit.save`, Paddle runs `x.add_(y)` as `x.add(y)`, and so leaves x as it was. Here a whole
graph writes the result into x as a subscript would, and the default `to_static` runs that function eagerly."""

import warnings
from importlib import import_module
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import paddle
import wrapt
from paddle.base.dygraph.base import in_to_static_mode
from paddle.jit.dy2static.convert_operators import convert_load
from paddle.utils import inplace_utils

from paddle_opencl._adapters._patching import Function, is_current, wraps, wraps_everywhere

RECORDER = f"paddle.jit.{'pir_dy2static' if paddle.__version__.startswith('3.2.') else 'dy2static'}.parameter_recorder"
SOT_GRAPHS = "paddle.jit.sot.opcode_translator.executor.function_graph"
# These change a shape and no element.
RESHAPES = {"flatten", "reshape", "squeeze", "t", "transpose", "unsqueeze"}


def builds_our_graph() -> bool:
    return bool(in_to_static_mode() and paddle.framework.in_pir_mode() and is_current())


def rebind(target: Any, result: Any) -> Any:
    """From here on, each name of `target` means `result`, so that gradients pass through the op that made it."""
    import_module(RECORDER)._global_inplace_map.add(paddle.static.default_main_program(), target, result)
    return result


def call_in_place(plain: Function, name: str, *args: Any, **kwargs: Any) -> Any:
    position = 1 if name == "where" else 0
    target = convert_load(args[position] if position < len(args) else kwargs["x"])
    if name in RESHAPES:
        return rebind(target, plain(target, *args[1:], **kwargs))
    before = paddle.assign(target)  # the gradient may need the old elements

    def operand(given: Any) -> Any:
        is_target = isinstance(given, paddle.pir.Value) and convert_load(given).is_same(target)
        return before if is_target else given

    result = plain(*map(operand, args), **{key: operand(each) for key, each in kwargs.items()})
    if (result.dtype, result.ndim) != (target.dtype, target.ndim):
        return rebind(target, result)
    ops: Any = paddle._C_ops
    return rebind(target, ops.set_value_with_tensor_(target, result, [], [], [], [], [], []))


def stand_in_for(path: str) -> Function:
    """Given the path of a function such as `paddle.tensor.math.add`, returns what `add_` is to call."""
    plain: Function = attrgetter(path.removeprefix("paddle."))(paddle)
    if not builds_our_graph():
        return plain
    return lambda *args, **kwargs: call_in_place(plain, path.rpartition(".")[2], *args, **kwargs)


def warn_unless_ours(message: str) -> None:
    if not builds_our_graph():
        warnings.warn(message, stacklevel=2)


def call_without_static_form(original: Function, *args: Any, **kwargs: Any) -> Any:
    if not builds_our_graph():
        return original(*args, **kwargs)
    return stand_in_for(f"paddle.{original.__name__.removesuffix('_')}")(*args, **kwargs)


def index_put(original: Function, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Paddle does write this one, but out of the gradient's sight."""
    result = original(x, *args, **kwargs)
    return rebind(x, result) if builds_our_graph() else result


def trace_call(
    original: Function, self: Any, infer_meta_fn: Any, compute_fn: Any, func: Any, *args: Any, **kwargs: Any
) -> Any:
    """SOT cannot follow a write. Ending its graph there would not do, as a view that leaves a graph is a copy."""
    name = getattr(func, "__name__", func)
    if isinstance(name, str) and name.endswith("_") and not name.endswith("__") and is_current():
        raise paddle.jit.sot.utils.exceptions.FallbackError(f"{name} writes in place")
    return original(self, infer_meta_fn, compute_fn, func, *args, **kwargs)


def apply() -> None:
    # Most of these functions share one decorator, which warns and then finds the plain function by `eval`.
    vars(inplace_utils).update(eval=stand_in_for, warnings=SimpleNamespace(warn=warn_unless_ours))
    for function in (paddle.gcd_, paddle.lcm_):
        wraps_everywhere(function)(call_without_static_form)
    wraps(paddle, "index_put_")(index_put)
    paddle.pir.Value.index_put_ = paddle.index_put_
    wrapt.register_post_import_hook(lambda sot: wraps(sot.FunctionGraph, "symbolic_call")(trace_call), SOT_GRAPHS)
