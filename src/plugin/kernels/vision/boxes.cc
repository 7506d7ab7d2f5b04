// Prior boxes, and boxes relative to them.

#include "compute/detection/boxes.h"

#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void box_coder(const Context& ctx, In priors, Maybe prior_variances, In targets, Text code, bool normalized, int axis,
               Floats variances, Out out) {
  const bool encodes = code == "encode_center_size";
  require(encodes || code == "decode_center_size", "there is no code_type '{}'", code);
  require(variances.empty() || variances.size() == 4, "needs 4 variances, but got {}", variances);
  const auto placed = [&](In tensor) { return ctx.view(tensor).unsqueezed(encodes || axis == 0 ? 0 : 1); };
  compute::BoxCoding coding{.priors = placed(priors), .decodes = !encodes, .pixel_offset = !normalized};
  for (int i = 0; i < 4; ++i) {
    coding.variances.at(i) =
        prior_variances ? Operand(placed(*prior_variances).at(2, i)) : Operand(variances.empty() ? 1 : variances[i]);
  }
  const View from = encodes ? ctx.view(targets).unsqueezed(1) : ctx.view(targets);
  compute::code_boxes(ctx, coding, from,
                      ctx.output(out, targets.dtype(), compute::broadcast_shapes(from.shape, coding.priors.shape)));
}

void prior_box(const Context& ctx, In features, In image, Floats min_sizes, Floats max_sizes, Floats ratios,
               Floats variances, bool flip, bool clip, float step_x, float step_y, float offset, bool squares_first,
               Out out, Out out_variances) {
  require(variances.size() == 4, "needs 4 variances, but got {}", variances);
  const compute::PriorBoxes priors{
      .min_sizes = min_sizes,
      .max_sizes = max_sizes,
      .aspect_ratios = ratios,
      .flips = flip,
      .squares_first = squares_first,
      .clips = clip,
      .image_size = {static_cast<double>(image.dims()[3]), static_cast<double>(image.dims()[2])},
      .step = {step_x, step_y},
      .offset = offset};
  const std::vector<double> listed = priors.sizes();
  const Temporary sizes = ctx.temporary(math_type(dtype_of(features.dtype())), {std::ssize(listed) / 2, 2});
  fill_with(ctx, sizes, std::vector<Scalar>(listed.begin(), listed.end()));
  const View to = ctx.output(out, features.dtype(), {features.dims()[2], features.dims()[3], sizes.shape[0], 4});
  compute::place_prior_boxes(ctx, priors, sizes, to);
  const View repeated = ctx.output(out_variances, features.dtype(), to.shape);
  for (int i = 0; i < 4; ++i) fill_with(ctx, repeated.at(3, i), variances[i]);
}

const KernelGroup kBoxesKernels([](Registry& registry) {
  registry.add<"box_coder", box_coder>(kFloats);
  registry.add<"prior_box", prior_box>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
