"""Fuses the programs of `paddle.jit.to_static` before Paddle adds their gradients."""

import copy
from functools import cached_property
from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueSet
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer, RunnableProgram

from paddle_opencl._adapters import _patterns
from paddle_opencl._adapters._aliases import written_by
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


def refuse_changes(saved: list[Any], outputs: list[Any]) -> None:
    """As in eager mode, the backward pass raises if a tensor that it reads has been written in place."""
    versions = [each.inplace_version for each in saved]

    def check(_gradient: Any) -> None:
        for tensor, version in zip(saved, versions):
            if tensor.inplace_version != version:
                message = f"A tensor of shape {tensor.shape} that the gradient of a to_static function needs has been "
                raise RuntimeError(message + "modified by an inplace operation. Change a clone() of it instead.")
        saved.clear()

    for each in outputs:
        if saved and not each.stop_gradient:
            each._register_grad_hook(check)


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

    @cached_property
    def written_inputs(self) -> list[int]:
        origin = self.origin_runnable_program
        written = ValueSet([each for op in origin.program.global_block().ops for each in written_by(op)])
        return [i for i, value in enumerate(origin.x_values) if value in written]

    @cached_property
    def saved_for_backward(self) -> list[int]:
        """Positions among the inputs, the weights and the outputs."""
        names = self.train_program.program_name_attr
        read = self.train_program.backward_program.global_block().kwargs().keys() - set(names["no_need_buffers"])
        return [i for i, name in enumerate([*names["fx"], *names["fp"], *names["fo"]]) if name in read]

    def call_run_impl_with_hook(self, inputs: Any, parameters: Any, attrs: Any) -> Any:
        # Paddle would compact a view itself, and so cut it from its storage.
        compact = [x.clone().contiguous() if x.is_dense() and not x.is_contiguous() else x for x in inputs]
        outputs = super().call_run_impl_with_hook(compact, parameters, attrs)
        for i in self.written_inputs:
            if compact[i] is not inputs[i]:
                inputs[i].detach()[...] = compact[i].detach()
        if self.training and paddle.is_grad_enabled():
            tensors = [*compact, *parameters, *outputs]
            refuse_changes([tensors[i].detach() for i in self.saved_for_backward], outputs)
        return outputs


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
