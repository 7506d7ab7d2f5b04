#include "compute/convolution/gathered.h"

#include "compute/convolution/gathered.cl.h"
#include "compute/convolution/gathered_params.cl.h"
#include "compute/core/claims.h"
#include "compute/gemm/cpu/panel_tile.cl.h"
#include "compute/gemm/packed.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kMostRows = 8;
static_assert(kMostRows * (4 * kMostGatheredWords + GATHERED_ROW_PADDING) <= GATHERED_BLOCK_BYTES);
constexpr int64_t kTasksPerGroup = 8;

// Of 16 registers, a row of the panel takes some, and a product of levels two, or with bytes three.
int64_t tile_rows(const Capabilities& device, const View& packed) {
  const int64_t width = packed.shape[2], vectors = width / device.vector_width;
  if (device.vector_width == 16 || is_float(packed.dtype)) return panel_tile_rows(device, width);
  return std::min<int64_t>((16 - vectors - (packed.shape[3] == 4 ? 3 : 2)) / vectors, 6);
}

}  // namespace

void convolve_gathered(const Target& target, const Window& window, const View& x, int zero, const View& packed,
                       const View& y, const Epilogue& epilogue) {
  const Capabilities& device = target.capabilities();
  const auto axis = [&](int i) {
    const auto& [taps, stride, dilation, origin] = window[i];
    return GatheredAxis{x.shape[1 + i], y.shape[1 + i], taps, stride, dilation, origin};
  };
  const int64_t panels = packed.shape[0], words = packed.shape[1], width = packed.shape[2];
  const int64_t columns = y.shape[3], pixels = y.size() / columns;
  const int64_t tile = tile_rows(device, packed);
  // A block stays in the nearest cache if the weights are few, and else serves to read them less often.
  const int64_t budget = std::clamp<int64_t>(packed.size() * size_of(packed.dtype) / 4, 16 << 10, GATHERED_BLOCK_BYTES);
  const int64_t most_tiles = std::max<int64_t>(budget / (4 * words + GATHERED_ROW_PADDING) / tile, 1);
  const int64_t cost = (pixels + 8) * panels * width * (words + 16) / 16;
  const int64_t blocks = ceil_div(pixels, most_tiles * tile);
  const int64_t parts = std::min(ceil_div(kTasksPerGroup * cpu_groups(device, cost), blocks), panels);
  const GatheredParams params{.x = x.element_offset(),
                              .weights = packed.offset / 4,
                              .y = y.element_offset(),
                              .down = axis(0),
                              .across = axis(1),
                              .images = x.shape[0],
                              .channels = x.shape[3],
                              .columns = columns,
                              .words = words,
                              .zero = zero,
                              .rows = round_up(ceil_div(pixels, blocks), tile),
                              .panels = ceil_div(panels, parts),
                              .advance = x.size() / pixels,
                              .lead = (window[0].taps - 1 + window[0].origin) * x.strides[1]};
  const KernelConfig config = config_for_layer(target, y.dtype);
  const LayerProgram program{{.kernel = "convolution_gathered",
                              .texts = {&source::claims_params, &source::claims, &source::gathered_params,
                                        &source::panel_tile, &source::gathered},
                              .config = config,
                              .input = x.dtype,
                              .output = y.dtype,
                              .macros = {{"OF_LEVELS", !is_float(packed.dtype)},
                                         {"CONVERTS", x.dtype != packed.dtype},
                                         {"ROWS", tile},
                                         {"VECTORS", width / config.width},
                                         {"NARROW", columns % width != 0 && columns % width < config.width}}},
                             DotForm::for_weights(target, packed.dtype),
                             epilogue.variant(y)};
  Arguments arguments;
  arguments.read(x.range()).read(packed.range()).write(y.range()).add(params);
  epilogue.add_arguments(arguments, config.math);
  const int64_t tasks = ceil_div(pixels, params.rows) * ceil_div(panels, params.panels);
  const Grid grid = add_claims(arguments, tasks, claimants(device, tasks, cost));
  target.launch(program, grid, arguments);
}

}  // namespace paddle_opencl::compute
