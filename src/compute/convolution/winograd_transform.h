#pragma once

#include "compute/convolution/winograd.h"

// Winograd's transforms. Images are [batch, channels, height, width] with any strides, and a filter is a batch of
// images with one tile each. Planes are float32 [points, tiles, channels].
namespace paddle_opencl::compute::winograd {

inline constexpr int64_t kTaps = 3;
// The GPU's products are fastest on whole vectors of this many floats.
inline constexpr int64_t kGpuVector = 4;

constexpr int64_t side_of(Tile tile) { return static_cast<int64_t>(tile); }
constexpr int64_t points_of(Tile tile) { return (side_of(tile) + 2) * (side_of(tile) + 2); }

// Tiles are numbered along the rows of each image in turn. The planes hold those from `first`.
struct Tiling {
  Tile tile = Tile::kLarge;
  int64_t down = 1;
  int64_t across = 1;
  int64_t first = 0;
};
Tiling tiling_of(Tile tile, const Dims& result);

// Dense planes of that shape, with gaps between them. On a CPU, a transform inwards also writes the panels of
// multiply_packed(): planes of [panels, tiles, width].
Temporary planes(const Target& target, Tile tile, const Dims& plane);
// Planes that suit the transform of `images`. Channels are neighbours, unless this is a GPU and its tiles are.
Temporary planes_for(const Target& target, Tile tile, int64_t tiles, const View& images);

// Tiles beyond the last image are zeros, on a GPU only.
void transform_input(const Target& target, const Tiling& tiling, const Window& window, const View& x,
                     const View& planes);
void transform_gradient(const Target& target, const Tiling& tiling, const View& dy, const View& planes);
void transform_filter(const Target& target, Tile tile, const View& filter, const View& planes);

// How to sum a result directly if the transforms have spoilt it. Both factors are [batch, channels, depth, height,
// width] and broadcast against the result on their first two axes. The weights slide over x from the window's origin.
struct Definition {
  View x;
  View weights;
  Window window;
  bool packed = false;  // the weights are those of winograd_panels() instead
};

// With an epilogue, y is dense with its channels last.
void transform_output(const Target& target, const Tiling& tiling, const View& planes, const View& y,
                      const Definition& definition, const Epilogue& epilogue = {});

// That for which these weights were packed.
Tile tile_of(const View& panels);

// Both transforms and the products between them, in one launch of the CPU style. The weights are packed, and both
// images are dense with their channels last. If x has int8 levels, `zero` is that of the padding.
void convolve_whole(const Target& target, const View& y, const Definition& definition, const Epilogue& epilogue,
                    int zero = 0);

// A filter's gradient is a sum over bands of tiles.
struct Band {
  bool is_first = true;
  bool is_last = true;
};
void transform_filter_grad(const Target& target, Tile tile, Band band, const View& planes, const View& dfilter,
                           const Definition& definition);

}  // namespace paddle_opencl::compute::winograd
