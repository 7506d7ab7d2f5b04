#include "compute/normalization/norm.h"

#include "compute/formula/composer.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"

// Variances take a second pass around the mean, or a running mean: E[x^2] - E[x]^2 cancels when the mean is large.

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

}  // namespace

void layer_norm(const Target& target, const Norm& norm, const View& y, const Output& mean, const Output& variance) {
  reduce(
      target,
      {.near = "x, scale, bias, n, epsilon => total = SUM(x); mean = divided(total, n); spread = SUM(square(x - mean));"
               "inverse = 1 / sqrt(spread / n + epsilon); (x - mean) * inverse * scale + bias, mean, spread / n",
       .online = "x, scale, bias, n, epsilon => mean, spread, count = MOMENTS(x, 0, 1);"
                 "inverse = 1 / sqrt(spread / n + epsilon); (x - mean) * inverse * scale + bias, mean, spread / n"},
      {norm.x, norm.scale, norm.bias, length_of(norm), norm.epsilon}, norm.axes,
      {.per_element = {y}, .per_row = {mean, variance}});
}

void layer_norm_grad(const Target& target, const Norm& norm, const Moments& moments, const View& dy,
                     const NormGradients& gradients) {
  // These go first, since dx may take the place of dy.
  if (gradients.scale || gradients.bias) {
    reduce(target,
           "x, dy, mean, variance, epsilon =>"
           "dscale = SUM(dy * (x - mean) / sqrt(variance + epsilon)), dbias = SUM(dy); dscale, dbias",
           {norm.x, dy, moments.mean, moments.variance, norm.epsilon}, shared_axes(gradients),
           {.per_row = {gradients.scale, gradients.bias}});
  }
  if (!gradients.x) return;
  // weighted() rounds the product as the sum did, so that they cancel exactly in a row of one. So would an fma, but
  // libclc 22's gives infinity.
  reduce(target,
         "x, dy, scale, mean, variance, n, epsilon => total = SUM(dy * scale), slope = SUM(dy * scale * (x - mean));"
         "inverse = 1 / sqrt(variance + epsilon), shift = total / n, tilt = slope / (n * (variance + epsilon));"
         "inverse * (weighted(dy, scale) - shift - (x - mean) * tilt)",
         {norm.x, dy, norm.scale, moments.mean, moments.variance, length_of(norm), norm.epsilon}, norm.axes,
         {.per_element = {gradients.x}});
}

void rms_norm(const Target& target, const Norm& norm, const View& y, const Output& inverse) {
  reduce(target,
         "x, scale, bias, n, epsilon => total = SUM(x * x); inverse = 1 / sqrt(total / n + epsilon);"
         "x * inverse * scale + bias, inverse",
         {norm.x, norm.scale, norm.bias, length_of(norm), norm.epsilon}, norm.axes,
         {.per_element = {y}, .per_row = {inverse}});
}

void rms_norm_grad(const Target& target, const Norm& norm, const View& inverse, const View& dy,
                   const NormGradients& gradients) {
  if (gradients.scale || gradients.bias) {
    reduce(target, "x, dy, inverse => dscale = SUM(dy * x * inverse), dbias = SUM(dy); dscale, dbias",
           {norm.x, dy, inverse}, shared_axes(gradients), {.per_row = {gradients.scale, gradients.bias}});
  }
  if (!gradients.x) return;
  reduce(target,
         "x, dy, scale, inverse, n => slope = SUM(dy * scale * x); tilt = slope * inverse * inverse / n;"
         "inverse * (dy * scale - x * tilt)",
         {norm.x, dy, norm.scale, inverse, length_of(norm)}, norm.axes, {.per_element = {gradients.x}});
}

