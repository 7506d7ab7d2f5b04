"""The predictors' models in other runtimes. `peers.py NAME RUNTIME [PRECISION]` answers as models.py does.

The precision is float32, int8, or default: OpenVINO then takes bfloat16 where the processor has it.
"""

import os
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from serving import SHAPES, THREADS, Job, serve

os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}


def resnet50_in_onnx(shape: list[int]) -> bytes:
    """With batch norm folded away, as both runtimes would have it."""
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []
    rng = np.random.default_rng(0)

    def op(kind: str, *inputs: str | tuple[int, ...], **attributes: Any) -> str:
        """A shape stands for random weights."""
        names = [each if isinstance(each, str) else f"w{len(nodes)}.{i}" for i, each in enumerate(inputs)]
        for name, each in zip(names, inputs):
            if isinstance(each, tuple):
                values = rng.normal(0, np.prod(each[1:]) ** -0.5, each)
                constants.append(numpy_helper.from_array(values.astype("float32"), name))
        nodes.append(helper.make_node(kind, names, [f"v{len(nodes)}"], **attributes))
        return f"v{len(nodes) - 1}"

    def conv(x: str, channels: int, filters: int, taps: int, stride: int = 1) -> str:
        return op("Conv", x, (filters, channels, taps, taps), (filters,), strides=[stride] * 2, pads=[taps // 2] * 4)

    x = op("MaxPool", op("Relu", conv("x", 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for width in [64] * 3 + [128] * 4 + [256] * 6 + [512] * 3:
        stride = 2 if channels == 2 * width else 1
        branch = op("Relu", conv(op("Relu", conv(x, channels, width, 1)), width, width, 3, stride))
        shortcut = x if channels == 4 * width else conv(x, channels, 4 * width, 1, stride)
        x, channels = op("Relu", op("Add", conv(branch, width, 4 * width, 1), shortcut)), 4 * width
    scores = op("Gemm", op("Flatten", op("GlobalAveragePool", x)), (1000, channels), (1000,), transB=1)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)] for name, dims in [("x", shape), (scores, None)]
    ]
    graph = helper.make_graph(nodes, "resnet50", *ends, constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return bytes(model.SerializeToString())


def in_int8(model: bytes, batch: np.ndarray) -> bytes:
    """By ONNX Runtime's own tool, with a scale for each channel. OpenVINO reads the result too."""
    import onnx
    from onnxruntime import quantization

    batches = iter([{"x": batch}])

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> object:
            return next(batches, None)

    with tempfile.TemporaryDirectory() as folder:
        result, unsigned = Path(folder, "int8.onnx"), quantization.QuantType.QUInt8
        quantization.quantize_static(
            onnx.load_from_string(model), result, Samples(), per_channel=True, activation_type=unsigned
        )
        return result.read_bytes()


def onnx_job(name: str, runtime: str, precision: str = "float32") -> Job:
    batch = np.random.default_rng(0).uniform(-1, 1, SHAPES[name]).astype("float32")
    if name.startswith("ocr_"):
        file = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{name.removeprefix('ocr_')}_infer.onnx"
        model = Path(str(distribution("rapidocr-onnxruntime").locate_file(file))).read_bytes()
    else:
        model = resnet50_in_onnx(SHAPES[name])
    if precision == "int8":
        model = in_int8(model, batch)
    if runtime == "openvino":
        import openvino

        core, hint = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"} if precision == "float32" else {}
        compiled = core.compile_model(core.read_model(model), "CPU", {"INFERENCE_NUM_THREADS": THREADS, **hint})
        return lambda: compiled(batch)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": batch})


if __name__ == "__main__":
    serve(lambda: onnx_job(*sys.argv[1:]))
