// The operators that fusion puts into a `to_static` program. Each gives its result, and what else its gradient needs.
// The gradients compute all the steps between again.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/batching.h"
#include "compute/formula/composer.h"
#include "compute/map/chain.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/normalization/norm.h"
#include "compute/reduce/sum_to.h"
#include "plugin/fusion/ops/fused.h"
#include "plugin/kernels/nn/images.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Operands;

class Results {
 public:
  Results(const Context& ctx, size_t count) : ctx_(ctx), tensors_(count) {}

  View make(size_t position, DType dtype, const Dims& shape) {
    tensors_[position] = Tensor(std::make_shared<DenseTensor>());
    return ctx_.output(&dense(tensors_[position]), paddle_type(dtype), shape);
  }
  Output gradient_if(bool wanted, size_t position, const View& of) {
    return wanted ? Output(make(position, of.dtype, of.shape)) : std::nullopt;
  }
  Tensors tensors() const { return tensors_; }

 private:
  const Context& ctx_;
  std::vector<Tensor> tensors_;
};

template <Name Op, class Body>
std::vector<Tensor> run(Tensors tensors, size_t results, const Body& body) {
  std::vector<Tensor> made;
  run_custom_op<Op>(place_for(tensors), false, [&](const Context& ctx) {
    Results out(ctx, results);
    body(ctx, Placed(ctx, tensors), out);
    made = out.tensors();
  });
  return made;
}

bool has(int bits, size_t position) { return ((bits >> position) & 1) != 0; }

// Of the tensors that have a bit in `chosen`.
Dims common_shape(const Placed& given, int chosen = ~0) {
  Dims shape;
  for (int i = 0; i < given.views().size(); ++i) {
    if (has(chosen, i)) shape = compute::broadcast_shapes(shape, given.view(i).shape);
  }
  return shape;
}

void add_operands(Operands& operands, const Placed& given, Floats numbers) {
  for (const View& each : given.views()) operands.push_back(each);
  for (const double number : numbers) operands.push_back(number);
}

// `summed` has a bit for each axis over which the chain's values are added up, and `dropped` for those that then go.
// `dtypes` are those of the tensors and then of the result, as Paddle numbers them.
std::vector<Tensor> chain(Tensors tensors, Names steps, Ints arguments, Floats numbers, int /*serial*/, int /*wanted*/,
                          int summed, int dropped, Ints dtypes) {
  return run<"opencl_chain">(tensors, 2, [&](const Context& ctx, const Placed& given, Results& out) {
    const compute::OpChain ops{steps, arguments, tensors.size(), numbers.size()};
    const Dims shape = common_shape(given);
    const DType dtype = dtype_of(static_cast<DataType>(dtypes.back()));
    Operands operands;
    add_operands(operands, given, numbers);
    operands[0] = given.view(0).broadcast_to(shape);
    const View kept = out.make(1, DType::kUInt8, ops.has_dropout() ? shape : Dims{0});
    if (summed != 0) {
      const Dims sums = compute::reduced_shape(shape, summed);
      Dims left;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (!has(dropped, axis)) left.push_back(sums[axis]);
      }
      compute::sum_to(ctx, ops.formula(), operands, out.make(0, dtype, left).reshaped(sums));
    } else if (ops.has_dropout()) {
      const compute::RandomState state = next_state(ctx);
      operands.push_back(state.seed_operand());
      operands.push_back(state.offset);
      // An open size may turn out as 1, and then a later step repeats what the dropout gave.
      const Dims drawn = common_shape(given, ops.tensors_before_dropout());
      const View numbering{.shape = drawn, .strides = compute::dense_strides(drawn)};
      operands.push_back(Operand::position(shape, numbering.broadcast_to(shape).strides));
      compute::map(ctx, ops.formula(), operands, {out.make(0, dtype, shape), kept});
    } else {
      compute::map(ctx, ops.formula(), operands, {out.make(0, dtype, shape)});
    }
  });
}

