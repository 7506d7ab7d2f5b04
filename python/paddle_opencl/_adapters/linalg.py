"""Where paddle.linalg knows only the CPU and CUDA."""

from typing import Any, Optional

import paddle

from paddle_opencl._adapters._patching import Function, device_of, holds, wraps_everywhere


def lstsq(
    original: Function, x: Any, y: Any, rcond: Optional[float] = None, driver: Optional[str] = None, name: Any = None
) -> Any:
    """It refuses other devices before it reaches a kernel."""
    if not holds(x):
        with device_of(x):
            return original(x, y, rcond, driver, name)
    if rcond is None:
        rcond = (1e-15 if x.dtype == paddle.float64 else 1e-7) * max(x.shape[-2:])
    driver = driver or "gelsy"
    solution, residuals, rank, values = paddle._C_ops.lstsq(x, y, rcond, driver)
    if driver == "gels":
        rank = paddle.empty([0], "int64")
    return solution, residuals, rank, paddle.empty([0], x.dtype) if driver in ("gels", "gelsy") else values


def eig(original: Function, x: Any, name: Any = None) -> Any:
    """Autograd cannot make a complex gradient real on a plugin's device, but an op of its own can."""
    if holds(x) and paddle.is_grad_enabled() and not x.stop_gradient and x.is_floating_point():
        x = paddle.complex(x, paddle.zeros_like(x))
    return original(x, name)


def apply() -> None:
    wraps_everywhere(paddle.linalg.lstsq)(lstsq)
    wraps_everywhere(paddle.linalg.eig)(eig)
