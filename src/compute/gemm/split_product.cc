#include "compute/gemm/split_product.h"

#include "compute/formula/composer.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

int64_t splits_for(const Capabilities& device, int64_t rows, const View& weights) {
  constexpr int64_t kShortestSplit = 128, kSumsPerCore = 16 << 10;
  const int64_t depth = weights.shape[1], sums = weights.shape[0] * rows * weights.shape[2];
  if (device.cpu_style() || device.most_buffers || sums == 0) return 1;
  int64_t splits = 1;
  while (depth % (2 * splits) == 0 && depth / (2 * splits) >= kShortestSplit &&
         splits * sums < kSumsPerCore * device.compute_units) {
    splits *= 2;
  }
  return splits;
}

}  // namespace

SplitProduct::SplitProduct(const Target& target, int64_t rows, const View& weights)
    : target_(target),
      weights_(weights),
      parts_(target.temporary(weights.dtype, {splits_for(target.capabilities(), rows, weights), weights.shape[0], rows,
                                              weights.shape[2]})) {}

void SplitProduct::multiply(const View& x) const {
  const int64_t splits = parts_.shape[0];
  if (splits == 1) return matmul(target_, x, weights_, parts());
  matmul(target_, x.split(2, splits).moved(2, 0), weights_.split(1, splits).moved(1, 0), parts_);
}

void SplitProduct::map(Formula formula, Operands inputs, int first, int end, Operands outputs) const {
  if (parts_.shape[0] == 1) return compute::map(target_, formula, inputs, outputs);
  inputs[0].view = inputs[0].view.broadcast_to(inputs[first].view.shape);
  for (Operand& each : outputs) {
    if (each.is_tensor()) each.view = each.view.unsqueezed(0);
  }
  reduce(target_, after_sums(formula, first, end), inputs, only_axis(0), {.per_row = outputs});
}

}  // namespace paddle_opencl::compute
