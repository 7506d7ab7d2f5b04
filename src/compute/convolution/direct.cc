#include "compute/convolution/direct.h"

#include "compute/convolution/narrow.h"
#include "compute/convolution/padding.h"
#include "compute/convolution/strided_gradient.h"
#include "compute/copy/copy.h"
#include "compute/gemm/multiply.h"
#include "compute/reduce/sum_to.h"
#include "compute/units/units.h"
#include "compute/window/patches.h"
#include "compute/window/phases.h"

// Every operand is viewed as [batch, group, out, in, positions..., taps...], with size 1 on the axes that it lacks.

namespace paddle_opencl::compute::direct {
namespace {

View inputs(const View& patches, int64_t groups) { return patches.split(1, groups).unsqueezed(2); }

View outputs(const View& y, int64_t groups) {
  View view = y.split(1, groups).unsqueezed(3);
  for (int i = 2; i < y.rank(); ++i) view = view.unsqueezed(view.rank());
  return view;
}

// Of a filter [group, out, in, taps...].
View weights(const View& grouped) {
  View view = grouped.unsqueezed(0);
  for (int i = 3; i < grouped.rank(); ++i) view = view.unsqueezed(4);
  return view;
}

// c = other * the patches of x that make y.
void multiply_patches(const Target& target, const View& other, const View& x, const View& y, const Window& window,
                      int64_t groups, const View& c) {
  if (target.capabilities().cpu_style()) {
    const Temporary boxes = patches(target, x, y, window);
    const View grouped = inputs(boxes, groups);
    if (narrow::applies(target.capabilities(), grouped, other, c)) {
      narrow::correlate(target, grouped, other, c);
    } else {
      contract(target, other, grouped, c);
    }
    return;
  }
  MaskedPatches masked(x, y, window);
  masked.reshape([&](const View& view) { return inputs(view, groups); });
  gemm::multiply(target, other, masked.view, c, {.padding = masked.padded() ? &masked.padding : nullptr});
}

// A GPU reads a channels-last image along its channels, and a filter [group, out, in, taps...] should lie that way too.
Temporary laid_out_like(const Target& target, const View& image, const View& grouped) {
  const bool has_taps = grouped.size() > grouped.shape[0] * grouped.shape[1] * grouped.shape[2];
  if (target.capabilities().cpu_style() || !has_taps || grouped.shape[2] == 1 || image.strides[1] != 1 ||
      grouped.strides[2] == 1) {
    return {grouped, nullptr};
  }
  const Temporary moved = cloned(target, grouped.moved(2, grouped.rank() - 1));
  return {moved.moved(grouped.rank() - 1, 2), moved.owner};
}

// With so few outputs, a CPU would spend its time on fetching patches.
bool has_few_outputs(const Target& target, const Window& window, const View& grouped, const View& y) {
  constexpr int64_t kLeastPixels = 1024;
  const int64_t taps = grouped.size() / (grouped.shape[0] * grouped.shape[1] * grouped.shape[2]);
  return target.capabilities().cpu_style() && grouped.shape[1] <= gemm::kMostFewRows && taps > 1 &&
         grouped.shape[1] * taps <= grouped.shape[2] && y.size() / y.shape[1] >= kLeastPixels &&
         std::ranges::all_of(window,
                             [](const WindowAxis& each) { return each.stride == 1 && std::abs(each.dilation) == 1; });
}

// Multiplies each pixel by all taps, and then adds up the shifted products.
void correlate_by_taps(const Target& target, const Window& window, const View& x, const View& grouped, const View& y) {
  const int rank = window.size();
  const int64_t groups = grouped.shape[0];
  Window reach;
  View reached = y;
  Dims shape{y.shape[0], groups, grouped.shape[1], 1};
  for (int i = 0; i < rank; ++i) {
    const auto& [taps, stride, dilation, origin] = window[i];
    reach.push_back({.origin = std::min(origin, origin + (taps - 1) * dilation)});
    shape.insert(4 + i, taps);
    shape.push_back(reached.shape[2 + i] += taps - 1);
  }
  const Temporary by_tap = target.temporary(math_type(y.dtype), shape);
  View products = by_tap;
  for (int i = 0; i < rank; ++i) products = products.moved(4, products.rank() - 1);
  contract(target, weights(grouped), inputs(patches(target, x, reached, reach), groups), products);
  for (int i = 0; i < rank; ++i) {
    products = products.sliced(4 + i, window[i].origin - reach[i].origin, y.shape[2 + i]);
    products.strides[4 + rank + i] += window[i].dilation * products.strides[4 + i];
  }
  sum_to(target, products, outputs(y, groups));
}

void correlate(const Target& target, const Window& window, const View& x, const View& grouped, const View& y) {
  const int64_t groups = grouped.shape[0];
  if (has_few_outputs(target, window, grouped, y)) {
    correlate_by_taps(target, window, x, grouped, y);
  } else {
    multiply_patches(target, weights(grouped), x, y, window, groups, outputs(y, groups));
  }
}

}  // namespace

Temporary laid_out_for_units(const Target& target, const Convolution& form, const View& image, const View& filter) {
  constexpr int64_t kVector = 8;
  const bool has_taps = filter.size() > filter.shape[0] * filter.shape[1];
  if (!has_taps || image.strides[1] == 1 || image.shape[1] / form.groups % kVector != 0 ||
      usable_matrix_units(target, image.dtype) == MatrixUnits::kNone) {
    return {image, nullptr};
  }
  const Temporary moved = cloned(target, image.moved(1, image.rank() - 1));
  return {moved.moved(image.rank() - 1, 1), moved.owner};
}

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y) {
  const Temporary image = laid_out_for_units(target, form, x, filter);
  correlate(target, form.window, image, laid_out_like(target, image, filter.split(0, form.groups)), y);
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  const Temporary image = laid_out_for_units(target, form, y, filter);
  const Temporary transposed = laid_out_like(target, image, filter.split(0, form.groups).swapped(1, 2));
  const bool strided = std::ranges::any_of(form.window, [](const WindowAxis& each) { return each.stride > 1; });
  if (strided && !target.capabilities().cpu_style()) {
    strided_gradient(target, form.window, image, transposed, x);
    return;
  }
  each_phase(form.window, transposed, x, [&](const Window& window, const View& taps, const View& phase) {
    if (taps.empty()) {
      zero(target, phase);
    } else if (strided && phase.strides[1] != 1 &&
               taps.at(0, 0).at(0, 0).size() > target.capabilities().tuning.gemm_depth) {
      // A product returns to its sums for each block of terms, and stores scattered ones one by one.
      const Temporary dense = target.temporary(phase.dtype, phase.shape);
      correlate(target, window, image, taps, dense);
      copy(target, dense, phase);
    } else {
      correlate(target, window, image, taps, phase);
    }
  });
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  multiply_patches(target, outputs(laid_out_for_units(target, form, dy, dfilter), form.groups),
                   laid_out_for_units(target, form, x, dfilter), dy, form.window, form.groups,
                   weights(dfilter.split(0, form.groups)));
}

}  // namespace paddle_opencl::compute::direct
