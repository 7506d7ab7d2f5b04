"""Fuses the programs of `paddle.jit.to_static` before Paddle adds their gradients."""

import copy
from functools import cached_property
from typing import Any

import paddle
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer, RunnableProgram

from paddle_opencl._adapters import _patterns
from paddle_opencl._adapters._patching import Function, is_current, wraps
from paddle_opencl._fusions import fusions


def run_pass(name: str, program: Any) -> None:
    manager = paddle.pir.PassManager()
    manager.add_pass(f"opencl_{name}_pass", {})
    manager.run(program)


@paddle.base.dygraph.base.switch_to_static_graph
def fused(origin: RunnableProgram) -> RunnableProgram:
    """A copy, as `jit.save` and other devices use the original."""
    program = origin.clone().program
    if "attention" in fusions:
        _patterns.rewrite(program, _patterns.attention)
    _patterns.guard_attention(program)
    for name in ("batch_norm", "elementwise"):
        if name in fusions:
            run_pass(f"static_{name}", program)
    if "linear" in fusions:
        _patterns.rewrite(program, _patterns.linear)
    return RunnableProgram(program, (origin.x_names, origin.param_names, origin.out_names), origin.out_stop_gradients)


class FusedLayer(PartialProgramLayer):  # type: ignore[misc]
    @staticmethod
    def of(layer: PartialProgramLayer) -> PartialProgramLayer:
        origin = layer.origin_runnable_program
        if origin.is_distributed_program():
            return layer
        twin = copy.copy(layer)
        twin.__class__ = FusedLayer
        for name, member in vars(PartialProgramLayer).items():
            if isinstance(member, cached_property):
                vars(twin).pop(name, None)
        twin._scope_cache, twin._prog_attrs_map_cache, twin._grad_var_names = {}, {}, {}
        twin.origin_runnable_program = fused(origin)
        return twin

    def _append_backward(self, forward: RunnableProgram) -> RunnableProgram:
        whole = super()._append_backward(forward)
        for name in ("release", "snapshot"):
            run_pass(f"static_{name}", whole.program)
        return whole


def apply() -> None:
    def call(original: Function, self: Any, inputs: Any) -> Any:
        if not is_current():
            return original(self, inputs)
        if "_opencl_twin" not in vars(self):
            self._opencl_twin = FusedLayer.of(self)
        self._opencl_twin.training = self.training
        return original(self._opencl_twin, inputs)

    for name in ("__call__", "sot_call"):
        wraps(PartialProgramLayer, name)(call)

    @wraps("paddle.jit.dy2static.pir_partial_program", "apply_general_passes")
    def simplify(original: Function, program: Any, *, enable_cse: bool = True, **options: Any) -> None:
        if enable_cse and is_current():
            run_pass("merge_subexpressions", program)
        original(program, enable_cse=enable_cse and not is_current(), **options)
