#pragma once

#include "compute/gemm/method.h"

// What the GPU style's kernels share: the start of their programs, and their arguments.
namespace paddle_opencl::compute::gemm {

struct Preamble {
  KernelConfig config;
  DType input;
  DType output;
  int quantized_bits = 0;
  DType scales = DType::kFloat32;
  std::optional<DotForm> dots;
  Epilogue::Variant epilogue;

  Preamble(const Capabilities& device, const Problem& problem, const Plan& plan, int group);
  // The prelude, the epilogue and geometry.cl.
  std::string source() const;
  friend auto operator<=>(const Preamble&, const Preamble&) = default;
};

// Whether all offsets fit 32 bits.
bool has_small_indices(const Capabilities& device, const Problem& problem, int64_t splits);

// Whether every `width` elements of an operand along `range`, one of the problem's, are an aligned vector.
bool has_vectors(const Problem& problem, int operand, const Range& range, int64_t width);

// PRODUCT_PARAMETERS of geometry.cl.
void add_product(Arguments& arguments, const Preamble& preamble, const Problem& problem, const Plan& plan,
                 const View& result);

void add_phases(Arguments& arguments, const Preamble& preamble, const Problem& problem, const Plan& plan);

}  // namespace paddle_opencl::compute::gemm
