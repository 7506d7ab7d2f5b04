"""ERNIE-4.5's experts read a variable that PaddleFormers never defines, unless Fleet has been started."""

from importlib import import_module


def apply() -> None:
    vars(import_module("paddleformers.nn.moe.utils")).setdefault("async_loader", None)
