"""Finds and opens the saved model that a user names on the command line."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, NamedTuple

import paddle

from paddle_opencl._pdmodel.program import Program

SUFFIXES = (".json", ".pdmodel")
# From Paddle 1, with the weights in one file or each in its own.
OLDEST_PROGRAMS = ("__model__", "model")
OLDEST_WEIGHTS = ("__params__", "params")


class SavedModel(NamedTuple):
    program: Path

    @classmethod
    def find(cls, model: Path) -> SavedModel:
        """From either of its files, their common prefix, or their folder."""
        if model.is_dir():
            found = [path for suffix in SUFFIXES for path in sorted(model.glob(f"*{suffix}"))]
            oldest = [model / name for name in OLDEST_PROGRAMS if (model / name).is_file()]
            found = [path for path in found if path.with_suffix(".pdiparams").exists()] or oldest[:1] or found
            if len({path.stem for path in found}) > 1:
                sys.exit(f"{model} holds several models; name one of {', '.join(path.name for path in found)}")
        else:
            prefix = str(model).removesuffix(".pdiparams")
            found = [Path(prefix + suffix) for suffix in ("", *SUFFIXES)]
        found = [path for path in found if path.is_file()]
        if not found:
            sys.exit(f"There is no .json or .pdmodel file of a saved model at {model}")
        return cls(found[0])

    def config(self) -> Any:
        folder, namesake = self.program.parent, self.program.with_suffix(".pdiparams")
        others = [path for name in (*OLDEST_WEIGHTS, "*.pdiparams") for path in folder.glob(name)]
        if namesake.exists() or len(others) == 1:
            return paddle.inference.Config(str(self.program), str(namesake if namesake.exists() else others[0]))
        if self.program.stem == "__model__":
            return paddle.inference.Config(str(folder))
        return paddle.inference.Config(str(self.program), str(namesake))

    def predictor(self, device: int = 0) -> Any:
        """As a user's, but without replay, which would ignore what the tuner changes."""
        config = self.config()
        config.enable_custom_device("opencl", device)
        config.disable_glog_info()
        config.delete_pass("opencl_replay_pass")
        return paddle.inference.create_predictor(config)

    def inputs(self) -> dict[str, tuple[list[int], str]]:
        """With their shapes and dtypes."""
        try:
            if self.program.suffix != ".json":
                return Program(self.program.read_bytes()).inputs()
            graph = paddle.pir.Program()
            paddle.base.core.deserialize_pir_program(str(self.program), graph)
        except (OSError, RuntimeError, ValueError) as error:
            sys.exit(f"Paddle cannot load {self.program}: {error}")
        inputs = {
            op.attrs()["name"]: op.result(0)
            for op in graph.global_block().ops
            if op.name() in ("pd_op.data", "pd_op.feed")
        }
        return {name: (value.shape, value.dtype.name.lower()) for name, value in inputs.items()}
