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
    with_gradients = """flash_attn flash_attn_unpadded fused_gemm_epilogue fused_rms_norm_ext
        fused_rotary_position_embedding moe_combine moe_gate_dispatch rms_norm sync_batch_norm weight_only_linear""".split()
    others = """c_softmax_with_cross_entropy_grad expand_modality_expert_id
        fused_bias_act fused_linear_param_grad_add fused_rms_norm_quant_grad
        fused_softmax_mask_upper_triangle_grad masked_multihead_attention sync_comm_stream top_p_sampling
        variable_length_memory_efficient_attention weight_dequantize""".split()
    expected = {*with_gradients, *(f"{name}_grad" for name in with_gradients), *others}
    assert {name for name, kernel in KERNELS.items() if not kernel.cpu_signature} == expected


def test_the_page_of_ops_is_current():
    root = Path(__file__).parents[1]
    page = runpy.run_path(str(root / "scripts/list_ops.py"))["page"]()
    assert (root / "docs/ops.md").read_text().strip() == page, "run make docs/ops.md"
