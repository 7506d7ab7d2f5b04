#pragma once

#include "plugin/registry.h"
#include "plugin/scalars.h"

namespace paddle_opencl::plugin {

void add_memory_kernels(Registry& registry);
void add_creation_kernels(Registry& registry);
void add_array_kernels(Registry& registry);
void add_shape_kernels(Registry& registry);
void add_join_kernels(Registry& registry);
void add_diagonal_kernels(Registry& registry);
void add_pad_kernels(Registry& registry);
void add_unary_kernels(Registry& registry);
void add_binary_kernels(Registry& registry);
void add_compare_kernels(Registry& registry);
void add_reduction_kernels(Registry& registry);
void add_magnitude_kernels(Registry& registry);
void add_scan_kernels(Registry& registry);
void add_sort_kernels(Registry& registry);
void add_gather_kernels(Registry& registry);
void add_subscript_kernels(Registry& registry);
void add_mask_kernels(Registry& registry);
void add_linear_kernels(Registry& registry);
void add_einsum_kernels(Registry& registry);
void add_convolution_kernels(Registry& registry);
void add_pooling_kernels(Registry& registry);
void add_resize_kernels(Registry& registry);
void add_sampling_kernels(Registry& registry);
void add_detection_kernels(Registry& registry);
void add_norm_kernels(Registry& registry);
void add_fused_norm_kernels(Registry& registry);
void add_softmax_kernels(Registry& registry);
void add_loss_kernels(Registry& registry);
void add_recurrent_kernels(Registry& registry);
void add_fft_kernels(Registry& registry);
void add_random_kernels(Registry& registry);
void add_loss_scaling_kernels(Registry& registry);
void add_optimizer_kernels(Registry& registry);
void add_row_sparse_kernels(Registry& registry);
void add_attention_kernels(Registry& registry);
void add_decoding_kernels(Registry& registry);
void add_rotary_kernels(Registry& registry);
void add_experts_kernels(Registry& registry);
void add_weight_only_kernels(Registry& registry);
void add_fake_quantize_kernels(Registry& registry);
void add_gated_kernels(Registry& registry);
void add_batch_norm_kernels(Registry& registry);
void add_collective_kernels(Registry& registry);

inline constexpr std::array kKernelGroups{
    add_memory_kernels,     add_creation_kernels,    add_array_kernels,         add_shape_kernels,
    add_join_kernels,       add_diagonal_kernels,    add_pad_kernels,           add_unary_kernels,
    add_binary_kernels,     add_compare_kernels,     add_reduction_kernels,     add_magnitude_kernels,
    add_scan_kernels,       add_sort_kernels,        add_gather_kernels,        add_subscript_kernels,
    add_mask_kernels,       add_linear_kernels,      add_einsum_kernels,        add_convolution_kernels,
    add_pooling_kernels,    add_resize_kernels,      add_sampling_kernels,      add_detection_kernels,
    add_norm_kernels,       add_fused_norm_kernels,  add_softmax_kernels,       add_loss_kernels,
    add_recurrent_kernels,  add_fft_kernels,         add_random_kernels,        add_loss_scaling_kernels,
    add_optimizer_kernels,  add_attention_kernels,   add_decoding_kernels,      add_rotary_kernels,
    add_experts_kernels,    add_weight_only_kernels, add_fake_quantize_kernels, add_gated_kernels,
    add_batch_norm_kernels, add_collective_kernels,  add_row_sparse_kernels,
};

}  // namespace paddle_opencl::plugin
