// The operators that the predictor's passes put into a graph. Each takes one list of tensors, and most a
// ChainAttributes.

#include "plugin/fusion/ops/fused.h"

#include "compute/convolution/int8.h"
#include "compute/convolution/packed.h"
#include "compute/copy/cast.h"
#include "compute/depthwise/depthwise.h"
#include "compute/gemm/matmul.h"
#include "compute/map/chain.h"
#include "compute/map/map.h"
#include "plugin/kernels/attention/attention_call.h"
#include "plugin/kernels/nn/images.h"

namespace paddle_opencl::plugin {
namespace {

// One run of such an operator. Its first `taken` tensors become one value, the chain's first.
class Fused : public Placed {
 public:
  Fused(const Context& ctx, Tensors tensors, int taken, Names steps, Ints arguments, Floats numbers)
      : Placed(ctx, tensors), ctx_(ctx) {
    require(views().size() >= taken, "a tensor is missing");
    const compute::OpChain chain{steps, arguments, static_cast<size_t>(views().size() - taken + 1), numbers.size()};
    epilogue_ = {.formula = chain.formula(), .operands = {views().begin() + taken, views().end()}};
    for (const double number : numbers) epilogue_.operands.push_back(number);
    dtype_ = chain.dtype().value_or(view(0).dtype);
    for (int i = 0; i < views().size(); ++i) {
      const DType dtype = view(i).dtype;
      const bool fits = chain.dtype() ? compute::sum_type(dtype) == DType::kFloat32 : dtype == dtype_;
      require(fits || (i == 1 && taken == 2 && is_integral(dtype)),
              "the model takes one dtype here, but got {} and {}; was it fed another?", info(dtype_).name,
              info(dtype).name);
    }
  }

  const compute::Epilogue& epilogue() const { return epilogue_; }
  bool has_int8_weights() const { return is_integral(view(1).dtype); }

  // The first tensor, in the dtype that the second has to meet.
  Temporary x() const {
    const DType wanted = has_int8_weights() ? DType::kInt8 : view(0).dtype;
    if (view(0).dtype == wanted) return {view(0), nullptr};
    const Temporary levels = ctx_.temporary(wanted, view(0).shape);
    compute::cast(ctx_, view(0), levels);
    return levels;
  }

  // `produce(to, epilogue)` writes sums of that shape. The operands may turn out to broadcast them further.
  template <class Produce>
  Tensor finish(const Dims& shape, Produce produce) const {
    const Dims whole = broadcast(shape);
    const auto out = std::make_shared<DenseTensor>();
    const View to = ctx_.output(out.get(), paddle_type(dtype_), whole);
    if (whole == shape) {
      produce(to, epilogue_);
    } else {
      const Temporary sums = ctx_.temporary(compute::sum_type(dtype_), shape);
      produce(sums, compute::Epilogue{});
      epilogue_.apply(ctx_, sums, to);
    }
    return Tensor(out);
  }

  // The same for a `produce(to)` that takes no epilogue, and only the dtype of x.
  template <class Produce>
  Tensor finish_apart(const Dims& shape, Produce produce) const {
    require(view(0).dtype == view(1).dtype, "x is {}, but the weights are {}; was the model fed another dtype?",
            info(view(0).dtype).name, info(view(1).dtype).name);
    return finish(shape, [&](const View& y, const compute::Epilogue& epilogue) {
      const Temporary sums = y.dtype == view(0).dtype ? Temporary{y, nullptr} : ctx_.temporary(view(0).dtype, shape);
      produce(sums);
      epilogue.apply(ctx_, sums, y);
    });
  }

  Dims broadcast(Dims shape) const {
    for (const Operand& operand : epilogue_.operands) shape = compute::broadcast_shapes(shape, operand.view.shape);
    return shape;
  }

