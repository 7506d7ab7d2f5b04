#include "compute/convolution/convolution.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/linalg/bilinear_map.h"
#include "plugin/kernels/nn/images.h"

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
  Output to = ctx.output_like(dx, x);
  if (to) to = channels_first(*to, format);
  compute::convolve_grad(ctx, form, input, ctx.view(filter), gradient, to, ctx.output_like(dfilter, filter));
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

// A convolution, or with `transposed` the one whose input and result have changed places.
Bilinear as_bilinear(const Context& ctx, const compute::Convolution& form, Text format, bool transposed) {
  const auto image = [=](const View& view) { return channels_first(view, format); };
  const auto forward = transposed ? compute::convolve_transposed : compute::convolve;
  const auto backward = transposed ? compute::convolve : compute::convolve_transposed;
  return Bilinear::from_overwriting(
      ctx, [=, &ctx](const View& x, const View& w, const View& y) { forward(ctx, form, image(x), w, image(y)); },
      [=, &ctx](const View& w, const View& dy, const View& dx) { backward(ctx, form, image(dy), w, image(dx)); },
      [=, &ctx](const View& x, const View& dy, const View& dw) {
        compute::convolve_filter_grad(ctx, form, image(transposed ? dy : x), image(transposed ? x : dy), dw);
      });
}

template <bool Transposed>
void conv_double_grad(const Context& ctx, In x, In filter, In dout, Maybe ddx, Maybe ddfilter, Ints strides,
                      Ints paddings, Text algorithm, Ints dilations, int groups, Text format, Out dx, Out dfilter,
                      Out ddout) {
  const auto form =
      form_of(channels_first(ctx.view(x), format), filter, strides, paddings, algorithm, dilations, groups);
  as_bilinear(ctx, form, format, Transposed).double_grad({x, filter, dout, ddx, ddfilter}, dx, dfilter, ddout);
}

void conv_groups_first_double_grad(const Context& ctx, In x, In filter, In dout, Maybe ddx, Maybe ddfilter,
                                   Ints strides, Ints paddings, Text algorithm, int groups, Ints dilations, Text format,
                                   Out dx, Out dfilter, Out ddout) {
  conv_double_grad<false>(ctx, x, filter, dout, ddx, ddfilter, strides, paddings, algorithm, dilations, groups, format,
                          dx, dfilter, ddout);
}

void conv_transpose_double_grad(const Context& ctx, In x, In filter, In dout, In ddx, In ddfilter, Ints strides,
                                Ints paddings, Ints /*output_padding*/, const IntArray& /*output_size*/, Text algorithm,
                                int groups, Ints dilations, Text format, Out dx, Out dfilter, Out ddout) {
  conv_double_grad<true>(ctx, x, filter, dout, ddx, ddfilter, strides, paddings, algorithm, dilations, groups, format,
                         dx, dfilter, ddout);
}

const KernelGroup kConvKernels([](Registry& registry) {
  registry.add<"conv2d", conv>(kFloats);
  registry.add<"conv2d_grad", conv_grad>(kFloats);
  registry.add<"depthwise_conv2d", conv_groups_first>(kFloats);
  registry.add<"depthwise_conv2d_grad", conv_groups_first_grad>(kFloats);
  registry.add<"conv3d", conv_groups_first>(kFloats);
  registry.add<"conv3d_grad", conv_groups_first_grad>(kFloats);
  registry.add<"conv2d_double_grad", conv_double_grad<false>>(kFloats);
  registry.add<"depthwise_conv2d_double_grad", conv_groups_first_double_grad>(kFloats);
  registry.add<"conv3d_double_grad", conv_groups_first_double_grad>(kFloats);
  registry.add<"conv2d_transpose_double_grad", conv_transpose_double_grad>(kFloats);
  registry.add<"conv2d_transpose", conv_transpose<IntArray>>(kFloats);
  registry.add<"conv2d_transpose_grad", conv_transpose_grad<IntArray>>(kFloats);
  registry.add<"depthwise_conv2d_transpose", conv_transpose<IntArray>>(kFloats);
  registry.add<"depthwise_conv2d_transpose_grad", conv_transpose_grad<IntArray>>(kFloats);
  registry.add<"conv3d_transpose", conv_transpose<std::vector<int>>>(kFloats);
  registry.add<"conv3d_transpose_grad", conv_transpose_grad<std::vector<int>>>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
