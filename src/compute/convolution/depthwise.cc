#include "compute/convolution/depthwise.h"

#include "compute/convolution/depthwise_filter_grad.cl.h"
#include "compute/convolution/phases.h"
#include "compute/copy/copy.h"
#include "compute/reduce/sum_to.h"
#include "compute/window/slide.h"
#include "compute/window/slide_strips.h"

namespace paddle_opencl::compute::depthwise {
namespace {

// Each work-item of the filter's gradient leaves partial sums. These many fill the largest GPUs twice.
constexpr int64_t kMostGradientItems = 1 << 19;
constexpr int64_t kFewestStripsPerItem = 4;
constexpr int64_t kTeam = 32;  // as in depthwise_filter_grad.cl

// Fewer work-items, which share the strips evenly. The axes that are densest in memory keep theirs first.
Strips::Counts thinned(Strips::Counts counts, Strips::Neighbours neighbours, int64_t items) {
  int64_t left = items / (counts.block * counts.blocks);
  const bool bands_first = neighbours == Strips::Neighbours::kBands;
  for (int64_t* count :
       {bands_first ? &counts.bands : &counts.columns, bands_first ? &counts.columns : &counts.bands, &counts.images}) {
    *count = ceil_div(*count, ceil_div(*count, std::max<int64_t>(left, 1)));
    left /= *count;
  }
  return counts;
}

// [taps down, taps across, images, channels, bands, columns], laid out so that neighbours write neighbouring sums.
Temporary partial_sums(const Target& target, const Strips::Variant& variant, int64_t channels,
                       const Strips::Counts& workers) {
  const Dims shape{variant.axes[0].taps, variant.axes[1].taps, workers.images, channels,
                   workers.bands,        workers.columns};
  constexpr auto kAxisOfNeighbours = std::to_array({5, 3, 4});
  const int densest = kAxisOfNeighbours.at(static_cast<size_t>(variant.neighbours));
  const Temporary sums =
      target.temporary(variant.output, View{.shape = shape, .strides = shape}.moved(densest, 5).shape);
  return {sums.moved(5, densest), sums.owner};
}

void filter_grad_in_strips(const Target& target, const Window& window, const View& x, const View& dy,
                           const View& dfilter) {
  Strips strips = plan_strips(target.capabilities(), window, {1, 1}, x, std::nullopt, dy);
  Strips::Variant& variant = strips.variant;
  variant.kernel = "depthwise_filter_grad";
  variant.text = &source::depthwise_filter_grad;
  variant.output = variant.dialect.math;

  const int64_t pieces = ceil_div(variant.axes[0].taps, variant.chunk) * variant.axes[1].taps;
  const Strips::Counts& all = strips.layout.counts;
  const Strips::Counts workers =
      thinned(all, variant.neighbours, std::min(all.items() / kFewestStripsPerItem, kMostGradientItems / pieces));

  const Temporary sums = partial_sums(target, variant, x.shape[1], workers);
  strips.layout.filter = strip_image(sums.at(0, 0).at(0, 0));
  const int64_t items = round_up(workers.items(), kTeam) * pieces;
  variant.dialect.index32 &= dialect_for(target.capabilities(), sums.dtype, std::max(items, sums.size())).index32;
  Arguments arguments;
  arguments.add(x.buffer).add(dy.buffer).add(sums.buffer).add(strips.layout).add(workers).add(sums.strides[1]);
  strips.launch(target, items, arguments);
  sum_to(target, sums.permuted({2, 4, 5, 3, 0, 1}), strips.as_seen(dfilter).at(1, 0));
}

}  // namespace

bool applies(const Capabilities& device, const Convolution& form, const View& filter) {
  return filter.shape[0] == form.groups && filter.shape[1] == 1 &&
         (device.cpu_shaped() ? can_slide(form.window) : form.window.size() == 2);
}

void convolve(const Target& target, const Window& window, const View& x, const View& filter, const View& y) {
  slide_filter(target, window, x, filter.at(1, 0), y);
}

void convolve_transposed(const Target& target, const Window& window, const View& y, const View& filter, const View& x) {
  if (target.capabilities().cpu_shaped()) {
    each_phase(window, filter.at(1, 0), x, [&](const Window& backwards, const View& taps, const View& phase) {
      taps.empty() ? zero(target, phase) : slide_filter(target, backwards, y, taps, phase);
    });
    return;
  }
  // The flipped filter slides one step at a time over y, whose elements lie a stride apart.
  Window flipped;
  for (const auto& [taps, stride, dilation, origin] : window) {
    flipped.push_back({.taps = taps, .dilation = dilation, .origin = -origin - (taps - 1) * dilation});
  }
  slide_strips(target, flipped, y, filter.at(1, 0).flipped(1).flipped(2), x, {}, {window[0].stride, window[1].stride});
}

void convolve_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                          const View& dfilter) {
  if (target.capabilities().cpu_shaped()) {
    slide_filter_grad(target, window, x, dy, dfilter.at(1, 0));
  } else {
    filter_grad_in_strips(target, window, x, dy, dfilter);
  }
}

}  // namespace paddle_opencl::compute::depthwise
