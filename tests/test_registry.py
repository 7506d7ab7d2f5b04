import runpy
from pathlib import Path

import pytest

from harness import KERNELS

# Or whose gradient has none.
WITHOUT_CPU_KERNEL = """
    c_softmax_with_cross_entropy expand_modality_expert_id flash_attn flash_attn_unpadded fused_bias_act
    fused_gemm_epilogue fused_linear_param_grad_add fused_rms_norm_ext fused_rms_norm_quant
    fused_rotary_position_embedding fused_softmax_mask_upper_triangle masked_multihead_attention moe_combine
    moe_gate_dispatch rms_norm sync_batch_norm sync_comm_stream top_p_sampling
    variable_length_memory_efficient_attention weight_dequantize weight_only_linear
"""


@pytest.mark.parametrize("name", [name for name, kernel in KERNELS.items() if kernel.cpu_signature])
def test_the_signature_is_the_cpu_kernels(name):
    """Paddle calls kernels through a cast, so `float` for `double` would give garbage."""
    assert KERNELS[name].signature == KERNELS[name].cpu_signature


def test_few_kernels_lack_a_cpu_kernel_to_compare_with():
    """Their records, which set every attribute, stand in for the comparison."""
    without = {name.removesuffix("_grad") for name, kernel in KERNELS.items() if not kernel.cpu_signature}
    assert without == set(WITHOUT_CPU_KERNEL.split())


def test_the_page_of_ops_is_current():
    root = Path(__file__).parents[1]
    page = runpy.run_path(str(root / "scripts/list_ops.py"))["page"]()
    assert (root / "docs/ops.md").read_text().strip() == page, "run make docs/ops.md"
