#pragma once

#include "compute/core/config.h"
#include "compute/core/target.h"
#include "compute/formula/formula.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// How a vector's lanes lie in an operand: its layout class.
enum class Access : uint8_t { kBroadcast, kContiguous, kStrided };

// What a program needs to know of one operand.
struct Slot {
  Operand::Kind kind = Operand::Kind::kAbsent;
  DType dtype = DType::kFloat32;
  Access access = Access::kBroadcast;
  friend auto operator<=>(const Slot&, const Slot&) = default;
};

// A formula with the types and layout classes of its operands: inputs, then outputs.
struct Signature {
  KernelConfig config;
  FixedVector<Slot, kMaxOperands> slots;
  int inputs = 0;
  Formula formula;
  friend auto operator<=>(const Signature&, const Signature&) = default;
};

// The operands of one launch of a formula: the part of planning that the map and reduce engines share.
class Binding {
 public:
  // T is `math`, or by default the math type of the first input.
  Binding(const Target& target, Formula formula, const Operands& inputs, std::optional<DType> math);
  void add_outputs(const Operands& outputs);

  const Operands& operands() const { return operands_; }
  // The shape that all operands broadcast to, and one of its axes.
  const Dims& shape() const { return shape_; }
  Axis axis(int index) const;

  // Whether its launch can be a job of a batch, and is small enough to gain by that.
  bool suits_batch() const;

  // The bytes of the distinct elements that one pass over the shape reads, or writes.
  int64_t bytes_read() const { return bytes_of(0, inputs_); }
  int64_t bytes_written() const { return bytes_of(inputs_, operands_.size()); }

  // For a kernel whose vectors run along `lanes`.
  Signature signature(const Axis& lanes) const;
  // Adds the BUFFERS and Geometry of operands.cl.
  void add_arguments(Arguments& arguments, AxisGroups groups) const;

 private:
  void add(const Operand& operand);
  int64_t bytes_of(int first, int end) const;

  const Target& target_;
  Formula formula_;
  DType math_;
  int inputs_;
  Operands operands_;
  Dims shape_;
};

}  // namespace paddle_opencl::compute
