#pragma once

#include <vector>

#include "compute/core/target.h"
#include "compute/formula/operand.h"
#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/common/int_array.h"
#include "paddle/phi/common/scalar.h"
#include "paddle/phi/core/dense_tensor.h"

namespace paddle_opencl::compute::formulas {}

namespace paddle_opencl::plugin {

namespace formulas = compute::formulas;

using compute::Dims;
using compute::DType;
using compute::normalize_axis;
using compute::Operand;
using compute::Output;
using compute::Temporary;
using compute::View;
using phi::DataType;
using phi::DenseTensor;
using phi::IntArray;
using phi::Scalar;

// The arguments of Paddle's kernels.
using In = const DenseTensor&;
using Out = DenseTensor*;
using Maybe = const paddle::optional<DenseTensor>&;
using Ins = const std::vector<const DenseTensor*>&;
using MaybeIns = const paddle::optional<std::vector<const DenseTensor*>>&;
using Outs = std::vector<DenseTensor*>;
using Ints = const std::vector<int>&;
using Longs = const std::vector<int64_t>&;
using Floats = const std::vector<float>&;
using Text = const std::string&;

DType dtype_of(DataType dtype);
DataType paddle_type(DType dtype);
// The dtype in which a float tensor's statistics and optimizer state are kept.
DataType wide_type(DataType dtype);
Dims shape_of(In tensor);
bool on_device(In tensor);
template <class Range>
Dims to_dims(const Range& values) {
  return {std::begin(values), std::end(values)};
}
inline Dims to_dims(const IntArray& values) { return to_dims(values.GetData()); }
// An attribute as an operand beside tensors of `dtype`: whole for integers, or else real.
Operand number(const Scalar& value, DataType dtype);

class Capture;

Stream& stream_of(const phi::CustomContext& context);

// One call of a Paddle kernel: turns its tensors into views, and is the target of its engine calls.
class Context final : public compute::Target {
 public:
  // With `takes_views`, Paddle has left the tensors as they are, outputs in place too. `lowered` stands in for the
  // device's capabilities.
  explicit Context(const phi::CustomContext& paddle, bool takes_views = false, const Capabilities* lowered = nullptr);

  const phi::CustomContext& paddle() const { return paddle_; }
  // Null unless the call is being recorded.
  Capture* capture() const { return capture_.get(); }

  // Paddle compacts the inputs of ordinary kernels. The few kernels that it calls directly need strided().
  View view(In tensor) const;
  View strided(In tensor) const;
  Output view(Maybe tensor) const { return tensor ? Output(view(*tensor)) : std::nullopt; }
  // `fallback` if the tensor is absent.
  Operand view_or(Maybe tensor, const Dims& shape, double fallback) const;

  // Gives `out` storage, which it may already share with an input. Its shape is the one Paddle inferred, unless given.
  View output(Out out, DataType dtype) const;
  View output(Out out, DataType dtype, const Dims& shape) const;
  // With the shape and dtype of `model`. Nothing if `out` is null, as unwanted gradients are.
  Output output_like(Out out, In model) const;
  // A copy of `source` to be changed further, which costs nothing if the op runs in place.
  View output_from(Out out, In source) const;
  // Zeros, in the shape of `model`, whose data may be gone.
  View zeros(Out out, DataType dtype, In model) const;
  // Makes `out` let go of storage that it shares with `input`, for results that cannot be written in its place.
  void separate(Out out, In input) const;

  // Copies from the host, or from the device in order.
  void assign(Out out, In source) const;

 private:
  std::shared_ptr<void> allocate(int64_t bytes) const override;
  void* allocate(Out out, DataType dtype) const;
  View located(In tensor, const Dims& strides) const;

  const phi::CustomContext& paddle_;
  bool takes_views_;
  std::shared_ptr<Capture> capture_;
  // Storage that stays out of the pool until the call ends.
  mutable std::vector<std::shared_ptr<void>> retained_;
};

// float64, where the device has it.
inline DType finest_float(const Context& ctx) { return ctx.capabilities().float64 ? DType::kFloat64 : DType::kFloat32; }

}  // namespace paddle_opencl::plugin
