#include "compute/normalization/norm.h"

#include "compute/formula/composer.h"
#include "compute/map/map.h"
#include "compute/normalization/batch_norm.formula.h"
#include "compute/normalization/layer_norm.formula.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

double length_of(const Norm& norm) { return static_cast<double>(row_length(norm.x.shape, norm.axes)); }

// Those along which one scale and bias serve.
AxisSet shared_axes(const NormGradients& gradients) {
  const Dims& shape = (gradients.scale ? gradients.scale : gradients.bias)->shape;
  AxisSet axes;
  for (int axis = 0; axis < shape.size(); ++axis) axes[axis] = shape[axis] == 1;
  return axes;
}

Temporary three_per_row(const Target& target, const Norm& norm) {
  Dims shape = reduced_shape(norm.x.shape, norm.axes);
  shape.insert(0, 3);
  return target.temporary(math_type(norm.x.dtype), shape);
}

Temporary from_all(const Target& target, const Peers& peers, const View& mine) {
  Dims shape = mine.shape;
  shape.insert(0, peers.count);
  Temporary all = target.temporary(mine.dtype, shape);
  peers.gather(mine, all);
  return all;
}

// `sums` starts with each channel's shift and slope.
void input_gradient(const Target& target, const Norm& norm, const BatchStatistics& batch, const View& dy,
                    const View& sums, const Output& dx) {
  map(target,
      formulas::batch_norm_input_grad{.x = norm.x,
                                      .dy = dy,
                                      .scale = norm.scale,
                                      .mean = batch.mean,
                                      .inverse_std = batch.inverse_deviation,
                                      .shift = sums.at(0, 0),
                                      .slope = sums.at(0, 1)},
      {.dx = dx});
}

}  // namespace

void layer_norm(const Target& target, const Norm& norm, const View& y, const Output& mean, const Output& variance) {
  reduce(target,
         formulas::layer_norm{
             .x = norm.x, .scale = norm.scale, .bias = norm.bias, .n = length_of(norm), .epsilon = norm.epsilon},
         norm.axes, {.y = y, .mean = mean, .variance = variance});
}

void layer_norm_grad(const Target& target, const Norm& norm, const Moments& moments, const View& dy,
                     const NormGradients& gradients) {
  // These go first, since dx may take the place of dy.
  if (gradients.scale || gradients.bias) {
    reduce(target,
           formulas::layer_norm_parameter_grad{
               .x = norm.x, .dy = dy, .mean = moments.mean, .variance = moments.variance, .epsilon = norm.epsilon},
           shared_axes(gradients), {.dscale = gradients.scale, .dbias = gradients.bias});
  }
  if (!gradients.x) return;

  reduce(target,
         formulas::layer_norm_grad{.x = norm.x,
                                   .dy = dy,
                                   .scale = norm.scale,
                                   .mean = moments.mean,
                                   .variance = moments.variance,
                                   .n = length_of(norm),
                                   .epsilon = norm.epsilon},
         norm.axes, {.dx = gradients.x});
}

void rms_norm(const Target& target, const Norm& norm, const View& y, const Output& inverse) {
  reduce(target,
         formulas::rms_norm{
             .x = norm.x, .scale = norm.scale, .bias = norm.bias, .n = length_of(norm), .epsilon = norm.epsilon},
         norm.axes, {.y = y, .inverse_rms = inverse});
}

void residual_rms_norm(const Target& target, const Norm& norm, const Operand& shift, const Operand& residual,
                       const View& y, const Output& sum, const Output& inverse) {
  reduce(target,
         formulas::residual_rms_norm{.x = norm.x,
                                     .shift = shift,
                                     .residual = residual,
                                     .scale = norm.scale,
                                     .bias = norm.bias,
                                     .n = length_of(norm),
                                     .epsilon = norm.epsilon},
         norm.axes, {.y = y, .sum = sum, .inverse_rms = inverse});
}

void rms_norm_grad(const Target& target, const Norm& norm, const View& inverse, const View& dy,
                   const NormGradients& gradients) {
  if (gradients.scale || gradients.bias) {
    reduce(target, "x, dy, inverse => dscale = SUM(dy * x * inverse), dbias = SUM(dy); dscale, dbias",
           {norm.x, dy, inverse}, shared_axes(gradients), {.per_row = {gradients.scale, gradients.bias}});
  }
  if (!gradients.x) return;
  reduce(
      target,
      formulas::rms_norm_grad{.x = norm.x, .dy = dy, .scale = norm.scale, .inverse_rms = inverse, .n = length_of(norm)},
      norm.axes, {.dx = gradients.x});
}