// `wanted` has a bit for each tensor.
std::vector<Tensor> chain_grad(Tensors tensors, const Tensor& kept, const Tensor& dout, Names steps, Ints arguments,
                               Floats numbers, int /*serial*/, int wanted, int summed, int /*dropped*/, Ints dtypes) {
  return run<"opencl_chain_grad">(tensors, tensors.size(), [&](const Context& ctx, const Placed& given, Results& out) {
    const compute::OpChain ops{steps, arguments, tensors.size(), numbers.size()};
    const compute::ChainGradients& gradients = ops.gradients();
    const Dims shape = common_shape(given);
    const Placed arriving(ctx, {dout});
    const View dy = arriving.view(0).reshaped(compute::reduced_shape(shape, summed)).broadcast_to(shape);
    Operands operands{dy};
    add_operands(operands, given, numbers);
    operands.push_back(ops.has_dropout() ? Operand(ctx.view(dense(kept))) : Operand(1));

    // A tensor that only lends its shape may be another's stand-in.
    const auto gradient_if = [&](bool is_due, int i) {
      View like = given.view(i);
      like.dtype = dtype_of(static_cast<DataType>(dtypes.at(i)));
      return out.gradient_if(has(wanted, i) && is_due, i, like);
    };
    Operands whole;
    std::map<int64_t, View> stored{{compute::ChainGradients::kUnchanged, dy}};
    for (int i = 0; i < given.views().size(); ++i) {
      const Output gradient = gradient_if(given.view(i).shape == shape, i);
      whole.push_back(gradient);
      if (gradient) stored.emplace(gradients.same_as[i], *gradient);
    }
    if (std::ranges::any_of(out.tensors(), &Tensor::defined)) compute::map(ctx, gradients.all, operands, whole);
    for (int i = 0; i < given.views().size(); ++i) {
      const Output sums = gradient_if(given.view(i).shape != shape, i);
      if (!sums) continue;
      const auto terms = stored.find(gradients.same_as[i]);
      if (terms != stored.end() && size_of(terms->second.dtype) >= size_of(sums->dtype)) {
        compute::sum_to(ctx, terms->second, *sums);
      } else {
        compute::sum_to(ctx, gradients.each[i], operands, *sums);
      }
    }
  });
}

// Batch normalisation in training, of x with scale, bias and the running mean and variance, which it changes in place.
// The chain is its activation. That may begin by adding a residual, which is the next tensor. In the gradient, a last
// tensor may be a further term of dout.
struct ActivatedNorm {
  static constexpr int kResidual = 5, kMoreDy = 6;

  compute::Norm norm;
  Dims channels;
  Operands operands;   // of the chain, after the normalised value
  size_t tensors = 1;  // of the chain

  ActivatedNorm(const Placed& given, Floats numbers, Text format, float epsilon) {
    const View x = channels_first(given.view(0), format);
    channels = compute::reduced_shape(x.shape, ~compute::only_axis(1));
    norm = {.x = x,
            .axes = ~compute::only_axis(1),
            .scale = given.view(1).reshaped(channels),
            .bias = given.view(2).reshaped(channels),
            .epsilon = epsilon};
    if (given.views().size() > kResidual) {
      operands.push_back(channels_first(given.view(kResidual), format));
      ++tensors;
    }
    for (const double number : numbers) operands.push_back(number);
  }

  compute::BatchStatistics statistics(const View& saved) const {
    return {.mean = saved.at(0, 0).reshaped(channels), .inverse_deviation = saved.at(0, 1).reshaped(channels)};
  }
};

std::vector<Tensor> batch_norm(Tensors tensors, Names steps, Ints arguments, Floats numbers, int /*serial*/,
                               int /*wanted*/, Text format, float momentum, float epsilon) {
  return run<"opencl_batch_norm">(tensors, 2, [&](const Context& ctx, const Placed& given, Results& out) {
    const ActivatedNorm call(given, numbers, format, epsilon);
    const View& x = given.view(0);
    const compute::Moments running{given.view(3).reshaped(call.channels), given.view(4).reshaped(call.channels)};
    const View y = channels_first(out.make(0, x.dtype, x.shape), format);
    const View saved = out.make(1, math_type(x.dtype), {2, call.channels[1]});
    if (x.empty()) return;  // it has no statistics
    compute::batch_norm(ctx, call.norm, running, momentum, y, running, call.statistics(saved),
                        {compute::OpChain{steps, arguments, call.tensors, numbers.size()}.formula(), call.operands});
  });
}

