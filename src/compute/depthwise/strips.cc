#include "compute/depthwise/strips.h"

#include <numeric>

#include "compute/depthwise/strips.cl.h"
#include "compute/window/columns.cl.h"

namespace paddle_opencl::compute {
namespace {

using Neighbours = Strips::Neighbours;

// Neighbours cover this many channels, a cache line of them, before they move on to the next column. A group then
// holds a patch of pixels, and finds their shared inputs and taps in its nearest cache.
constexpr int64_t kChannelsPerBlock = 32;

// Of an output's taps, every so many meet an input.
int64_t tap_step(const Strips::Axis& axis) { return axis.spread / std::gcd(axis.spread, axis.dilation); }

bool has_aligned_vectors(const View& image, int64_t width) {
  const auto aligned = [&](int axis) { return image.shape[axis] == 1 || image.strides[axis] % width == 0; };
  return image.strides[1] == 1 && image.shape[1] % width == 0 && image.element_offset() % width == 0 && aligned(0) &&
         aligned(2) && aligned(3);
}

// Covers the kernels' positions, their offsets in bytes and their work-items.
int64_t largest_index(const Window& window, Spread spread, const View& x, const View& filter, const View& y) {
  int64_t reach =
      std::max({largest_index(x), largest_index(filter), largest_index(y)}) * size_of(math_type(x.dtype)) / 4;
  int64_t items = y.shape[0] * y.shape[1];
  for (const int i : {0, 1}) {
    const auto& [taps, stride, dilation, origin] = window[i];
    reach = std::max(reach, std::abs(origin) + y.shape[2 + i] * stride + taps * dilation);
    items *= y.shape[2 + i] + spread.at(i);
  }
  return std::max(reach, items);
}

// A work-item holds its outputs, a chunk of taps and the inputs between them. The limits leave room for addresses in
// the 128 registers of Intel's GPUs.
void fit_registers(Strips::Variant& variant) {
  const Strips::Axis& down = variant.axes[0];
  const bool wide = variant.vectors || variant.config.math == DType::kFloat64;
  const int64_t most_values = (wide ? 21 : 37) * (variant.config.index32 ? 3 : 2) / 3;
  const int64_t gap = down.dilation * tap_step(down) / down.spread;
  const auto fits = [&](int64_t rows, int64_t chunk) {
    return rows + chunk + variant.columns * ((rows - 1) * down.stride + (chunk - 1) * gap + 1) <= most_values;
  };
  variant.rows = wide || variant.columns > 1 || variant.neighbours == Neighbours::kBands ? 4 : 8;
  while (!fits(variant.rows, 1)) variant.rows /= 2;
  const int64_t taps = ceil_div(down.taps, tap_step(down));
  int64_t longest = 1;
  while (longest < taps && fits(variant.rows, longest + 1)) ++longest;
  variant.chunk = ceil_div(taps, ceil_div(taps, longest));
}

StripCounts count_strips(const Strips::Variant& variant, const View& y) {
  const int64_t lanes = variant.vectors ? variant.config.width : 1;
  const int64_t values = y.shape[1] / lanes;
  const int64_t blocks = variant.neighbours == Neighbours::kChannels ? ceil_div(y.shape[1], kChannelsPerBlock) : values;
  const int64_t spread = variant.axes[0].spread;
  return {.block = ceil_div(values, blocks),
          .columns = y.shape[3],
          .bands = ceil_div(y.shape[2], spread * variant.rows) * spread,
          .blocks = blocks,
          .images = y.shape[0]};
}

}  // namespace

Source Strips::Variant::source() const {
  std::string all = prelude(config, input, output) + accessors(config, "_tap", taps);
  if (epilogue) all += epilogue->source(config);
  all += fmt::format(
      "#define ALONG_CHANNELS {:d}\n#define ALONG_BANDS {:d}\n#define VECTORS {:d}\n#define MAXIMUM {:d}\n#define NAME "
      "{}\n",
      neighbours == Neighbours::kChannels, neighbours == Neighbours::kBands, vectors, maximum, kernel);
  all += fmt::format("#define OF_LEVELS {:d}\n", input == DType::kInt8 && !maximum);
  all += fmt::format("#define MEMBERS {}\n#define COLUMNS {}\n#define ROWS {}\n#define CHUNK {}\ntypedef {} Offset;\n",
                     members, columns, rows, chunk, config.index32 ? "uint" : "ulong");
  for (const int i : {0, 1}) {
    const Axis& axis = axes.at(i);
    all += fmt::format(
        "#define TAPS_{0} {1}\n#define STRIDE_{0} {2}\n#define DILATION_{0} {3}\n#define SPREAD_{0} {4}\n"
        "#define TAP_STEP_{0} {5}\n",
        "YX"[i], axis.taps, axis.stride, axis.dilation, axis.spread, tap_step(axis));
  }
  return {.kernel_name = std::string(kernel),
          .text = all.append(source::columns).append(source::strips_params).append(source::strips).append(*text)};
}

void Strips::launch(const Target& target, int64_t items, const Arguments& arguments) const {
  const int64_t group = variant.config.group;
  target.launch(variant, {.groups = ceil_div(items, group), .group_size = group}, arguments);
}

bool has_channels_last(const View& image) { return image.shape[1] > 1 && image.strides[1] < image.strides[3]; }

StripImage strip_image(const View& image) {
  return {.lowest = image.element_offset() + image.lowest(),
          .first = -image.lowest(),
          .batch = image.strides[0],
          .channel = image.strides[1],
          .row = image.strides[2],
          .column = image.strides[3],
          .height = image.shape[2],
          .width = image.shape[3]};
}

Strips plan_strips(const Capabilities& device, const Window& window, Spread spread, const View& x, const Output& filter,
                   const View& y, int64_t columns) {
  const KernelConfig config =
      config_for(device, sum_type(x.dtype), largest_index(window, spread, x, filter.value_or(x), y));
  Strips strips{.variant = {.config = config, .input = x.dtype, .output = y.dtype, .taps = filter.value_or(x).dtype}};
  Strips::Variant& variant = strips.variant;
  if (has_channels_last(x)) {
    variant.neighbours = Neighbours::kChannels;
    strips.transposed = window[1].taps > window[0].taps;
    const auto aligned = [&](const View& image) { return has_aligned_vectors(image, config.width); };
    variant.vectors = size_of(x.dtype) <= 4 && aligned(x) && aligned(y) && aligned(filter.value_or(x));
  } else if (window[0].taps == 1 && x.strides[3] == 1 && y.strides[3] == 1) {
    variant.neighbours = Neighbours::kBands;
    strips.transposed = true;
  } else {
    variant.columns = columns;
  }
  const int down = strips.transposed ? 1 : 0;
  for (const int i : {0, 1}) {
    variant.axes.at(i ^ down) = {
        .taps = window[i].taps, .stride = window[i].stride, .dilation = window[i].dilation, .spread = spread.at(i)};
  }
  fit_registers(variant);
  strips.params = {.x = strip_image(strips.as_seen(x)),
                   .y = strip_image(strips.as_seen(y)),
                   .filter = strip_image(strips.as_seen(filter.value_or(x))),
                   .origin_y = window[down].origin,
                   .origin_x = window[1 - down].origin,
                   .channels = x.shape[1],
                   .counts = count_strips(variant, strips.as_seen(y))};
  return strips;
}

}  // namespace paddle_opencl::compute
