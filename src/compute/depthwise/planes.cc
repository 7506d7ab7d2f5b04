#include "compute/depthwise/planes.h"

#include "compute/core/program.h"
#include "compute/depthwise/planes.cl.h"
#include "compute/depthwise/planes_params.cl.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute::planes {
namespace {

constexpr int64_t kLongestSide = 16;
constexpr int64_t kMostTaps = 7;  // along an axis
constexpr int64_t kLargestGroup = 256;
constexpr int64_t kBanks = 32;
constexpr int64_t kGroupsPerCore = 8;
static_assert(kMostTaps * (kLargestGroup + 1) <= STAGED_PIXELS);

KernelConfig config_of(const Capabilities& device, const View& x, const View& filter, const View& y) {
  KernelConfig config = config_for(device, DType::kFloat32, std::max({x.size(), largest_index(filter), y.size()}));
  config.group = std::min<int>(config.group, kLargestGroup);
  return config;
}

// Each plane starts in the bank after the last one that the work-items of the plane before it read, `reach` in all.
Planes planes_of(const View& image, int64_t reach) {
  const int64_t pixels = image.shape[2] * image.shape[3];
  return {.offset = image.element_offset(),
          .height = image.shape[2],
          .width = image.shape[3],
          .pitch = pixels + ((reach - pixels) & (kBanks - 1))};
}

// For a kernel that has `items` work-items for each plane, of which `lines` rows' worth read different pixels.
PlaneParams params_of(const KernelConfig& config, const Window& window, const View& x, const View& y, int64_t items,
                      int64_t lines) {
  PlaneParams params{.x = planes_of(x, lines * x.shape[3]),
                     .y = planes_of(y, lines * y.shape[3]),
                     .origin_y = window[0].origin,
                     .origin_x = window[1].origin,
                     .images = x.shape[0],
                     .channels = x.shape[1]};
  params.share = std::min({config.group / items, STAGED_PIXELS / std::max(params.x.pitch, params.y.pitch),
                           STAGED_TAPS / (window[0].taps * window[1].taps)});
  return params;
}

Program program_of(const KernelConfig& config, const Window& window, DType input, DType output, bool gradient) {
  return {.kernel = gradient ? "depthwise_planes_filter_grad" : "depthwise_planes",
          .texts = {&source::planes_params, &source::planes},
          .config = config,
          .input = input,
          .output = output,
          .macros = {{"GRADIENT", gradient}, {"TAPS_Y", window[0].taps}, {"TAPS_X", window[1].taps}}};
}

}  // namespace

bool applies(const Capabilities& device, const Window& window, const View& x, const View& filter, const View& y) {
  const auto is_small = [](const View& image) {
    return image.dense() && std::max(image.shape[2], image.shape[3]) <= kLongestSide && image.shape[3] > 1;
  };
  const auto is_plain = [](const WindowAxis& each) {
    return each.taps <= kMostTaps && each.stride == 1 && each.dilation == 1 && std::abs(each.origin) <= kLongestSide;
  };
  return !device.cpu_style() && math_type(x.dtype) == DType::kFloat32 && filter.shape[1] == 1 && is_small(x) &&
         is_small(y) && std::ranges::all_of(window, is_plain) &&
         device.local_memory > 2 * STAGED_PIXELS * size_of(DType::kFloat32) &&
         config_of(device, x, filter, y).group >= kMostTaps * kLongestSide;
}

void convolve(const Target& target, const Window& window, const View& x, const View& filter, const View& y) {
  const KernelConfig config = config_of(target.capabilities(), x, filter, y);
  const int64_t bands = ceil_div(y.shape[2], PLANE_ROWS);
  PlaneParams params = params_of(config, window, x, y, bands * y.shape[3], bands);
  params.filter_offset = filter.element_offset();
  params.filter_channel = filter.strides[0];
  params.filter_row = filter.strides[2];
  params.filter_column = filter.strides[3];
  target.launch(program_of(config, window, x.dtype, y.dtype, false),
                {.groups = ceil_div(params.images * params.channels, params.share), .group_size = config.group},
                Arguments().read(x.range()).read(filter.range()).write(y.range()).add(params));
}

void convolve_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                          const View& dfilter) {
  KernelConfig config = config_of(target.capabilities(), x, dfilter, dy);
  PlaneParams params = params_of(config, window, x, dy, window[1].taps * dy.shape[3], 1);
  const int64_t blocks = ceil_div(params.channels, params.share);
  params.slices = std::min(params.images, ceil_div(kGroupsPerCore * target.capabilities().compute_units, blocks));
  Dims shape = dfilter.shape;
  shape.insert(0, params.slices);
  const Temporary partial = target.temporary(DType::kFloat32, shape);
  params.filter_offset = partial.element_offset();
  config.index32 &= config_of(target.capabilities(), x, partial, dy).index32;
  target.launch(program_of(config, window, x.dtype, partial.dtype, true),
                {.groups = blocks * params.slices, .group_size = config.group},
                Arguments().read(x.range()).read(dy.range()).write(partial.range()).add(params));
  sum_to(target, partial, dfilter);
}

}  // namespace paddle_opencl::compute::planes
