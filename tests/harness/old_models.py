"""Writes and runs models in Paddle 2's format."""

import inspect
from contextlib import contextmanager

import numpy as np
import paddle
from paddle.base.framework import OpProtoHolder

from paddle_opencl._pdmodel.program import Program

# A model takes those that its function names. The batch is left open.
INPUTS = {
    "x": lambda rng: rng.standard_normal((2, 4, 6, 6), "float32"),
    "y": lambda rng: rng.standard_normal((2, 4, 6, 6), "float32"),
    "unit": lambda rng: rng.uniform(0.1, 0.9, (2, 4, 6, 6)).astype("float32"),
    "rows": lambda rng: rng.standard_normal((2, 6), "float32"),
    "ids": lambda rng: rng.integers(0, 4, (2, 3)),
    "two": lambda rng: np.int32([2]),  # for attributes that are tensors
}


def weight(values, dtype="float32", declared=None):
    """A tuple is the shape of random values."""
    if isinstance(values, tuple):
        values = np.random.default_rng(values).uniform(0.2, 1, values)
    array, name = np.asarray(values, dtype), paddle.utils.unique_name.generate("weight")
    paddle.static.global_scope().var(name).get_tensor().set(array, paddle.CPUPlace())
    block = paddle.static.default_main_program().global_block()
    return block.create_var(name=name, shape=array.shape, dtype=declared or dtype, persistable=True)


def op(kind, *results, **arguments):
    """Any op, with its inputs and attributes by name, and its outputs if they exist. Returns the first of its outputs,
    or those named."""
    block, definition = (
        paddle.static.default_main_program().current_block(),
        OpProtoHolder.instance().get_op_proto(kind),
    )
    inputs = {each.name: arguments.pop(each.name) for each in definition.inputs if each.name in arguments}
    outputs = {
        each.name: arguments.pop(each.name) if each.name in arguments else block.create_var(dtype="float32")
        for each in definition.outputs
        if not each.dispensable or each.name in (*results, *arguments)
    }
    block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=arguments)
    return [outputs[name] for name in results] or outputs[definition.outputs[0].name]


def flattened(results):
    return [leaf for each in results for leaf in flattened(each)] if isinstance(results, (list, tuple)) else [results]


def examples(build, seed=0):
    rng = np.random.default_rng(seed)
    return {name: INPUTS[name](rng) for name in inspect.signature(build).parameters}


@contextmanager
def old_static_mode():
    """Gives an executor for the CPU."""
    device = paddle.get_device()
    paddle.set_device("cpu")
    paddle.enable_static()
    try:
        with paddle.pir_utils.OldIrGuard(), paddle.static.scope_guard(paddle.static.Scope()):
            yield paddle.static.Executor()
    finally:
        paddle.disable_static()
        paddle.set_device(device)


def save(build, folder):
    """Returns the file of the program."""
    with old_static_mode() as executor:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
            inputs = [
                paddle.static.data(name, [-1, *array.shape[1:]] if array.ndim > 1 else [1], array.dtype)
                for name, array in examples(build).items()
            ]
            results = flattened(build(*inputs))
            executor.run(startup)
            paddle.static.save_inference_model(str(folder / "old"), inputs, results, executor, program=main)
    (folder / "old.pdiparams").touch()  # Paddle writes none without weights, but opens one
    return folder / "old.pdmodel"


@contextmanager
def editing(file):
    program = Program(file.read_bytes())
    yield program
    file.write_bytes(program.desc.SerializeToString())


def config_for(file, device="opencl", new_ir=None, precision="Float32"):
    """On the CPU it is Paddle's plain interpreter."""
    config = paddle.inference.Config(str(file), str(file.with_suffix(".pdiparams")))
    config.disable_glog_info()
    if device == "cpu":
        config.disable_onednn()
        config.switch_ir_optim(False)
    else:
        config.enable_custom_device(device, 0, getattr(paddle.inference.PrecisionType, precision))
    if new_ir is not None:
        config.enable_new_ir(new_ir)
        config.enable_new_executor(new_ir)
    return config


def predict(predictor, inputs):
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(inputs[name])
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
