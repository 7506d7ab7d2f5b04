import runpy
from pathlib import Path

import pytest

from harness import KERNELS


@pytest.mark.parametrize("name", [name for name, kernel in KERNELS.items() if kernel.cpu_signature])
def test_the_signature_is_the_cpu_kernels(name):
    """Paddle calls kernels through a cast, so `float` for `double` would give garbage."""
    assert KERNELS[name].signature == KERNELS[name].cpu_signature


def test_few_kernels_lack_a_cpu_kernel_to_compare_with():
    """Their records, which set every attribute, stand in for the comparison."""
    with_gradients = {"fused_gemm_epilogue", "fused_rms_norm_ext", "rms_norm"}
    expected = {
        "fused_linear_param_grad_add",
        "fused_rms_norm_quant_grad",
        "fused_softmax_mask_upper_triangle_grad",
        *with_gradients,
    }
    expected |= {f"{name}_grad" for name in with_gradients}
    assert {name for name, kernel in KERNELS.items() if not kernel.cpu_signature} == expected


def test_the_page_of_ops_is_current():
    root = Path(__file__).parents[1]
    page = runpy.run_path(str(root / "scripts/list_ops.py"))["page"]()
    assert (root / "docs/ops.md").read_text().strip() == page, "run make docs/ops.md"