void batch_norm(const Target& target, const Norm& norm, const Moments& running, double momentum, const View& y,
                const Moments& updated, const BatchStatistics& batch, const Epilogue& activation) {
  const Formula last = activation.formula.empty() ? "y => y" : activation.formula;
  Operands operands = formulas::batch_norm{.x = norm.x,
                                           .scale = norm.scale,
                                           .bias = norm.bias,
                                           .running_mean = running.mean,
                                           .running_variance = running.variance,
                                           .n = length_of(norm),
                                           .epsilon = norm.epsilon,
                                           .momentum = momentum}
                          .operands();
  for (const Operand& each : activation.operands) operands.push_back(each);
  reduce(target,
         {.near = with_epilogue(formulas::batch_norm::definition(), last, 1),
          .online = with_epilogue(formulas::batch_norm::online(), last, 1)},
         operands, norm.axes,
         {.per_element = {y}, .per_row = {updated.mean, updated.variance, batch.mean, batch.inverse_deviation}});
}

void batch_norm_grad(const Target& target, const Norm& norm, const BatchStatistics& batch, const View& dy,
                     const NormGradients& gradients, const Epilogue& activation_grad) {
  Operands operands = formulas::batch_norm_grad{.x = norm.x,
                                                .dy = dy,
                                                .scale = norm.scale,
                                                .bias = norm.bias,
                                                .mean = batch.mean,
                                                .inverse_std = batch.inverse_deviation,
                                                .n = length_of(norm)}
                          .operands();
  for (const Operand& each : activation_grad.operands) operands.push_back(each);
  reduce(target,
         with_epilogue(formulas::batch_norm_grad::definition(),
                       activation_grad.formula.empty() ? "dy, y => dy" : activation_grad.formula, 2),
         operands, norm.axes, {.per_element = {gradients.x}, .per_row = {gradients.scale, gradients.bias}});
}

void residual_batch_norm_grad(const Target& target, const Norm& norm, const BatchStatistics& batch, const View& dy,
                              const Operand& more_dy, const NormGradients& gradients, const Epilogue& activation_grad,
                              const View& dnormed) {
  Operands operands = formulas::residual_batch_norm_grad{.x = norm.x,
                                                         .dy = dy,
                                                         .more_dy = more_dy,
                                                         .scale = norm.scale,
                                                         .bias = norm.bias,
                                                         .mean = batch.mean,
                                                         .inverse_std = batch.inverse_deviation,
                                                         .n = length_of(norm)}
                          .operands();
  for (const Operand& each : activation_grad.operands) operands.push_back(each);
  const Temporary sums = three_per_row(target, norm);
  reduce(target, with_epilogue(formulas::residual_batch_norm_grad::definition(), activation_grad.formula, 2), operands,
         norm.axes,
         {.per_element = {dnormed}, .per_row = {sums.at(0, 0), sums.at(0, 1), gradients.scale, gradients.bias}});
  input_gradient(target, norm, batch, dnormed, sums, gradients.x);
}

void shared_batch_norm(const Target& target, const Peers& peers, const Norm& norm, const Moments& running,
                       double momentum, const View& y, const Moments& updated, const BatchStatistics& batch) {
  const Temporary mine = three_per_row(target, norm);
  reduce(target, "x => mean, spread, n = MOMENTS(x, 0, 1); n, mean, spread", {norm.x}, norm.axes,
         {.per_row = {mine.at(0, 0), mine.at(0, 1), mine.at(0, 2)}});
  const Temporary all = from_all(target, peers, mine);
  reduce(target,
         formulas::join_batch_moments{.n = all.at(1, 0),
                                      .part_mean = all.at(1, 1),
                                      .part_spread = all.at(1, 2),
                                      .running_mean = running.mean,
                                      .running_variance = running.variance,
                                      .epsilon = norm.epsilon,
                                      .momentum = momentum},
         only_axis(0),
         {.running_mean = updated.mean.unsqueezed(0),
          .running_variance = updated.variance.unsqueezed(0),
          .mean = batch.mean.unsqueezed(0),
          .inverse_std = batch.inverse_deviation.unsqueezed(0)});
  map(target, "x, mean, inverse, scale, bias => (x - mean) * (inverse * scale) + bias",
      {norm.x, batch.mean, batch.inverse_deviation, norm.scale, norm.bias}, {y});
}

