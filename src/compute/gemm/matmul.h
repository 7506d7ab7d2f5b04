#pragma once

#include "compute/epilogue/epilogue.h"
#include "compute/gemm/contract.h"

namespace paddle_opencl::compute {

// out = x @ y, for operands of two axes or more whose leading axes broadcast. Where `out` has size 1 or no axis against
// one of those, the products are summed along it, as a gradient needs.
void matmul(const Target& target, const View& x, const View& y, const View& out, Scaling scaling = {});

// Of matrices of real floats, into a dense one.
void matmul(const Target& target, const View& x, const View& y, const Epilogue& epilogue, const View& out);

}  // namespace paddle_opencl::compute
