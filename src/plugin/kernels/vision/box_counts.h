#pragma once

#include "compute/detection/boxes.h"
#include "compute/scan/scan.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// Which of `count` images each box belongs to, from the number of boxes of each or else from their LoD.
inline Temporary images_of(const Context& ctx, int64_t count, In boxes, Maybe counts, DType dtype) {
  if (counts) {
    require(counts->numel() == count, "boxes_num has {} numbers for {} images", counts->numel(), count);
    return compute::images_of_boxes(ctx, compute::running_sums(ctx, ctx.view(*counts)), boxes.dims()[0], dtype);
  }
  require(!boxes.lod().empty() && std::ssize(boxes.lod().back()) == count + 1, "boxes_num is missing");
  const std::vector<int64_t> ends(boxes.lod().back().begin() + 1, boxes.lod().back().end());
  return compute::images_of_boxes(ctx, ctx.upload(DType::kInt64, {count}, ends), boxes.dims()[0], dtype);
}

// An optional result with the number of boxes of each image.
inline Output counts_for(const Context& ctx, Out counts, int64_t images) {
  return counts != nullptr ? Output(ctx.output(counts, DataType::INT32, {images})) : std::nullopt;
}

inline View corners_of(const Context& ctx, In boxes) {
  require(boxes.dims().size() == 2 && boxes.dims()[1] == 4, "boxes must be [n, 4], not {}", shape_of(boxes));
  return ctx.view(boxes);
}

}  // namespace paddle_opencl::plugin
