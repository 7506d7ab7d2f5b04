#pragma once

#include "compute/convolution/convolution.h"
#include "compute/gemm/packed.h"

// 3x3 convolution by Winograd's F(2x2, 3x3) and F(4x4, 3x3) (Lavin and Gray, "Fast algorithms for convolutional neural
// networks"): 16 or 36 products for each tile of 4 or 16 outputs, in place of 36 or 144.
namespace paddle_opencl::compute {
namespace winograd {

enum class Pass : uint8_t { kForward, kTransposed, kFilterGrad };

// The side of a tile of results. The small one rounds about as the direct sum does, and the large one four times more.
enum class Tile : uint8_t { kSmall = 2, kLarge = 4 };

// x, the filter and y are as in Convolution whatever the pass, so some are gradients. None is empty.
bool applies(Pass pass, const Convolution& form, const View& x, const View& filter, const View& y);
// The time of a pass that applies over that of the direct one, estimated with caution from shapes and capabilities.
double relative_cost(const Capabilities& device, Pass pass, const View& x, const View& y);
// The same for a filter that is transformed beforehand, with the large tile.
double packed_relative_cost(const Capabilities& device, const Dims& x, const Dims& y);

// NaN, infinity and huge numbers land where the direct method puts them, as the tiles that they spoil are summed again.
void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y);
void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x);
void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter);

// To bound the scratch memory, a pass goes through the tiles in bands, and for each through the filter in chunks. The
// tiles lie over y, or over x in the transposed pass.
struct Plan {
  Tile tile = Tile::kSmall;
  int64_t tiles = 0;
  int64_t band = 0;   // of tiles
  int64_t chunk = 0;  // of their channels
  int64_t panel = 0;  // on a CPU, the width of the panels of the products' right factor
  double cost = 0;    // in the time that a large product takes for a multiply-add
};
// Unless a tile is named, the forward pass takes the small one for its accuracy, and the others the faster.
Plan plan_for(const Capabilities& device, Pass pass, const Dims& x, const Dims& y, std::optional<Tile> tile = {});

// The passes, by a plan of the caller's.
void convolve(const Target& target, const Plan& plan, const Convolution& form, const View& x, const View& filter,
              const View& y);
void convolve_transposed(const Target& target, const Plan& plan, const Convolution& form, const View& y,
                         const View& filter, const View& x);
void convolve_filter_grad(const Target& target, const Plan& plan, const Convolution& form, const View& x,
                          const View& dy, const View& dfilter);

// Whether it has 3x3 taps that move and lie one pixel apart.
bool fits(const Window& window);
// Whether a filter [out, in, 3, 3] has channels enough to gain from packed pairs, and such as a CPU's kernel takes.
bool fits_pairs(const Window& window, const Dims& filter);
// The panels of a filter's points, which follow along each axis from three taps.
using Points = std::array<double, 6> (*)(double, double, double);
HostTensor panels_of(const Capabilities& device, Tile tile, Points at_points, const HostTensor& filter);
// The scratch memory that the planes of one band should take.
int64_t band_bytes(const Capabilities& device);

}  // namespace winograd

// Predictors take the large tile in float32, and on a CPU the small one in bfloat16 pairs.

// `y` is the result's [batch, channels, height, width], with -1 for a size that is not yet known.
bool suits_winograd(const Capabilities& device, const Window& window, const Dims& filter, Dims y);

bool suits_small_winograd(const Capabilities& device, const Window& window, const Dims& filter);

// The panels of a filter [out, in, 3, 3].
HostTensor winograd_panels(const Capabilities& device, winograd::Tile tile, const HostTensor& filter);

// x and y are dense [batch, height, width, channels]. The panels are float32 whatever those are, or
// else in_pairs(). With int8 levels for x, `zero` is that of the padding.
void convolve_winograd(const Target& target, const Window& window, const View& x, const View& panels, const View& y,
                       const Epilogue& epilogue, int zero = 0);

}  // namespace paddle_opencl::compute
