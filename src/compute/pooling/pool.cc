#include "compute/pooling/pool.h"

#include <bit>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/depthwise/depthwise.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/pooling/blocks.h"
#include "compute/pooling/pool.cl.h"
#include "compute/pooling/pool_params.cl.h"
#include "compute/reduce/reduce.h"
#include "compute/window/columns.cl.h"
#include "compute/window/columns.h"
#include "compute/window/patches.h"

namespace paddle_opencl::compute {
namespace {

using Boxes = Pooling::Boxes;
using Combine = Pooling::Combine;

// One output costs about this many element steps, beside its box.
constexpr int64_t kCostPerOutput = 8;

PoolTensor tensor(const View& view) {
  PoolTensor result{.offset = view.element_offset(), .batch = view.strides[0], .channel = view.strides[1]};
  std::copy_backward(view.strides.begin() + 2, view.strides.end(), std::end(result.spatial));
  return result;
}

// Whether each channel becomes a single value, which the reduce engine does best.
bool whole_image(const Pooling& form, const View& x, const View& y) {
  bool covered = form.boxes == Boxes::kSliding;
  for (int i = 0; covered && i < form.window.size(); ++i) {
    covered = form.window[i].origin == 0 && form.window[i].taps == x.shape[2 + i];
  }
  return (covered || form.boxes == Boxes::kAdaptive) && y.size() == y.shape[0] * y.shape[1];
}

// Whether it takes means over boxes that tile x.
bool averages_blocks(const Pooling& form, const View& x, const View& y) {
  if (form.combine == Combine::kMax || !are_blocks(y, x)) return false;
  const auto tiles = [&](int i) {
    const WindowAxis& along = form.window[i];
    return along.origin == 0 && along.taps == along.stride && along.taps * y.shape[2 + i] == x.shape[2 + i];
  };
  return form.boxes == Boxes::kAdaptive || (form.boxes == Boxes::kSliding && tiles(0) && tiles(1));
}

// Whether it repeats each pixel. Only for a power of two is the ratio exact.
bool repeats_pixels(const Pooling& form, const View& x, const View& y) {
  const auto exact = [&](int i) {
    const int64_t times = y.shape[2 + i] / x.shape[2 + i];
    return std::has_single_bit<uint64_t>(times) && times * x.shape[2 + i] == y.shape[2 + i] &&
           form.ratios.at(i) == 1 / static_cast<float>(times);
  };
  return form.boxes == Boxes::kFloor && x.rank() == 4 && exact(0) && exact(1);
}

double box_size(const View& x, const View& y) { return static_cast<double>(x.size()) / static_cast<double>(y.size()); }

// Whether a window is worth a program. Other large ones tend to follow the image's size, as in pyramids of pools.
bool is_usual(const Window& window) {
  return depthwise::is_small(window) && std::ranges::all_of(window, [](const WindowAxis& each) {
           return each.taps <= 3 || (each.stride == 1 && each.origin == -(each.taps / 2));
         });
}

// Whether it is a wide square around each pixel, as in spatial pyramid pooling.
bool is_centred_square(const Window& window, const View& x, const View& y) {
  return window.size() == 2 && x.shape == y.shape && std::ranges::all_of(window, [&](const WindowAxis& each) {
           return each.taps == window[0].taps && each.stride == 1 && each.taps == 1 - 2 * each.origin;
         });
}

// The maximum of maxima reaches as far as both together, so small windows make up any such square.
void max_in_steps(const Target& target, int64_t reach, const View& x, const View& y) {
  constexpr int64_t kLongestStep = 2;
  const WindowAxis along{.taps = 2 * std::min(reach, kLongestStep) + 1, .origin = -std::min(reach, kLongestStep)};
  if (reach <= kLongestStep) return depthwise::max_pool(target, {along, along}, x, y);
  const Temporary near = target.temporary_like(y, y.dtype, y.shape);
  depthwise::max_pool(target, {along, along}, x, near);
  max_in_steps(target, reach - kLongestStep, near, y);
}

void launch(const Target& target, const Pooling& form, const View& x, const View& y, const Output& dy,
            const View& result) {
  PoolParams params{.x = tensor(x), .y = tensor(y), .dy = tensor(dy.value_or(y)), .result = tensor(result), .share = 1};
  std::ranges::fill(params.axis, PoolAxis{.inputs = 1, .outputs = 1, .taps = 1, .stride = 1});
  for (int i = 0; i + 2 < x.rank(); ++i) {
    const WindowAxis along = form.boxes == Boxes::kSliding ? form.window[i] : WindowAxis{};
    params.axis[5 - x.rank() + i] = {.inputs = x.shape[2 + i],
                                     .outputs = y.shape[2 + i],
                                     .taps = along.taps,
                                     .stride = along.stride,
                                     .origin = along.origin,
                                     .ratio = form.ratios[i]};
  }
  params.channels = x.shape[1];
  params.channels_last = result.strides[1] < result.strides.back() ? 1 : 0;
  const KernelConfig config =
      config_for(target.capabilities(), math_type(x.dtype), std::max(largest_index(x), largest_index(y)));
  params.tasks = result.size();
  if (config.cpu_style()) {  // a task is a whole channel of the gradient, or a row of the output
    params.tasks = dy ? x.shape[0] * x.shape[1] : y.size() / y.shape.back();
    params.share = ceil_div(params.tasks, cpu_groups(target.capabilities(), x.size() + kCostPerOutput * y.size()));
  }
  // A GPU's gradient divides by the strides for each element, which is cheap only if the compiler knows them.
  const auto stride = [&](int axis) { return dy && !config.cpu_style() ? params.axis[axis].stride : 1; };
  const bool may_pair = !config.cpu_style() && form.boxes == Boxes::kSliding && !dy;
  const Program program{.kernel = "pool",
                        .texts = {&source::maths, &source::columns, &source::pool_params, &source::pool},
                        .config = config,
                        .input = x.dtype,
                        .output = result.dtype,
                        .macros = {{"SLIDING", form.boxes == Boxes::kSliding},
                                   {"ADAPTIVE", form.boxes == Boxes::kAdaptive},
                                   {"NEAREST", form.boxes == Boxes::kFloor || form.boxes == Boxes::kRound},
                                   {"ROUND", form.boxes == Boxes::kRound},
                                   {"MAXIMUM", form.combine == Combine::kMax},
                                   {"MEAN_WITH_PADDING", form.combine == Combine::kMeanWithPadding},
                                   {"GRADIENT", dy.has_value()},
                                   {"COLUMNS", may_pair ? columns_at_a_time(form.window.back(), x) : 1},
                                   {"STRIDE_Z", stride(0)},
                                   {"STRIDE_Y", stride(1)},
                                   {"STRIDE_X", stride(2)},
                                   {"POSITIONS", form.combine == Combine::kMax && result.dtype == DType::kInt32}}};
  target.launch(
      program, {.groups = ceil_div(params.tasks, params.share * config.group), .group_size = config.group},
      Arguments().read(x.range()).read(y.range()).read(dy.value_or(y).range()).write(result.range()).add(params));
}

// The kernel above takes one element at a time. With the channels last, the next two move whole vectors of them.
bool channels_last(const View& x) { return x.strides[1] == 1 && x.shape[1] >= 8; }

void pick_pixels(const Target& target, const Pooling& form, const View& x, const View& y) {
  const int rank = x.rank() - 2;
  std::array<Temporary, 3> owners;
  FixedVector<View, 3> indices;
  for (int i = 0; i < rank; ++i) {
    Dims shape = Dims::filled(rank, 1);
    shape[i] = y.shape[2 + i];
    indices.push_back(owners.at(i) = target.temporary(DType::kInt64, shape));
    map(target, "o, ratio, shift, long last => at = o * ratio; long i = min(CONVERT(long, at + shift), last); i",
        {Operand::index_along(shape, i), form.ratios.at(i), form.boxes == Boxes::kRound ? 0.5 : 0.0,
         x.shape[2 + i] - 1},
        {indices[i]}, DType::kFloat32);
  }
  gather(target, select_block(target, x, 2, {indices.begin(), indices.end()}), y);
}

bool stays_inside(const Window& window, const View& x, const View& y) {
  for (int i = 0; i < window.size(); ++i) {
    if (window[i].origin != 0 || (y.shape[2 + i] - 1) * window[i].stride + window[i].taps > x.shape[2 + i])
      return false;
  }
  return true;
}

void mean_along(const Target& target, const View& x, AxisSet axes, const View& y) {
  reduce(target, "x, n => total = SUM(x); divided(total, n)", {x, static_cast<double>(row_length(x.shape, axes))}, axes,
         {.per_row = {y}});
}

}  // namespace

void pool(const Target& target, const Pooling& form, const View& x, const View& y) {
  if (y.empty()) return;
  const AxisSet spatial = axes_from(2, x.rank());
  if (x.empty()) {
    map(target, "value => value", {std::numeric_limits<double>::quiet_NaN()}, {y}, math_type(y.dtype));
  } else if (whole_image(form, x, y) && form.combine == Combine::kMax) {
    reduce(target, "x => top = MAX(x); top", {x}, spatial, {.per_row = {y}});
  } else if (whole_image(form, x, y)) {
    mean_along(target, x, spatial, y);
  } else if (averages_blocks(form, x, y)) {
    shrink_blocks(target, x, box_size(x, y), y);
  } else if (repeats_pixels(form, x, y) && are_blocks(x, y)) {
    repeat_blocks(target, x, 1, y);
  } else if (repeats_pixels(form, x, y) && channels_last(x)) {
    const View boxes = y.split(3, x.shape[3]).split(2, x.shape[2]);
    copy(target, x.unsqueezed(4).unsqueezed(3).broadcast_to(boxes.shape), boxes);
  } else if (channels_last(x) && (form.boxes == Boxes::kFloor || form.boxes == Boxes::kRound)) {
    pick_pixels(target, form, x, y);
  } else if (channels_last(x) && form.boxes == Boxes::kSliding && form.combine != Combine::kMax &&
             stays_inside(form.window, x, y)) {
    const Temporary boxes = patches(target, x, y, form.window);
    const AxisSet taps = axes_from(x.rank(), boxes.rank());
    View means = y;
    while (means.rank() < boxes.rank()) means = means.unsqueezed(means.rank());
    mean_along(target, boxes, taps, means);
  } else if (form.boxes == Boxes::kSliding && form.combine == Combine::kMax && is_usual(form.window)) {
    depthwise::max_pool(target, form.window, x, y);
  } else if (form.boxes == Boxes::kSliding && form.combine == Combine::kMax && is_centred_square(form.window, x, y)) {
    max_in_steps(target, std::min(-form.window[0].origin, std::max(x.shape[2], x.shape[3])), x, y);
  } else {
    launch(target, form, x, y, std::nullopt, y);
  }
}

void pool_positions(const Target& target, const Pooling& form, const View& x, const View& y, const View& positions) {
  if (!x.empty() && !y.empty()) launch(target, form, x, y, std::nullopt, positions);
}

void pool_grad(const Target& target, const Pooling& form, const View& x, const View& y, const View& dy,
               const View& dx) {
  if (dx.empty() || dy.empty()) {
    zero(target, dx);
  } else if (whole_image(form, dx, dy) && form.combine != Combine::kMax) {
    map(target, "dy, n => dy / n", {dy, static_cast<double>(row_length(dx.shape, axes_from(2, dx.rank())))}, {dx});
  } else if (averages_blocks(form, dx, dy)) {
    repeat_blocks(target, dy, box_size(dx, dy), dx);
  } else if (repeats_pixels(form, dx, dy) && are_blocks(dx, dy)) {
    shrink_blocks(target, dy, 1, dx);
  } else if (!target.capabilities().cpu_style() && form.combine == Combine::kMax) {
    // Each box finds its winner once, for all of its inputs.
    require(x.at(1, 0).at(0, 0).highest() - x.at(1, 0).at(0, 0).lowest() <= INT32_MAX,
            "an image of shape {} is too large", x.shape);
    const Temporary winners = target.temporary_like(y, DType::kInt32, y.shape);
    launch(target, form, x, y, std::nullopt, winners);
    launch(target, form, x, winners, dy, dx);
  } else if (!target.capabilities().cpu_style()) {
    launch(target, form, x, y, dy, dx);
  } else if (dx.dtype == math_type(dx.dtype)) {
    zero(target, dx);
    launch(target, form, x, y, dy, dx);
  } else {  // the CPU style adds to dx, which must not round in between
    const Temporary sums = target.temporary_like(dx, math_type(dx.dtype), dx.shape);
    zero(target, sums);
    launch(target, form, x, y, dy, sums);
    cast(target, sums, dx);
  }
}

}  // namespace paddle_opencl::compute
