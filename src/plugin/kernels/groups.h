#pragma once

#include "plugin/registry.h"

namespace paddle_opencl::plugin {

void add_memory_kernels(Registry& registry);
void add_shape_kernels(Registry& registry);
void add_elementwise_kernels(Registry& registry);
void add_reduction_kernels(Registry& registry);
void add_linear_kernels(Registry& registry);
void add_convolution_kernels(Registry& registry);
void add_pooling_kernels(Registry& registry);
void add_norm_kernels(Registry& registry);
void add_softmax_kernels(Registry& registry);
void add_random_kernels(Registry& registry);
void add_optimizer_kernels(Registry& registry);

inline constexpr std::array kKernelGroups{
    add_memory_kernels,  add_shape_kernels,       add_elementwise_kernels, add_reduction_kernels,
    add_linear_kernels,  add_convolution_kernels, add_pooling_kernels,     add_norm_kernels,
    add_softmax_kernels, add_random_kernels,      add_optimizer_kernels,
};

}  // namespace paddle_opencl::plugin
