"""Fuses the programs of `paddle.jit.to_static` before Paddle adds their gradients."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueSet, get_real_op_inputs
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer, RunnableProgram

from paddle_opencl._adapters._aliases import ops_in, storage_of, written_by, written_in
from paddle_opencl._adapters._patching import Function, is_current, wraps
from paddle_opencl._fusions import fusions


def run_pass(name: str, program: Any) -> None:
    manager = paddle.pir.PassManager()
    manager.add_pass(f"opencl_{name}_pass", {"device": int(paddle.get_device().partition(":")[2])})
    manager.run(program)


@paddle.base.dygraph.base.switch_to_static_graph
def fused(origin: RunnableProgram) -> RunnableProgram:
    """A copy, as `jit.save` and other devices use the original."""
    program = origin.clone().program
    for name in ("dead_readers", "attention", "attention_copies", "batch_norm", "elementwise", "linear"):
        if name in fusions or name in ("dead_readers", "attention_copies"):
            run_pass(f"static_{name}", program)
    return RunnableProgram(program, (origin.x_names, origin.param_names, origin.out_names), origin.out_stop_gradients)


def sources_of(value: Any, ops: list[Any]) -> ValueSet:
    sources = ValueSet([value])
    for op in reversed(ops):
        if any(each in sources for each in (*op.results(), *written_by(op))):
            sources.update(get_real_op_inputs(op))
    return sources


def refuse_changes(saved: list[Any], output: Any) -> None:
    """As in eager mode, the backward pass raises if a tensor that it reads has been written in place."""

    def check(gradient: Any) -> None:
        if gradient is None:  # the backward pass began at another output
            return
        for tensor, version in versions:
            if tensor.inplace_version != version:
                message = f"A tensor of shape {tensor.shape} that the gradient of a to_static function needs has been "
                raise RuntimeError(message + "modified by an inplace operation. Change a clone() of it instead.")
        versions.clear()

    if not output.stop_gradient and (versions := [(each.detach(), each.inplace_version) for each in saved]):
        output._register_grad_hook(check)


def differentiable_writes(op: Any) -> Iterator[Any]:
    """The storages that an `if` or a loop writes with values that need a gradient."""
    for inner in (inner for block in op.blocks() for inner in ops_in(block)):
        if not list(inner.blocks()) and not all(result.stop_gradient for result in inner.results()):
            yield from written_by(inner)


def refuse_gradient(gradient: Any) -> None:
    if gradient is not None:
        message = "A to_static function writes a tensor in place under an `if` or in a loop, and reads it afterwards. "
        raise RuntimeError(message + "For a gradient, assign the result there, as in `x = x + y`.")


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
        written = written_in(origin.program)
        return [i for i, value in enumerate(origin.x_values) if value in written]

    @cached_property
    def hides_a_write(self) -> bool:
        """Gradients enter an `if` or a loop only through its results."""
        written = ValueSet()
        for op in self.origin_runnable_program.program.global_block().ops:
            if written and any(storage_of(each) in written for each in get_real_op_inputs(op)):
                return True
            written.update(differentiable_writes(op))
        return False

    def read_by_backward(self, *kinds: str) -> list[int]:
        names = self.train_program.program_name_attr
        read = self.train_program.backward_program.global_block().kwargs().keys() - set(names["no_need_buffers"])
        return [i for i, name in enumerate(name for kind in kinds for name in names[kind]) if name in read]

    @cached_property
    def saved_arguments(self) -> list[list[int]]:
        """For each output, the positions among the inputs and weights of those that its gradient may read."""
        origin, saved = self.origin_runnable_program, self.read_by_backward("fx", "fp")
        arguments, ops = [*origin.x_values, *origin.param_values], origin.program.global_block().ops
        behind = (sources_of(each, ops) for each in origin.out_values)
        return [[i for i in saved if arguments[i] in sources] for sources in behind]

    @cached_property
    def saved_outputs(self) -> list[int]:
        origin = self.origin_runnable_program
        arguments = ValueSet([*origin.x_values, *origin.param_values])
        return [i for i in self.read_by_backward("fo") if storage_of(origin.out_values[i]) not in arguments]

    def call_run_impl_with_hook(self, inputs: Any, parameters: Any, attrs: Any) -> Any:
        # Paddle would compact a view itself, and so cut it from its storage.
        compact = [x.clone().contiguous() if x.is_dense() and not x.is_contiguous() else x for x in inputs]
        outputs = super().call_run_impl_with_hook(compact, parameters, attrs)
        for i in self.written_inputs:
            if compact[i] is not inputs[i]:
                inputs[i].detach()[...] = compact[i].detach()
        if self.training and paddle.is_grad_enabled():
            arguments, outputs = [*compact, *parameters], list(outputs)
            for output, saved in zip(outputs, self.saved_arguments):
                refuse_changes([arguments[i] for i in saved], output)
                if self.hides_a_write and not output.stop_gradient:
                    output._register_grad_hook(refuse_gradient)
            for i in self.saved_outputs:  # the caller may change a copy
                outputs[i] = outputs[i].clone()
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
        if is_current() and "elementwise" in fusions:
            for name in ("unchanged_gradients", "sums", "casts", "reshapes"):
                run_pass(f"static_{name}", program)
