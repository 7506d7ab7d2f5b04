#pragma once

#include "compute/epilogue/epilogue.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// A tile of patches with so many words fits the kernel's block.
inline constexpr int64_t kMostGatheredWords = 10240;

// The CPU's convolution that copies a few patches at a time, and so needs no padded image. x and y are dense [batch,
// height, width, channels] and not empty, and `zero` is the padding. The panels are [panels, words, width, terms], and
// hold int8 levels, bfloat16 pairs or float32. x has the same kind of number, but may be float32 for pairs.
void convolve_gathered(const Target& target, const Window& window, const View& x, int zero, const View& panels,
                       const View& y, const Epilogue& epilogue);

}  // namespace paddle_opencl::compute
