#include "plugin/kernels/vision/box_counts.h"

#include "compute/map/map.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"
#include "plugin/core/scalars.h"

namespace paddle_opencl::plugin {

Temporary images_of(const Context& ctx, int64_t count, In boxes, Maybe counts, DType dtype) {
  const Temporary images = ctx.temporary(DType::kInt64, {boxes.dims()[0]});
  const Temporary ends = ctx.temporary(DType::kInt64, {count});
  if (counts) {
    require(counts->numel() == count, "boxes_num has {} numbers for {} images", counts->numel(), count);
    compute::running_sum(ctx, {}, ctx.view(*counts).flat().around(0), ends.around(0));
  } else {
    require(!boxes.lod().empty() && std::ssize(boxes.lod().back()) == count + 1, "boxes_num is missing");
    fill_with(ctx, ends, std::vector<Scalar>(boxes.lod().back().begin() + 1, boxes.lod().back().end()));
  }
  compute::map(ctx, "i => i", {Operand::index_along(images.shape, 0)}, {images});
  compute::search_sorted(ctx, ends, images, true, images);
  // The counts must add up to the number of boxes: no fewer, or a box has no image, and no more.
  Temporary numbers = ctx.temporary(dtype, images.shape);
  compute::map(ctx,
               "image, images, counted, boxes, faults => found = check_index(faults, image, images, C(-1));"
               "where(found & check_index(faults, counted - 1, boxes, C(-1)), image, C(-1))",
               {images, count, ends.sliced(0, ends.size() - 1, 1), images.size(), Operand::faults()}, {numbers},
               DType::kInt64);
  return numbers;
}

}  // namespace paddle_opencl::plugin
