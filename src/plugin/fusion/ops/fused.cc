// The operators that the predictor's passes put into a graph. Each takes one list of tensors, and a ChainAttributes.

#include "plugin/fusion/ops/fused.h"

#include "compute/convolution/packed.h"
#include "compute/gemm/matmul.h"
#include "compute/map/chain.h"
#include "compute/map/map.h"
#include "plugin/kernels/nn/images.h"

namespace paddle_opencl::plugin {
namespace {

// One run of such an operator.
class Fused : public Placed {
 public:
  Fused(const Context& ctx, Tensors tensors) : Placed(ctx, tensors), ctx_(ctx), dtype_(tensors.at(0).dtype()) {
    for (const Tensor& tensor : tensors) {
      require(tensor.dtype() == dtype_, "the model takes one dtype here, but got {} and {}; was it fed another?",
              phi::DataTypeToString(dtype_), phi::DataTypeToString(tensor.dtype()));
    }
  }

  // The first `taken` tensors have become one value, the formula's first.
  compute::Epilogue epilogue(int taken, Names steps, Ints arguments, Floats numbers) const {
    require(views().size() >= taken, "a tensor is missing");
    compute::Epilogue result{
        .formula = compute::OpChain{steps, arguments, static_cast<size_t>(views().size() - taken + 1), numbers.size()}
                       .formula(),
        .operands = {views().begin() + taken, views().end()}};
    for (const double number : numbers) result.operands.push_back(number);
    return result;
  }

  // `produce(to, epilogue)` writes sums of that shape. The operands may turn out to broadcast them further.
  template <class Produce>
  Tensor finish(const Dims& shape, const compute::Epilogue& epilogue, Produce produce) const {
    Dims whole = shape;
    for (const Operand& operand : epilogue.operands) whole = compute::broadcast_shapes(whole, operand.view.shape);
    const auto out = std::make_shared<DenseTensor>();
    const View to = ctx_.output(out.get(), dtype_, whole);
    if (whole == shape) {
      produce(to, epilogue);
    } else {
      const Temporary sums = ctx_.temporary(to.dtype, shape);
      produce(sums, compute::Epilogue{});
      epilogue.apply(ctx_, sums, to);
    }
    return Tensor(out);
  }

 private:
  const Context& ctx_;
  DataType dtype_;
};

template <Name Op, class Body>
std::vector<Tensor> run_fused(Tensors tensors, const Body& body) {
  std::vector<Tensor> results;
  run_custom_op<Op>(place_for(tensors), false,
                    [&](const Context& ctx) { results.push_back(body(ctx, Fused(ctx, tensors))); });
  return results;
}

std::vector<Tensor> elementwise(Tensors tensors, Names steps, Ints arguments, Floats numbers) {
  return run_fused<"opencl_elementwise">(tensors, [&](const Context& ctx, const Fused& fused) {
    const compute::Epilogue chain = fused.epilogue(1, steps, arguments, numbers);
    Dims shape = fused.view(0).shape;
    for (const Operand& operand : chain.operands) shape = compute::broadcast_shapes(shape, operand.view.shape);
    return fused.finish(shape, chain,
                        [&](const View& to, const compute::Epilogue& all) { all.apply(ctx, fused.view(0), to); });
  });
}

std::vector<Tensor> convolution(Tensors tensors, Names steps, Ints arguments, Floats numbers, int layout, Longs filter,
                                Ints strides, Ints paddings, Text algorithm, Ints dilations, int groups, Text format) {
  return run_fused<"opencl_conv2d">(tensors, [&](const Context& ctx, const Fused& fused) {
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
    return fused.finish(
        shape, fused.epilogue(2, steps, arguments, numbers), [&](const View& y, const compute::Epilogue& epilogue) {
          if (packed != compute::FilterLayout::kPlain) {
            compute::convolve_packed(ctx, form.window, fused.view(0), packed, fused.view(1), y, epilogue);
            return;
          }
          compute::convolve(ctx, form, x, fused.view(1), channels_first(y, format));
          epilogue.apply(ctx, y, y);
        });
  });
}

// The weights are a matrix, or with `columns` above zero its panels.
std::vector<Tensor> matmul(Tensors tensors, Names steps, Ints arguments, Floats numbers, int64_t columns,
                           bool transposed) {
  return run_fused<"opencl_matmul">(tensors, [&](const Context& ctx, const Fused& fused) {
    const View& x = fused.view(0);
    const View weights = fused.view(1).swapped(0, transposed && columns == 0 ? 1 : 0);
    Dims shape = x.shape;
    shape.back() = columns > 0 ? columns : weights.shape[1];
    return fused.finish(
        shape, fused.epilogue(2, steps, arguments, numbers), [&](const View& y, const compute::Epilogue& epilogue) {
          compute::with_epilogue(ctx, epilogue, y, columns > 0, [&](const View& to, const compute::Epilogue& inner) {
            if (columns > 0) {
              compute::multiply_packed(ctx, x, weights, to, inner);
            } else {
              compute::matmul(ctx, x, weights, to);
            }
          });
        });
  });
}

// The passes state the real types, and the operators return tensors of their own.
std::vector<std::vector<int64_t>> any_shape(const std::vector<std::vector<int64_t>>& /*shapes*/) { return {{1}}; }
std::vector<DataType> first_dtype(const std::vector<DataType>& dtypes) { return {dtypes.at(0)}; }

}  // namespace
}  // namespace paddle_opencl::plugin

// NOLINTBEGIN: Paddle's macros
#define BUILD_FUSED_OP(name, function, ...)                                                                            \
  PD_BUILD_OP(name)                                                                                                    \
      .Inputs({paddle::Vec("tensors")})                                                                                \
      .Outputs({"out"})                                                                                                \
      .Attrs(                                                                                                          \
          {"steps: std::vector<std::string>", "wiring: std::vector<int>", "numbers: std::vector<float>", __VA_ARGS__}) \
      .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::function))                                                         \
      .SetInferShapeFn(PD_INFER_SHAPE(paddle_opencl::plugin::any_shape))                                               \
      .SetInferDtypeFn(PD_INFER_DTYPE(paddle_opencl::plugin::first_dtype))

BUILD_FUSED_OP(opencl_elementwise, elementwise, );
BUILD_FUSED_OP(opencl_conv2d, convolution, "layout: int", "filter: std::vector<int64_t>", "strides: std::vector<int>",
               "paddings: std::vector<int>", "padding_algorithm: std::string", "dilations: std::vector<int>",
               "groups: int", "data_format: std::string");
BUILD_FUSED_OP(opencl_matmul, matmul, "columns: int64_t", "transpose_y: bool");
// NOLINTEND
