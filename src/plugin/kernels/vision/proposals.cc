// The proposals of two-stage detectors.

#include "compute/detection/proposals.h"

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/vision/box_counts.h"

namespace paddle_opencl::plugin {
namespace {

void generate_proposals(const Context& ctx, In scores, In deltas, In image_sizes, In anchors, In variances,
                        int most_before, int most_after, float threshold, float min_size, float eta, bool pixel_offset,
                        Out out, Out out_scores, Out counts) {
  const compute::Proposals found = compute::generate_proposals(ctx,
                                                               {.scores = ctx.view(scores),
                                                                .deltas = ctx.view(deltas),
                                                                .anchors = ctx.view(anchors),
                                                                .variances = ctx.view(variances),
                                                                .image_sizes = ctx.view(image_sizes)},
                                                               {.most_before = most_before,
                                                                .most_after = most_after,
                                                                .threshold = threshold,
                                                                .eta = eta,
                                                                .min_size = min_size,
                                                                .pixel_offset = pixel_offset},
                                                               counts_for(ctx, counts, scores.dims()[0]));
  compute::cast(ctx, found.corners.swapped(0, 1), ctx.output(out, scores.dtype(), {found.scores.size(), 4}));
  compute::cast(ctx, found.scores, ctx.output(out_scores, scores.dtype(), {found.scores.size(), 1}).flat());
}

// `restore` undoes the order that this makes.
void distribute_fpn_proposals(const Context& ctx, In boxes, Maybe box_counts, int lowest, int highest,
                              int reference_level, int reference_size, bool pixel_offset, Outs outs, Outs counts,
                              Out restore) {
  require(box_counts.is_initialized() || !boxes.lod().empty(), "rois_num is missing");
  const View all = ctx.view(boxes);
  const int64_t images = box_counts ? box_counts->numel() : std::ssize(boxes.lod().back()) - 1;
  const compute::Pyramid pyramid{.levels = highest - lowest + 1,
                                 .reference_level = reference_level - lowest,
                                 .reference_size = reference_size,
                                 .pixel_offset = pixel_offset};
  const compute::Groups groups =
      compute::group_by_level(ctx, pyramid, all, images_of(ctx, images, boxes, box_counts, DType::kInt64), images);
  compute::cast(ctx, compute::ranks_and_places(ctx, groups).at(0, 1),
                ctx.output(restore, DataType::INT32, {all.shape[0], 1}).flat());
  const std::vector<size_t> starts = ctx.download<size_t>(groups.starts);
  for (int64_t level = 0; level < pyramid.levels; ++level) {
    std::vector<size_t> ends(starts.begin() + level * images, starts.begin() + (level + 1) * images + 1);
    const size_t first = ends[0];
    for (size_t& end : ends) end -= first;
    const View members = groups.order.sliced(0, static_cast<int64_t>(first), static_cast<int64_t>(ends.back()));
    compute::gather(ctx, compute::select_along(ctx, all, 0, members.unsqueezed(1)),
                    ctx.output(outs.at(level), boxes.dtype(), {members.size(), 4}));
    if (!box_counts) outs[level]->set_lod({ends});
    if (counts.empty() || counts.at(level) == nullptr) continue;
    compute::map(ctx, "start, end => end - start",
                 {groups.starts.sliced(0, level * images, images), groups.starts.sliced(0, level * images + 1, images)},
                 {ctx.output(counts[level], DataType::INT32, {images})});
  }
}

const KernelGroup kProposalsKernels([](Registry& registry) {
  registry.add<"generate_proposals", generate_proposals>(kFloats);
  registry.add<"distribute_fpn_proposals", distribute_fpn_proposals>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
