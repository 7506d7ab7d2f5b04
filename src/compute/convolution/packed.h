#pragma once

#include "compute/convolution/convolution.h"
#include "compute/gemm/packed.h"

namespace paddle_opencl::compute {

// Two-dimensional convolution with a constant filter, which is laid out once for the kernel that reads it.
enum class FilterLayout : uint8_t { kPlain, kPanels, kWinograd, kTaps, kBlocks, kInt8, kSmallWinograd };

// So many channels fill a vector on any device.
inline constexpr int64_t kWholeVector = 16;

// kPanels, kTaps, or kPlain for a form that gains nothing. `filter` is [out, in / groups, height, width].
FilterLayout packed_layout(const Convolution& form, const Dims& filter);
// For a transposed convolution without padding: kBlocks if each input makes a block of outputs by itself, or else
// kPlain.
FilterLayout transposed_layout(const Convolution& form);
HostTensor pack_filter(const Capabilities& device, FilterLayout layout, const HostTensor& filter);

// Whether kPanels of this depth are to be in_pairs() whatever their channels. x may then be float32 too.
bool gathers_pairs(const Capabilities& device, int64_t depth);

// x and y are dense [batch, height, width, channels]. Winograd's layouts, and kTaps for a whole vector of channels,
// take an x of any float. With kTaps and kInt8, x may be int8 levels, and `zero` is then that of the padding.
void convolve_packed(const Target& target, const Window& window, const View& x, FilterLayout layout, const View& filter,
                     const View& y, const Epilogue& epilogue = {}, int zero = 0);

}  // namespace paddle_opencl::compute