void batch_norm(const Target& target, const Norm& norm, const Moments& running, double momentum, const View& y,
                const Moments& updated, const BatchStatistics& batch, const Epilogue& activation) {
  const Formula last = activation.formula.empty() ? "y => y" : activation.formula;
  Operands operands{norm.x,           norm.scale,      norm.bias,    running.mean,
                    running.variance, length_of(norm), norm.epsilon, momentum};
  for (const Operand& each : activation.operands) operands.push_back(each);
  reduce(target,
         {.near = plugged(
              "x, scale, bias, old_mean, old_variance, n, epsilon, keep =>"
              "total = SUM(x); mean = divided(total, n); spread = SUM(square(x - mean));"
              "inverse = 1 / sqrt(spread / n + epsilon), gain = inverse * scale; plugged((x - mean) * gain + bias, x),"
              "old_mean * keep + mean * (1 - keep), old_variance * keep + spread / n * (1 - keep), mean, inverse",
              last, 1),
          .online = plugged(
              "x, scale, bias, old_mean, old_variance, n, epsilon, keep => mean, spread, count = MOMENTS(x, 0, 1);"
              "inverse = 1 / sqrt(spread / n + epsilon), gain = inverse * scale; plugged((x - mean) * gain + bias, x),"
              "old_mean * keep + mean * (1 - keep), old_variance * keep + spread / n * (1 - keep), mean, inverse",
              last, 1)},
         operands, norm.axes,
         {.per_element = {y}, .per_row = {updated.mean, updated.variance, batch.mean, batch.inverse_deviation}});
}

void batch_norm_grad(const Target& target, const Norm& norm, const BatchStatistics& batch, const View& dy,
                     const NormGradients& gradients, const Epilogue& activation_grad) {
  Operands operands{norm.x, dy, norm.scale, norm.bias, batch.mean, batch.inverse_deviation, length_of(norm)};
  for (const Operand& each : activation_grad.operands) operands.push_back(each);
  reduce(target,
         plugged("x, dy, scale, bias, mean, inverse, n => gain = inverse * scale;"
                 "total = SUM(plugged(dy, (x - mean) * gain + bias)),"
                 "slope = SUM(plugged(dy, (x - mean) * gain + bias) * (x - mean));"
                 "shift = total / n, tilt = slope * inverse * inverse / n;"
                 "gain * (plugged(dy, (x - mean) * gain + bias) - shift - (x - mean) * tilt), slope * inverse, total",
                 activation_grad.formula.empty() ? "dy, y => dy" : activation_grad.formula, 2),
         operands, norm.axes, {.per_element = {gradients.x}, .per_row = {gradients.scale, gradients.bias}});
}

void shared_batch_norm(const Target& target, const Peers& peers, const Norm& norm, const Moments& running,
                       double momentum, const View& y, const Moments& updated, const BatchStatistics& batch) {
  const Temporary mine = three_per_row(target, norm);
  reduce(target, "x => mean, spread, n = MOMENTS(x, 0, 1); n, mean, spread", {norm.x}, norm.axes,
         {.per_row = {mine.at(0, 0), mine.at(0, 1), mine.at(0, 2)}});
  const Temporary all = from_all(target, peers, mine);
  reduce(target,
         "n, part_mean, part_spread, old_mean, old_variance, epsilon, keep =>"
         "mean, spread, count = MOMENTS(part_mean, part_spread, n);"
         "old_mean * keep + mean * (1 - keep), old_variance * keep + spread / count * (1 - keep), mean,"
         "1 / sqrt(spread / count + epsilon)",
         {all.at(1, 0), all.at(1, 1), all.at(1, 2), running.mean, running.variance, norm.epsilon, momentum},
         only_axis(0),
         {.per_row = {updated.mean.unsqueezed(0), updated.variance.unsqueezed(0), batch.mean.unsqueezed(0),
                      batch.inverse_deviation.unsqueezed(0)}});
  map(target, "x, mean, inverse, scale, bias => (x - mean) * (inverse * scale) + bias",
      {norm.x, batch.mean, batch.inverse_deviation, norm.scale, norm.bias}, {y});
}

