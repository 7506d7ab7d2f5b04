// Non-maximum suppression.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/detection/detections.h"
#include "plugin/core/kernel_group.h"
#include "plugin/fallback/fallback.h"
#include "plugin/kernels/vision/box_counts.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Detections;

// The boxes come best first.
void nms(const Context& ctx, In boxes, float threshold, Out out) {
  const Temporary kept = compute::unsuppressed(ctx, corners_of(ctx, boxes), threshold);
  compute::copy(ctx, kept, ctx.output(out, DataType::INT64, kept.shape));
}

// The first box of each image, and then the end.
std::vector<int64_t> image_bounds(const Context& ctx, In boxes, Maybe counts) {
  require(counts.is_initialized() || !boxes.lod().empty(), "rois_num is missing");
  if (!counts) return {boxes.lod().back().begin(), boxes.lod().back().end()};
  std::vector<int64_t> bounds{0};
  for (const Scalar& count : read_scalars(ctx, *counts)) bounds.push_back(bounds.back() + count.to<int64_t>());
  return bounds;
}

void report(const Context& ctx, const Detections& found, const Detections::Kept& kept, DataType dtype, Out out,
            Out index) {
  found.write(kept, ctx.output(out, dtype, {kept.rows.size(), 6}));
  if (index != nullptr) compute::cast(ctx, kept.rows, ctx.output(index, DataType::INT32, {kept.rows.size(), 1}).flat());
}

void multiclass_nms3(const Context& ctx, In boxes, In scores, Maybe box_counts, float least, int most_before,
                     int most_after, float threshold, bool normalized, float eta, int background, Out out, Out index,
                     Out counts) {
  if (shape_of(boxes).back() > 4) {  // polygons
    return fall_back<In, In, Maybe, float, int, int, float, bool, float, int, Out, Out, Out>(
        ctx, "multiclass_nms3", boxes.dtype(), boxes, scores, box_counts, least, most_before, most_after, threshold,
        normalized, eta, background, out, index, counts);
  }
  const Detections::Limits limits{.least_score = least, .background = background, .most = most_before};
  const bool shared = scores.dims().size() != 2;
  const Detections found = shared ? Detections::of_shared_boxes(ctx, ctx.view(boxes), ctx.view(scores), limits)
                                  : Detections::of_own_boxes(ctx, ctx.view(boxes), ctx.view(scores),
                                                             image_bounds(ctx, boxes, box_counts), limits);
  compute::suppress(ctx, found.candidates(!normalized), threshold, eta);
  const auto order = shared ? Detections::Order::kByClassAndScore : Detections::Order::kByClassAndRow;
  report(ctx, found, found.keep(most_after, order, counts_for(ctx, counts, found.images())), boxes.dtype(), out, index);
}

void matrix_nms(const Context& ctx, In boxes, In scores, float least, int most_before, int most_after,
                float least_after, bool gaussian, float sigma, int background, bool normalized, Out out, Out index,
                Out counts) {
  const Detections found = Detections::of_shared_boxes(
      ctx, ctx.view(boxes), ctx.view(scores), {.least_score = least, .background = background, .most = most_before});
  compute::decay_scores(ctx, found.candidates(!normalized), gaussian ? std::optional<double>(sigma) : std::nullopt,
                        least_after);
  report(ctx, found, found.keep(most_after, Detections::Order::kByScore, counts_for(ctx, counts, found.images())),
         boxes.dtype(), out, index);
}

const KernelGroup kNmsKernels([](Registry& registry) {
  registry.add<"nms", nms>(kFloats);
  registry.add<"multiclass_nms3", multiclass_nms3>(kFloats);
  registry.add<"matrix_nms", matrix_nms>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