 private:
  const Context& ctx_;
  compute::Epilogue epilogue_;
  DType dtype_;
};

template <Name Op, class Body>
std::vector<Tensor> run_fused(Tensors tensors, const Body& body) {
  std::vector<Tensor> results;
  run_custom_op<Op>(place_for(tensors), false, [&](const Context& ctx) { results.push_back(body(ctx)); });
  return results;
}

std::vector<Tensor> elementwise(Tensors tensors, Names steps, Ints arguments, Floats numbers) {
  return run_fused<"opencl_elementwise">(tensors, [&](const Context& ctx) {
    const Fused fused(ctx, tensors, 1, steps, arguments, numbers);
    return fused.finish(fused.broadcast(fused.view(0).shape), [&](const View& to, const compute::Epilogue& chain) {
      compute::Operands inputs = chain.operands;
      inputs.insert(0, fused.view(0));
      compute::map(ctx, chain.formula, inputs, {to}, compute::sum_type(to.dtype));
    });
  });
}

// `zero` is the level of the padding, if the weights are int8 levels.
template <Name Op>
std::vector<Tensor> convolve(Tensors tensors, Names steps, Ints arguments, Floats numbers, int layout, Longs filter,
                             Ints strides, Ints paddings, Text algorithm, Ints dilations, int groups, Text format,
                             int zero) {
  return run_fused<Op>(tensors, [&](const Context& ctx) {
    const Fused fused(ctx, tensors, 2, steps, arguments, numbers);
    const View x = channels_first(fused.view(0), format);
    const WindowAttributes attributes{.taps = {filter.at(2), filter.at(3)},
                                      .strides = to_dims(strides),
                                      .dilations = to_dims(dilations),
                                      .paddings = to_dims(paddings),
                                      .padding_algorithm = algorithm};
    const compute::Convolution form{.window = make_window(x.shape, attributes), .groups = groups};
    const auto packed = static_cast<compute::FilterLayout>(layout);
    const bool transposed = packed == compute::FilterLayout::kBlocks;
    const int64_t channels = transposed ? filter[0] : filter[1] * groups;
    require(x.shape[1] == channels, "x has {} channels, but the filter needs {}", x.shape[1], channels);
    const Dims shape =
        in_format(transposed ? Dims{x.shape[0], filter[1], x.shape[2] * filter[2], x.shape[3] * filter[3]}
                             : convolved_shape(x.shape, filter[0], attributes),
                  format);
    if (packed == compute::FilterLayout::kPlain) {
      return fused.finish_apart(
          shape, [&](const View& y) { compute::convolve(ctx, form, x, fused.view(1), channels_first(y, format)); });
    }
    return fused.finish(shape, [&](const View& y, const compute::Epilogue& epilogue) {
      compute::convolve_packed(ctx, form.window, fused.x(), packed, fused.view(1), y, epilogue, zero);
    });
  });
}

std::vector<Tensor> convolution(Tensors tensors, Names steps, Ints arguments, Floats numbers, int layout, Longs filter,
                                Ints strides, Ints paddings, Text algorithm, Ints dilations, int groups, Text format) {
  return convolve<"opencl_conv2d">(tensors, steps, arguments, numbers, layout, filter, strides, paddings, algorithm,
                                   dilations, groups, format, 0);
}

// The weights are a matrix, or with `columns` above zero are packed.
template <Name Op>
std::vector<Tensor> multiply(Tensors tensors, Names steps, Ints arguments, Floats numbers, int64_t columns,
                             bool transposed) {
  return run_fused<Op>(tensors, [&](const Context& ctx) {
    const Fused fused(ctx, tensors, 2, steps, arguments, numbers);
    const Temporary x = fused.x();
    const View weights = fused.view(1).swapped(0, transposed && columns == 0 ? 1 : 0);
    Dims shape = x.shape;
    shape.back() = columns > 0 ? columns : weights.shape[1];
    if (columns == 0) return fused.finish_apart(shape, [&](const View& y) { compute::matmul(ctx, x, weights, y); });
    return fused.finish(shape, [&](const View& y, const compute::Epilogue& epilogue) {
      compute::with_epilogue(ctx, epilogue, y, true, [&](const View& to, const compute::Epilogue& inner) {
        if (fused.has_int8_weights()) {
          compute::int8::multiply(ctx, x, weights, to, inner);
        } else {
          compute::multiply_packed(ctx, x, weights, to, inner);
        }
      });
    });
  });
}

// Of levels, with the channels last.
std::vector<Tensor> pool_levels(Tensors tensors, Longs taps, Longs strides, Longs paddings, Text algorithm) {
  return run_fused<"opencl_max_pool">(tensors, [&](const Context& ctx) {
    const Placed placed(ctx, tensors);
    const View x = channels_first(placed.view(0), "NHWC");
    const WindowAttributes attributes{.taps = to_dims(taps),
                                      .strides = to_dims(strides),
                                      .dilations = {1, 1},
                                      .paddings = to_dims(paddings),
                                      .padding_algorithm = algorithm};
    const auto out = std::make_shared<DenseTensor>();
    const View y = ctx.output(out.get(), paddle_type(x.dtype),
                              in_format(convolved_shape(x.shape, x.shape[1], attributes), "NHWC"));
    if (!y.empty()) compute::depthwise::max_pool(ctx, make_window(x.shape, attributes), x, channels_first(y, "NHWC"));
    return Tensor(out);
  });
}

// The tensors hold q, k and v, and a mask may follow. `axes` has each one's in the order [batch, heads, tokens, size],
// and then perhaps a fifth, along which it has one of the `entries`. The result is [batch, tokens, heads, size].
std::vector<Tensor> attention(Tensors tensors, Longs axes, Longs entries, float scale) {
  return run_fused<"opencl_attention">(tensors, [&](const Context& ctx) {
    const Placed placed(ctx, tensors);
    std::array<View, 3> heads;
    for (int i = 0, first = 0; i < 3; first += placed.view(i++).rank()) {
      const int rank = placed.view(i).rank();
      require(first + rank <= std::ssize(axes), "attention got a tensor of shape {}", placed.view(i).shape);
      const View ordered = placed.view(i).permuted({axes.begin() + first, axes.begin() + first + rank});
      heads.at(i) = rank == 5 ? ordered.at(4, entries.at(i)) : ordered;
    }
    Attention form{.q = heads[0], .k = heads[1], .v = heads[2], .scale = scale};
    if (tensors.size() > heads.size()) form.mask = placed.view(3);
    broadcast(form);
    DenseTensor log_sums;
    const auto out = std::make_shared<DenseTensor>();
    forward(Layout{ctx}, form, form.q.swapped(1, 2).shape, {out.get(), &log_sums});
    return Tensor(out);
  });
}

// The passes state the real types, and the operators return tensors of their own.
std::vector<std::vector<int64_t>> any_shape(const std::vector<std::vector<int64_t>>& /*shapes*/) { return {{1}}; }
std::vector<DataType> first_dtype(const std::vector<DataType>& dtypes) { return {dtypes.at(0)}; }

}  // namespace
}  // namespace paddle_opencl::plugin

