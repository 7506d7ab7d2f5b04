// Pooling over regions of interest.

#include "compute/copy/copy.h"
#include "compute/detection/roi_align.h"
#include "compute/detection/roi_pool.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/vision/box_counts.h"

namespace paddle_opencl::plugin {
namespace {

void roi_align(const Context& ctx, In x, In boxes, Maybe counts, int height, int width, float scale, int sampling_ratio,
               bool aligned, Out out) {
  const View to = ctx.output(out, x.dtype(), {boxes.dims()[0], x.dims()[1], height, width});
  if (to.empty() || x.numel() == 0) return compute::zero(ctx, to);
  const Temporary images = images_of(ctx, x.dims()[0], boxes, counts, math_type(to.dtype));
  compute::roi_align(ctx, {ctx.view(boxes), images, scale, sampling_ratio, aligned}, ctx.view(x), to);
}

void roi_align_grad(const Context& ctx, In x, In boxes, Maybe counts, In dout, int /*height*/, int /*width*/,
                    float scale, int sampling_ratio, bool aligned, Out dx) {
  const View from = ctx.view(dout), to = ctx.zeros(dx, dout.dtype(), x);
  if (from.empty() || to.empty()) return;
  const Temporary images = images_of(ctx, to.shape[0], boxes, counts, math_type(to.dtype));
  compute::roi_align_grad(ctx, {ctx.view(boxes), images, scale, sampling_ratio, aligned}, from, to);
}

void roi_pool(const Context& ctx, In x, In boxes, Maybe counts, int height, int width, float scale, Out out,
              Out positions) {
  const View from = ctx.view(x), to = ctx.output(out, x.dtype(), {boxes.dims()[0], from.shape[1], height, width});
  const View found = ctx.output(positions, DataType::INT64, to.shape);
  if (to.empty()) return;
  const Temporary images = images_of(ctx, from.shape[0], boxes, counts, DType::kInt64);
  compute::roi_pool(ctx, {corners_of(ctx, boxes), images, scale}, from, to, found);
}

void roi_pool_grad(const Context& ctx, In x, In boxes, Maybe counts, In positions, In dout, int /*height*/,
                   int /*width*/, float /*scale*/, Out dx) {
  const View to = ctx.zeros(dx, dout.dtype(), x), from = ctx.view(dout);
  if (from.empty() || to.empty()) return;
  compute::roi_pool_grad(ctx, images_of(ctx, to.shape[0], boxes, counts, DType::kInt64), ctx.view(positions), from, to);
}

void psroi_pool(const Context& ctx, In x, In boxes, Maybe counts, int height, int width, int channels, float scale,
                Out out) {
  const View from = ctx.view(x), to = ctx.output(out, x.dtype(), {boxes.dims()[0], channels, height, width});
  if (to.empty()) return;
  const Temporary images = images_of(ctx, from.shape[0], boxes, counts, DType::kInt64);
  compute::psroi_pool(ctx, {corners_of(ctx, boxes), images, scale}, from, to);
}

void psroi_pool_grad(const Context& ctx, In x, In boxes, Maybe counts, In dout, int /*height*/, int /*width*/,
                     int /*channels*/, float scale, Out dx) {
  const View to = ctx.zeros(dx, dout.dtype(), x), from = ctx.view(dout);
  if (from.empty() || to.empty()) return;
  const Temporary images = images_of(ctx, to.shape[0], boxes, counts, DType::kInt64);
  compute::psroi_pool_grad(ctx, {corners_of(ctx, boxes), images, scale}, from, to);
}

const KernelGroup kRoiKernels([](Registry& registry) {
  registry.add<"roi_align", roi_align>(kFloats);
  registry.add<"roi_align_grad", roi_align_grad>(kFloats);
  registry.add<"roi_pool", roi_pool>(kFloats | kIndices);
  registry.add<"roi_pool_grad", roi_pool_grad>(kFloats | kIndices);
  registry.add<"psroi_pool", psroi_pool>(kFloats);
  registry.add<"psroi_pool_grad", psroi_pool_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
