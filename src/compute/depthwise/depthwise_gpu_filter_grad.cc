#include "compute/depthwise/depthwise_gpu.h"
#include "compute/depthwise/depthwise_gpu_filter_grad.cl.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

// Each work-item of the filter's gradient leaves partial sums. These many fill the largest GPUs twice.
constexpr int64_t kMostGradientItems = 1 << 19;
constexpr int64_t kFewestStripsPerItem = 4;

// Fewer work-items, which share the strips evenly. The axes that are densest in memory keep theirs first.
StripCounts thinned(StripCounts counts, Strips::Neighbours neighbours, int64_t items) {
  int64_t left = items / (counts.block * counts.blocks);
  const bool bands_first = neighbours == Strips::Neighbours::kBands;
  for (int64_t* count :
       {bands_first ? &counts.bands : &counts.columns, bands_first ? &counts.columns : &counts.bands, &counts.images}) {
    *count = ceil_div(*count, ceil_div(*count, std::max<int64_t>(left, 1)));
    left /= *count;
  }
  return counts;
}

// [members and taps down, taps across, images, channels, bands, columns], laid out so that neighbours write
// neighbouring sums.
Temporary partial_sums(const Target& target, const Strips::Variant& variant, int64_t channels,
                       const StripCounts& workers) {
  const Dims shape{variant.members * variant.axes[0].taps,
                   variant.axes[1].taps,
                   workers.images,
                   channels,
                   workers.bands,
                   workers.columns};
  constexpr auto kAxisOfNeighbours = std::to_array({5, 3, 4});
  const int densest = kAxisOfNeighbours.at(static_cast<size_t>(variant.neighbours));
  const Temporary sums =
      target.temporary(variant.output, View{.shape = shape, .strides = shape}.moved(densest, 5).shape);
  return {sums.moved(5, densest), sums.owner};
}

}  // namespace

void depthwise_gpu_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                               const View& dfilter) {
  Strips strips = plan_strips(target.capabilities(), window, {1, 1}, x, std::nullopt, dy);
  Strips::Variant& variant = strips.variant;
  variant.kernel = "depthwise_filter_grad";
  variant.text = &source::depthwise_gpu_filter_grad;
  variant.output = variant.config.math;
  variant.members = dfilter.shape[1];

  const int64_t pieces = ceil_div(variant.axes[0].taps, variant.chunk) * variant.members * variant.axes[1].taps;
  const StripCounts& all = strips.params.counts;
  const StripCounts workers =
      thinned(all, variant.neighbours, std::min(items_of(all) / kFewestStripsPerItem, kMostGradientItems / pieces));

  const Temporary sums = partial_sums(target, variant, x.shape[1], workers);
  strips.params.filter = strip_image(sums.at(0, 0).at(0, 0));
  const int64_t items = round_up(items_of(workers), STRIP_SUB_GROUP) * pieces;
  variant.config.index32 &= config_for(target.capabilities(), sums.dtype, std::max(items, sums.size())).index32;
  Arguments arguments;
  arguments.read(x.range()).read(dy.range()).write(sums.range()).add(strips.params).add(workers).add(sums.strides[1]);
  strips.launch(target, items, arguments);
  sum_to(target, sums.split(0, variant.members).permuted({3, 5, 6, 4, 0, 1, 2}), strips.as_seen(dfilter));
}

}  // namespace paddle_opencl::compute
