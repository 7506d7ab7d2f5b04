#pragma once

#include "compute/epilogue/epilogue.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

// All operands broadcast against x. An absent scale is Operand(1.0), and an absent bias Operand(0.0).
struct Norm {
  View x;
  AxisSet axes;  // over which the statistics are taken
  Operand scale;
  Operand bias;
  double epsilon;
};

struct NormGradients {
  Output x;
  Output scale;
  Output bias;
};

struct Moments {
  View mean;
  View variance;
};

// Scale and bias may vary along any axes: this is group and instance normalisation too.
void layer_norm(const Target& target, const Norm& norm, const View& y, const Output& mean, const Output& variance);
void layer_norm_grad(const Target& target, const Norm& norm, const Moments& moments, const View& dy,
                     const NormGradients& gradients);

// Without the mean. `inverse` is one over each row's root mean square.
void rms_norm(const Target& target, const Norm& norm, const View& y, const Output& inverse);
// Of x + shift + residual, which `sum` gets.
void residual_rms_norm(const Target& target, const Norm& norm, const Operand& shift, const Operand& residual,
                       const View& y, const Output& sum, const Output& inverse);
void rms_norm_grad(const Target& target, const Norm& norm, const View& inverse, const View& dy,
                   const NormGradients& gradients);

// In the rest, scale and bias have one value for each row, that is, each channel.
struct BatchStatistics {
  View mean;
  View inverse_deviation;
};

// Normalises by the batch's own statistics, and moves the running ones towards them. The gradient of an activation
// takes dy, the normalised value and then its operands.
void batch_norm(const Target& target, const Norm& norm, const Moments& running, double momentum, const View& y,
                const Moments& updated, const BatchStatistics& batch, const Epilogue& activation = {});
void batch_norm_grad(const Target& target, const Norm& norm, const BatchStatistics& batch, const View& dy,
                     const NormGradients& gradients, const Epilogue& activation_grad = {});
// If the activation begins by adding a residual, whose gradient is `dnormed`. The result's gradient is dy + more_dy.
void residual_batch_norm_grad(const Target& target, const Norm& norm, const BatchStatistics& batch, const View& dy,
                              const Operand& more_dy, const NormGradients& gradients, const Epilogue& activation_grad,
                              const View& dnormed);
// Batch norm over a batch of which other processes hold parts. `gather(mine, all)` stacks a tensor from each of them.
struct Peers {
  int64_t count;
  std::function<void(const View&, const View&)> gather;
};
void shared_batch_norm(const Target& target, const Peers& peers, const Norm& norm, const Moments& running,
                       double momentum, const View& y, const Moments& updated, const BatchStatistics& batch);
// The gradients of scale and bias are this process's share.
void shared_batch_norm_grad(const Target& target, const Peers& peers, const Norm& norm, const BatchStatistics& batch,
                            const View& dy, const NormGradients& gradients);

// The gradients of a gradient of batch or instance normalisation. `ddx`, `ddscale` and `ddbias` are those of its
// results, or 0. The statistics are constants if `frozen`.
struct NormDoubleGradient {
  View dy;
  Operand ddx, ddscale, ddbias;
  bool frozen = false;
};
void norm_double_grad(const Target& target, const Norm& norm, const BatchStatistics& batch,
                      const NormDoubleGradient& given, const Output& dx, const Output& dscale, const Output& ddy);

// Normalises by given statistics.
void frozen_batch_norm(const Target& target, const Norm& norm, const Moments& moments, const View& y);
void frozen_batch_norm_grad(const Target& target, const Norm& norm, const Moments& moments, const View& dy,
                            const NormGradients& gradients);

}  // namespace paddle_opencl::compute
