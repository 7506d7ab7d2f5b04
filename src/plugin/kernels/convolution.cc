#include "compute/convolution/convolution.h"

#include "plugin/kernels/group.h"
#include "plugin/kernels/images.h"

namespace paddle_opencl::plugin {
namespace {

// Paddle places the padding by the op's input, for a transposed convolution too.
compute::Convolution form_of(const View& input, In filter, Ints strides, Ints paddings, Text algorithm, Ints dilations,
                             int groups) {
  require(groups > 0, "groups must be positive, but is {}", groups);
  const Dims shape = shape_of(filter);
  return {.window = make_window(input.shape, {.taps = {shape.begin() + 2, shape.end()},
                                              .strides = to_dims(strides),
                                              .dilations = to_dims(dilations),
                                              .paddings = to_dims(paddings),
                                              .padding_algorithm = algorithm}),
          .groups = groups};
}

void conv(const Context& ctx, In x, In filter, Ints strides, Ints paddings, Text algorithm, Ints dilations, int groups,
          Text format, Out out) {
  const View input = channels_first(ctx.view(x), format);
  compute::convolve(ctx, form_of(input, filter, strides, paddings, algorithm, dilations, groups), input,
                    ctx.view(filter), channels_first(ctx.output(out, x.dtype()), format));
}

void conv_grad(const Context& ctx, In x, In filter, In dout, Ints strides, Ints paddings, Text algorithm,
               Ints dilations, int groups, Text format, Out dx, Out dfilter) {
  const View input = channels_first(ctx.view(x), format);
  const View gradient = channels_first(ctx.view(dout), format);
  const auto form = form_of(input, filter, strides, paddings, algorithm, dilations, groups);
  if (const Output to = ctx.output_like(dx, x)) {
    compute::convolve_transposed(ctx, form, gradient, ctx.view(filter), channels_first(*to, format));
  }
  if (const Output to = ctx.output_like(dfilter, filter))
    compute::convolve_filter_grad(ctx, form, input, gradient, *to);
}

// The other convolutions take the groups before the dilations.
void conv_groups_first(const Context& ctx, In x, In filter, Ints strides, Ints paddings, Text algorithm, int groups,
                       Ints dilations, Text format, Out out) {
  conv(ctx, x, filter, strides, paddings, algorithm, dilations, groups, format, out);
}

void conv_groups_first_grad(const Context& ctx, In x, In filter, In dout, Ints strides, Ints paddings, Text algorithm,
                            int groups, Ints dilations, Text format, Out dx, Out dfilter) {
  conv_grad(ctx, x, filter, dout, strides, paddings, algorithm, dilations, groups, format, dx, dfilter);
}

// The output's padding and size only decide its shape, which Paddle has inferred.
template <class Size>
void conv_transpose(const Context& ctx, In x, In filter, Ints strides, Ints paddings, Ints /*output_padding*/,
                    const Size& /*output_size*/, Text algorithm, int groups, Ints dilations, Text format, Out out) {
  const View input = channels_first(ctx.view(x), format);
  compute::convolve_transposed(ctx, form_of(input, filter, strides, paddings, algorithm, dilations, groups), input,
                               ctx.view(filter), channels_first(ctx.output(out, x.dtype()), format));
}

template <class Size>
void conv_transpose_grad(const Context& ctx, In x, In filter, In dout, Ints strides, Ints paddings,
                         Ints /*output_padding*/, const Size& /*output_size*/, Text algorithm, int groups,
                         Ints dilations, Text format, Out dx, Out dfilter) {
  const View input = channels_first(ctx.view(x), format);
  const View gradient = channels_first(ctx.view(dout), format);
  const auto form = form_of(input, filter, strides, paddings, algorithm, dilations, groups);
  if (const Output to = ctx.output_like(dx, x)) {
    compute::convolve(ctx, form, gradient, ctx.view(filter), channels_first(*to, format));
  }
  if (const Output to = ctx.output_like(dfilter, filter))
    compute::convolve_filter_grad(ctx, form, gradient, input, *to);
}

void add_kernels(Registry& registry) {
  registry.add<"conv2d", conv>(kFloats);
  registry.add<"conv2d_grad", conv_grad>(kFloats);
  registry.add<"depthwise_conv2d", conv_groups_first>(kFloats);
  registry.add<"depthwise_conv2d_grad", conv_groups_first_grad>(kFloats);
  registry.add<"conv3d", conv_groups_first>(kFloats);
  registry.add<"conv3d_grad", conv_groups_first_grad>(kFloats);
  registry.add<"conv2d_transpose", conv_transpose<IntArray>>(kFloats);
  registry.add<"conv2d_transpose_grad", conv_transpose_grad<IntArray>>(kFloats);
  registry.add<"depthwise_conv2d_transpose", conv_transpose<IntArray>>(kFloats);
  registry.add<"depthwise_conv2d_transpose_grad", conv_transpose_grad<IntArray>>(kFloats);
  registry.add<"conv3d_transpose", conv_transpose<std::vector<int>>>(kFloats);
  registry.add<"conv3d_transpose_grad", conv_transpose_grad<std::vector<int>>>(kFloats);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