void shared_batch_norm_grad(const Target& target, const Peers& peers, const Norm& norm, const BatchStatistics& batch,
                            const View& dy, const NormGradients& gradients) {
  const Temporary mine = three_per_row(target, norm);
  reduce(target,
         formulas::shared_batch_grad_sums{
             .x = norm.x, .dy = dy, .mean = batch.mean, .inverse_std = batch.inverse_deviation, .n = length_of(norm)},
         norm.axes,
         {.n = mine.at(0, 0),
          .total = mine.at(0, 1),
          .along = mine.at(0, 2),
          .dscale = gradients.scale,
          .dbias = gradients.bias});
  const Temporary all = from_all(target, peers, mine);
  reduce(target,
         formulas::join_batch_grad_sums{.n = all.at(1, 0),
                                        .part_total = all.at(1, 1),
                                        .part_along = all.at(1, 2),
                                        .inverse_std = batch.inverse_deviation},
         only_axis(0), {.shift = mine.sliced(0, 0, 1), .slope = mine.sliced(0, 1, 1)});
  input_gradient(target, norm, batch, dy, mine, gradients.x);
}

void norm_double_grad(const Target& target, const Norm& norm, const BatchStatistics& batch,
                      const NormDoubleGradient& given, const Output& dx, const Output& dscale, const Output& ddy) {
  std::array<Temporary, 5> by_row;
  for (Temporary& each : by_row) each = target.temporary(math_type(norm.x.dtype), batch.mean.shape);
  const auto& [mean_a, mean_d, a_along, d_along, joint] = by_row;
  const double share =
      given.frozen ? 0 : 1 / static_cast<double>(std::max<int64_t>(row_length(norm.x.shape, norm.axes), 1));
  reduce(target,
         formulas::norm_double_grad_sums{.x = norm.x,
                                         .dy = given.dy,
                                         .ddx = given.ddx,
                                         .mean = batch.mean,
                                         .inverse_std = batch.inverse_deviation,
                                         .share = share},
         norm.axes,
         {.ddx_mean = mean_a, .dy_mean = mean_d, .ddx_along = a_along, .dy_along = d_along, .dscale = joint});
  map(target,
      formulas::norm_double_grad{.x = norm.x,
                                 .dy = given.dy,
                                 .ddx = given.ddx,
                                 .mean = batch.mean,
                                 .inverse_std = batch.inverse_deviation,
                                 .scale = norm.scale,
                                 .ddscale = given.ddscale,
                                 .ddbias = given.ddbias,
                                 .ddx_mean = mean_a,
                                 .dy_mean = mean_d,
                                 .ddx_along = a_along,
                                 .dy_along = d_along,
                                 .dscale = joint,
                                 .share = share},
      {.dx = dx, .ddy = ddy});
  if (dscale) sum_to(target, joint, *dscale);
}

void frozen_batch_norm(const Target& target, const Norm& norm, const Moments& moments, const View& y) {
  // A square root for each element would cost more than moving it.
  const Temporary gain = mapped(target, "variance, scale, epsilon => scale / sqrt(variance + epsilon)",
                                {moments.variance, norm.scale, norm.epsilon}, math_type(y.dtype), math_type(y.dtype));
  map(target, "x, mean, gain, bias => (x - mean) * gain + bias", {norm.x, moments.mean, gain, norm.bias}, {y});
}

void frozen_batch_norm_grad(const Target& target, const Norm& norm, const Moments& moments, const View& dy,
                            const NormGradients& gradients) {
  reduce(target,
         formulas::frozen_batch_norm_grad{.x = norm.x,
                                          .dy = dy,
                                          .scale = norm.scale,
                                          .mean = moments.mean,
                                          .variance = moments.variance,
                                          .epsilon = norm.epsilon},
         norm.axes, {.dx = gradients.x, .dscale = gradients.scale, .dbias = gradients.bias});
}

}  // namespace paddle_opencl::compute
