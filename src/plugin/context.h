#pragma once

#include <vector>

#include "compute/core/target.h"
#include "compute/formula/operand.h"
#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/common/int_array.h"
#include "paddle/phi/common/scalar.h"
#include "paddle/phi/core/dense_tensor.h"

namespace paddle_opencl::plugin {

using compute::Dims;
using compute::Operand;
using compute::Output;
using compute::View;
using phi::DataType;
using phi::DenseTensor;
using phi::IntArray;
using phi::Scalar;
using OptionalTensor = paddle::optional<DenseTensor>;
using Tensors = std::vector<const DenseTensor*>;

compute::DType dtype_of(DataType dtype);
// The dtype in which a float tensor's statistics and optimizer state are kept.
DataType wide_type(DataType dtype);
Dims shape_of(const DenseTensor& tensor);
template <class Range>
Dims to_dims(const Range& values) {
  return {std::begin(values), std::end(values)};
}
// An attribute as an operand beside tensors of `dtype`: whole for integers, or else real.
Operand number(const Scalar& value, DataType dtype);

// One call of a Paddle kernel: turns its tensors into views, and is the target of its engine calls.
class Context final : public compute::Target {
 public:
  explicit Context(const phi::CustomContext& paddle);

  const phi::CustomContext& paddle() const { return paddle_; }

  // Paddle compacts the inputs of ordinary kernels. The few kernels that it calls directly need strided().
  View view(const DenseTensor& tensor) const;
  View strided(const DenseTensor& tensor) const;
  // `fallback` if the tensor is absent.
  Operand view_or(const OptionalTensor& tensor, const Dims& shape, double fallback) const;

  // Gives `out` storage, which it may already share with an input. Its shape is the one Paddle inferred, unless given.
  View output(DenseTensor* out, DataType dtype) const;
  View output(DenseTensor* out, DataType dtype, const Dims& shape) const;
  // With the shape and dtype of `model`. Nothing if `out` is null, as unwanted gradients are.
  Output output_like(DenseTensor* out, const DenseTensor& model) const;
  // Makes `out` let go of storage that it shares with `input`, for results that cannot be written in its place.
  void separate(DenseTensor* out, const DenseTensor& input) const;

  // The values of a small tensor that holds sizes or seeds. Waits, if the tensor is on the device.
  std::vector<double> read(const DenseTensor& tensor) const;

 private:
  std::shared_ptr<void> allocate(int64_t bytes) const override;
  View located(const DenseTensor& tensor, const Dims& strides) const;

  const phi::CustomContext& paddle_;
  // Storage that separate() took away stays out of the pool until the call ends.
  mutable std::vector<std::shared_ptr<phi::Allocation>> retained_;
};

}  // namespace paddle_opencl::plugin
