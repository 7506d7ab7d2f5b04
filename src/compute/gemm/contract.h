#pragma once

#include "compute/core/target.h"
#include "compute/gemm/quantized.h"

namespace paddle_opencl::compute {

// c becomes alpha * product + beta * c, rounded once. With a beta of 0, what c held is not read.
struct Scaling {
  double alpha = 1;
  double beta = 0;
};

// c = a * b with broadcasting, summed over the axes on which c has size 1. All three have one rank and any strides, so
// a matrix product, a convolution and their gradients differ only in their views. They have one dtype, except that c
// may have the math type.
//
// Axes become the four ranges of a batched GEMM: m where b has size 1, n where a has, k where c has, and the batch.
void contract(const Target& target, const View& a, const View& b, const View& c, Scaling scaling = {});

// c [m, n] = a [m, k] times the weights, which are unpacked as they are read.
void contract(const Target& target, const View& a, const Quantized& weights, const View& c, Scaling scaling = {});

}  // namespace paddle_opencl::compute
