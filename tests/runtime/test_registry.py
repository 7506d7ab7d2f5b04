import runpy
from pathlib import Path

import pytest

from harness import KERNELS

# Or whose gradient has none.
WITHOUT_CPU_KERNEL = """
    apply_per_channel_scale batched_gemm blha_get_max_len block_multihead_attention
    build_src_rank_and_local_expert_id c_softmax_with_cross_entropy cal_aux_loss calc_reduced_attn_scores
    conv2d_transpose_double correlation cross_entropy_with_softmax_bwd_w_downcast depthwise_conv2d_double
    embedding_grad_add_to expand_modality_expert_id fast_ln fast_rms_norm flash_attn flash_attn_qkvpacked
    flash_attn_unpadded flash_attn_v3 flash_attn_v3_varlen flash_attn_varlen_qkvpacked flashmask_attention
    flashmask_attention_v2 fp8_fp8_half_gemm_fused fp8_gemm_blockwise fp8_quant_blockwise fused_act_dequant
    fused_bias_act fused_bias_dropout_residual_layer_norm fused_dot_product_attention fused_dropout_add
    fused_gemm_epilogue fused_linear_param_grad_add fused_multi_transformer
    fused_partial_rope fused_rms_norm_ext fused_rms_norm_quant fused_rotary_position_embedding
    fused_softmax_mask_upper_triangle fused_stack_quant fused_stack_transpose_quant fused_swiglu_weighted_bwd
    fused_transpose_split_quant fused_transpose_wlch_split_quant fused_weighted_swiglu_act_quant int_bincount
    llm_int8_linear margin_cross_entropy masked_multihead_attention matmul_coo_dense max_with_index
    memory_efficient_attention min_with_index moe_combine moe_combine_auto moe_combine_no_weight moe_gate_dispatch
    moe_gate_dispatch_and_quant moe_gate_dispatch_partial_nosoftmaxtopk moe_gate_dispatch_permute moe_permute
    moe_unpermute restrict_nonzero rms_norm sparse_attention sync_batch_norm sync_comm_stream top_p_sampling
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
    root = Path(__file__).parents[2]
    page = runpy.run_path(str(root / "scripts/list_ops.py"))["page"]()
    assert (root / "docs/ops.md").read_text().strip() == page, "run make docs/ops.md"
