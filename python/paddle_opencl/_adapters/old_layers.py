"""With the new API off, `paddle.jit.load` opens a `.pdmodel` and translates it whatever that loses. It gains none of
our passes there, so on this device it stays in the old IR."""

from typing import Any

from paddle_opencl._adapters._patching import Function, is_current, wraps

TRANSLATES = "in_pir_pt_mode"  # to_static, whose programs are of today's ops, chooses it itself


def apply() -> None:
    @wraps("paddle._legacy_C_ops", "run_program")
    def run_program(original: Function, *args: Any) -> Any:
        is_chosen = any(isinstance(each, str) and each == TRANSLATES for each in args)
        return original(*args) if is_chosen or not is_current() else original(*args, TRANSLATES, False)
