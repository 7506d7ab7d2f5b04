#pragma once

#include <array>

#include "compute/depthwise/strips_params.cl.h"
#include "compute/epilogue/epilogue.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// For each axis, how far apart a window's inputs lie, with nothing in between. A transposed convolution spreads them by
// its stride.
using Spread = std::array<int64_t, 2>;

// How the GPU style divides a two-dimensional window within one channel. A work-item takes a strip: a few outputs, one
// above the other, which share the inputs of a column. The strip, and the chunk of taps that it meets at a time, are
// sized to fit the registers whatever the window.
struct Strips {
  // What neighbouring work-items differ in: the axis that is densest in memory.
  enum class Neighbours : uint8_t { kColumns, kChannels, kBands };

  struct Axis {
    int64_t taps, stride, dilation, spread;
    friend auto operator<=>(const Axis&, const Axis&) = default;
  };

  struct Variant {
    std::string_view kernel;
    const std::string_view* text = nullptr;  // follows strips.cl
    KernelConfig config;
    DType input;
    DType output;
    DType taps;
    std::optional<Epilogue::Variant> epilogue;
    std::array<Axis, 2> axes;
    Neighbours neighbours = Neighbours::kColumns;
    bool vectors = false;  // whether a value is an aligned vector of channels, or one element
    bool maximum = false;
    int64_t members = 1;  // of a group of channels
    int64_t columns = 1;  // that are loaded at a time
    int64_t rows = 1;
    int64_t chunk = 1;

    Source source() const;
    friend auto operator<=>(const Variant&, const Variant&) = default;
  };

  Variant variant;
  StripParams params;
  bool transposed = false;  // strips may run along the rows, and the kernels then see every image transposed

  View as_seen(const View& image) const { return transposed ? image.swapped(2, 3) : image; }
  void launch(const Target& target, int64_t items, const Arguments& arguments) const;
};

inline int64_t items_of(const StripCounts& counts) {
  return counts.block * counts.columns * counts.bands * counts.blocks * counts.images;
}

bool has_channels_last(const View& image);
StripImage strip_image(const View& image);

// Leaves the variant's kernel to the caller. `filter` is [members, channels, height, width].
Strips plan_strips(const Capabilities& device, const Window& window, Spread spread, const View& x, const Output& filter,
                   const View& y, int64_t columns = 1);

}  // namespace paddle_opencl::compute
