"""Teaches libraries that know only a list of devices about this one. Each file adapts one library, when that is
imported, and acts only on tensors of this device or while it is current. docs/libraries.md has the exceptions."""

from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import paddle
import wrapt
from packaging.specifiers import SpecifierSet

from _paddle_opencl_startup import Harmless, warn


class Adapter(NamedTuple):
    file: str
    after: str  # the module whose import sets it off
    distribution: str
    versions: str

    def apply(self, _module: object) -> None:
        try:
            found = version(self.distribution)
        except PackageNotFoundError:
            found = "of no known version"
        if not SpecifierSet(self.versions).contains(found, prereleases=True):
            message = f"paddle_opencl adapts {self.distribution}{self.versions}, and leaves "
            message += f"{self.distribution} {found} as it is"
            warn(message)
        elif SpecifierSet(ONLY_WITH.get(self.file, "")).contains(found, prereleases=True):
            with Harmless(f"apply its adapter '{self.file}' to {self.distribution}"):
                import_module(f"{__name__}.{self.file}").apply()


# The files that are for some of the supported releases only.
ONLY_WITH = {"attention": ">=3.3", "paddle_3_2": "<3.3"}
PADDLES_OWN = [
    "attention",
    "block_arguments",
    "cuda",
    "cuda_flags",
    "data",
    "derivatives",
    "device",
    "experts",
    "fleet",
    "fused_layers",
    "gpu_predictor",
    "graphs",
    "in_place",
    "linalg",
    "linear",
    "multi_head",
    "offload",
    "old_executor",
    "old_layers",
    "paddle_3_2",
    "precision",
    "predictor",
    "pruning",
    "row_sparse",
    "saving",
    "scalars",
    "subscripts",
    "tensor",
    "to_static",
    "under_run",  # last, so that it sees who calls
]
DOCUMENT_MODELS = "paddlex.inference.models.doc_vlm"
ADAPTERS = [
    *(Adapter(file, "paddle", "paddlepaddle", ">=3.2.2,<=3.3.1") for file in PADDLES_OWN),
    Adapter("paddleformers", "paddleformers.cli.cli", "paddleformers", "==1.2.*"),
    Adapter("paddleformers_generate", "paddleformers.generation.utils", "paddleformers", "==1.2.*"),
    Adapter("paddleformers_loading", "paddleformers.transformers.model_utils", "paddleformers", "==1.2.*"),
    Adapter("ernie", "paddleformers.nn.moe.utils", "paddleformers", "==1.2.*"),
    Adapter("paddleocr", "paddleocr._common_args", "paddleocr", "==3.7.*"),
    Adapter("paddlex", "paddlex", "paddlex", "==3.7.*"),
    Adapter("paddlex_blocks", f"{DOCUMENT_MODELS}.predictor", "paddlex", "==3.7.*"),
    Adapter("paddlex_generate", f"{DOCUMENT_MODELS}.modeling.paddleocr_vl", "paddlex", "==3.7.*"),
    Adapter("paddlex_vision", f"{DOCUMENT_MODELS}.modeling.paddleocr_vl", "paddlex", "==3.7.*"),
    Adapter("rapidocr", "rapidocr.inference_engine.paddle.device_config", "rapidocr", "==3.10.*"),
]


def install() -> None:
    # The default to_static translates each function that runs under it, unless that is Paddle's own.
    paddle.base.core.eval_frame_skip_file_prefix((f"{Path(__file__).parents[1]}/",))
    for adapter in ADAPTERS:
        wrapt.register_post_import_hook(adapter.apply, adapter.after)