// NOLINTBEGIN: Paddle's macros
#define BUILD_OP(name, function, ...)                                    \
  PD_BUILD_OP(name)                                                      \
      .Inputs({paddle::Vec("tensors")})                                  \
      .Outputs({"out"})                                                  \
      .Attrs({__VA_ARGS__})                                              \
      .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::function))           \
      .SetInferShapeFn(PD_INFER_SHAPE(paddle_opencl::plugin::any_shape)) \
      .SetInferDtypeFn(PD_INFER_DTYPE(paddle_opencl::plugin::first_dtype))
#define BUILD_FUSED_OP(name, function, ...)                                               \
  BUILD_OP(name, function, "steps: std::vector<std::string>", "wiring: std::vector<int>", \
           "numbers: std::vector<float>", __VA_ARGS__)

BUILD_OP(opencl_attention, attention, "axes: std::vector<int64_t>", "entries: std::vector<int64_t>", "scale: float");
BUILD_OP(opencl_max_pool, pool_levels, "taps: std::vector<int64_t>", "strides: std::vector<int64_t>",
         "paddings: std::vector<int64_t>", "padding_algorithm: std::string");
BUILD_FUSED_OP(opencl_elementwise, elementwise, );
#define CONVOLUTION_ATTRIBUTES                                                                              \
  "layout: int", "filter: std::vector<int64_t>", "strides: std::vector<int>", "paddings: std::vector<int>", \
      "padding_algorithm: std::string", "dilations: std::vector<int>", "groups: int", "data_format: std::string"
BUILD_FUSED_OP(opencl_conv2d, convolution, CONVOLUTION_ATTRIBUTES);
BUILD_FUSED_OP(opencl_int8_conv2d, convolve<"opencl_int8_conv2d">, CONVOLUTION_ATTRIBUTES, "zero_point: int");
BUILD_FUSED_OP(opencl_matmul, multiply<"opencl_matmul">, "columns: int64_t", "transpose_y: bool");
BUILD_FUSED_OP(opencl_int8_matmul, multiply<"opencl_int8_matmul">, "columns: int64_t", "transpose_y: bool");
// NOLINTEND