std::vector<Tensor> batch_norm_grad(Tensors tensors, const Tensor& saved, const Tensor& dout, Names steps,
                                    Ints arguments, Floats numbers, int /*serial*/, int wanted, Text format,
                                    float /*momentum*/, float epsilon) {
  return run<"opencl_batch_norm_grad">(
      tensors, tensors.size(), [&](const Context& ctx, const Placed& given, Results& out) {
        ActivatedNorm call(given, numbers, format, epsilon);
        call.operands.push_back(1);  // nothing is dropped
        const auto per_channel = [&](int position) {
          const Output gradient = out.gradient_if(has(wanted, position), position, given.view(position));
          return gradient ? Output(gradient->reshaped(call.channels)) : std::nullopt;
        };
        const Output dx = out.gradient_if(has(wanted, 0), 0, given.view(0));
        const compute::NormGradients gradients{.x = dx ? Output(channels_first(*dx, format)) : std::nullopt,
                                               .scale = per_channel(1),
                                               .bias = per_channel(2)};
        if (given.view(0).empty()) {
          for (const Output& each : {gradients.scale, gradients.bias}) {
            if (each) compute::zero(ctx, *each);
          }
          return;
        }
        const Placed arriving(ctx, {dout});
        const View dy = channels_first(arriving.view(0), format);
        const compute::BatchStatistics batch = call.statistics(ctx.view(dense(saved)));
        const compute::Epilogue activation{
            compute::OpChain{steps, arguments, call.tensors, numbers.size()}.gradients().each[0], call.operands};
        if (call.tensors == 1) return compute::batch_norm_grad(ctx, call.norm, batch, dy, gradients, activation);
        const bool has_more = given.views().size() > ActivatedNorm::kMoreDy;
        const View dnormed = out.make(ActivatedNorm::kResidual, dy.dtype, given.view(0).shape);
        compute::residual_batch_norm_grad(
            ctx, call.norm, batch, dy,
            has_more ? Operand(channels_first(given.view(ActivatedNorm::kMoreDy), format)) : Operand(-0.0), gradients,
            activation, channels_first(dnormed, format));
      });
}

// Many casts in few launches.
std::vector<Tensor> casts(Tensors tensors, Ints dtypes) {
  std::vector<Tensor> made;
  run_custom_op<"opencl_casts">(place_for(tensors), false, [&](const Context& ctx) {
    const compute::Batching batching(ctx);
    Results out(ctx, tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Placed from(ctx, {tensors[i]});
      compute::cast(batching, from.view(0),
                    out.make(i, dtype_of(static_cast<DataType>(dtypes.at(i))), from.view(0).shape));
    }
    made = out.tensors();
  });
  return made;
}

// The pass states the real types, and the operators return tensors of their own.
std::vector<std::vector<int64_t>> any_shapes(const std::vector<std::vector<int64_t>>& /*shapes*/) { return {{1}, {1}}; }
std::vector<DataType> first_dtypes(const std::vector<DataType>& dtypes) { return {dtypes.at(0), dtypes.at(0)}; }

}  // namespace
}  // namespace paddle_opencl::plugin

// NOLINTBEGIN: Paddle's macros
#define ATTRIBUTES(...)               \
  {"steps: std::vector<std::string>", \
   "wiring: std::vector<int>",        \
   "numbers: std::vector<float>",     \
   "serial: int",                     \
   "wanted: int",                     \
   __VA_ARGS__}
#define BUILD_TRAINABLE_OP(name, function, ...)                              \
  PD_BUILD_OP(name)                                                          \
      .Inputs({paddle::Vec("tensors")})                                      \
      .Outputs({"out", "saved"})                                             \
      .Attrs(ATTRIBUTES(__VA_ARGS__))                                        \
      .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::function))               \
      .SetInferShapeFn(PD_INFER_SHAPE(paddle_opencl::plugin::any_shapes))    \
      .SetInferDtypeFn(PD_INFER_DTYPE(paddle_opencl::plugin::first_dtypes)); \
  PD_BUILD_GRAD_OP(name)                                                     \
      .Inputs({paddle::Vec("tensors"), "saved", paddle::Grad("out")})        \
      .Outputs({paddle::Grad(paddle::Vec("tensors"))})                       \
      .Attrs(ATTRIBUTES(__VA_ARGS__))                                        \
      .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::function##_grad))

BUILD_TRAINABLE_OP(opencl_chain, chain, "summed: int", "dropped: int", "dtypes: std::vector<int>");
BUILD_TRAINABLE_OP(opencl_batch_norm, batch_norm, "data_format: std::string", "momentum: float", "epsilon: float");
// Paddle lets only the gradient of an op return a list, so the pass calls that.
PD_BUILD_OP(opencl_casts)
    .Inputs({paddle::Vec("tensors")})
    .Outputs({"out"})
    .Attrs({"dtypes: std::vector<int>"})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::casts))
    .SetInferShapeFn(PD_INFER_SHAPE(paddle_opencl::plugin::any_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(paddle_opencl::plugin::first_dtypes));
PD_BUILD_GRAD_OP(opencl_casts)
    .Inputs({paddle::Vec("tensors")})
    .Outputs({paddle::Grad(paddle::Vec("tensors"))})
    .Attrs({"dtypes: std::vector<int>"})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::casts));
// NOLINTEND
