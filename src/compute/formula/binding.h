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

  int outputs() const { return operands_.size() - inputs_; }
  // Whether its launch can be a job of a batch, and is small enough to gain by that.
  bool suits_batch() const;

  // The bytes that one walk over the shape moves, if it takes the terms of `pass` and writes the first `results`. It is
  // 0 unless costs are being counted.
  int64_t bytes_of_walk(std::optional<int> pass, int results) const;

  // For a kernel whose vectors run along `lanes`.
  Signature signature(const Axis& lanes) const;
  // Adds the BUFFERS and Geometry of operands.cl.
  void add_arguments(Arguments& arguments, AxisGroups groups) const;

 private:
  void add(const Operand& operand);
  int64_t bytes_of(const Operand& operand) const;
  bool is_key(int position) const {
    return position + 1 < operands_.size() && operands_[position + 1].kind == Operand::Kind::kIndexed;
  }

  const Target& target_;
  Formula formula_;
  DType math_;
  int inputs_;
  Operands operands_;
  Dims shape_;
};

}  // namespace paddle_opencl::compute