void shared_batch_norm_grad(const Target& target, const Peers& peers, const Norm& norm, const BatchStatistics& batch,
                            const View& dy, const NormGradients& gradients) {
  const Temporary mine = three_per_row(target, norm);
  reduce(target,
         "x, dy, mean, inverse, n => total = SUM(dy), slope = SUM(dy * (x - mean)); n, total, slope, slope * inverse, "
         "total",
         {norm.x, dy, batch.mean, batch.inverse_deviation, length_of(norm)}, norm.axes,
         {.per_row = {mine.at(0, 0), mine.at(0, 1), mine.at(0, 2), gradients.scale, gradients.bias}});
  const Temporary all = from_all(target, peers, mine);
  reduce(target,
         "n, a, b, inverse => count = SUM(n), total = SUM(a), slope = SUM(b); total / count, slope * inverse * inverse "
         "/ count",
         {all.at(1, 0), all.at(1, 1), all.at(1, 2), batch.inverse_deviation}, only_axis(0),
         {.per_row = {mine.sliced(0, 0, 1), mine.sliced(0, 1, 1)}});
  map(target, "x, dy, scale, mean, inverse, shift, tilt => scale * inverse * (dy - shift - (x - mean) * tilt)",
      {norm.x, dy, norm.scale, batch.mean, batch.inverse_deviation, mine.at(0, 0), mine.at(0, 1)}, {gradients.x});
}

// The first gradient is scale * inverse * P(dy), where P takes from a row its mean and its part along the normalised x.
void norm_double_grad(const Target& target, const Norm& norm, const BatchStatistics& batch,
                      const NormDoubleGradient& given, const Output& dx, const Output& dscale, const Output& ddy) {
  std::array<Temporary, 5> by_row;
  for (Temporary& each : by_row) each = target.temporary(math_type(norm.x.dtype), batch.mean.shape);
  const auto& [mean_a, mean_d, a_along, d_along, joint] = by_row;
  const double share =
      given.frozen ? 0 : 1 / static_cast<double>(std::max<int64_t>(row_length(norm.x.shape, norm.axes), 1));
  reduce(target,
         "x, d, a, mean, r, share =>"
         "sa = SUM(a), sd = SUM(d), sax = SUM(a * (x - mean)), sdx = SUM(d * (x - mean)), sad = SUM(a * d);"
         "sa * share, sd * share, sax * r * share, sdx * r * share, r * (sad - (sa * sd + sax * r * sdx * r) * share)",
         {norm.x, given.dy, given.ddx, batch.mean, batch.inverse_deviation, share}, norm.axes,
         {.per_row = {mean_a, mean_d, a_along, d_along, joint}});
  map(target,
      "x, d, a, mean, r, scale, ddscale, ddbias, ma, md, ax, dx, joint, share =>"
      "h = (x - mean) * r, pa = a - ma - h * ax, pd = d - md - h * dx;"
      "r * (ddscale * pd - scale * (h * joint * share + r * (pa * dx + pd * ax))), scale * r * pa + ddscale * h + "
      "ddbias",
      {norm.x, given.dy, given.ddx, batch.mean, batch.inverse_deviation, norm.scale, given.ddscale, given.ddbias,
       mean_a, mean_d, a_along, d_along, joint, share},
      {dx, ddy});
  if (dscale) sum_to(target, joint, *dscale);
}

void frozen_batch_norm(const Target& target, const Norm& norm, const Moments& moments, const View& y) {
  // A square root for each element would cost more than moving it.
  const Temporary gain = target.temporary(math_type(y.dtype), moments.variance.shape);
  map(target, "variance, scale, epsilon => scale / sqrt(variance + epsilon)",
      {moments.variance, norm.scale, norm.epsilon}, {gain}, gain.dtype);
  map(target, "x, mean, gain, bias => (x - mean) * gain + bias", {norm.x, moments.mean, gain, norm.bias}, {y});
}

void frozen_batch_norm_grad(const Target& target, const Norm& norm, const Moments& moments, const View& dy,
                            const NormGradients& gradients) {
  reduce(target,
         "x, dy, scale, mean, variance, epsilon => total = SUM(dy), slope = SUM(dy * (x - mean));"
         "inverse = 1 / sqrt(variance + epsilon); dy * scale * inverse, slope * inverse, total",
         {norm.x, dy, norm.scale, moments.mean, moments.variance, norm.epsilon}, norm.axes,
         {.per_element = {gradients.x}, .per_row = {gradients.scale, gradients.bias}});
}

}  // namespace paddle_opencl::compute
