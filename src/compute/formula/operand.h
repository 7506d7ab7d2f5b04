#pragma once

#include <concepts>

#include "compute/core/axes.h"

namespace paddle_opencl::compute {

// What a formula's parameter or result stands for.
struct Operand {
  enum class Kind : uint8_t { kAbsent, kTensor, kIndexed, kScalar, kPosition, kFaults };

  Kind kind = Kind::kAbsent;
  View view;                // a scalar keeps its bits in the offset, and a position its start
  int64_t largest_key = 0;  // of an indexed one
  bool is_random_state = false;

  // NOLINTBEGIN(google-explicit-constructor): so that a call lists its operands in braces
  Operand() = default;
  Operand(const View& tensor) : kind(Kind::kTensor), view(tensor) {}
  Operand(const Output& tensor) : kind(tensor ? Kind::kTensor : Kind::kAbsent), view(tensor.value_or(View{})) {}
  Operand(double value);
  template <std::integral Integer>
  Operand(Integer value) : Operand(Kind::kScalar, DType::kInt64, static_cast<int64_t>(value)) {}
  // NOLINTEND(google-explicit-constructor)

  // The number start + sum(index * step) at each index of `shape`, without any memory.
  static Operand position(const Dims& shape, const Dims& steps, int64_t start = 0);
  // The index along one axis of `shape`.
  static Operand index_along(const Dims& shape, int axis);
  // The element of `base` that lies further on by the operand before this one, a key: an int64 count of bytes. A
  // negative key gives 0. It is for real dtypes. A `table` comes first, and element() gives it positions instead.
  static Operand indexed(const View& base, int64_t largest_key);
  // A generator's seed, which its offset must follow. A kept launch can be given others.
  static Operand generator_seed(uint64_t seed);
  // The first argument of check_index().
  static Operand faults() { return {Kind::kFaults, DType::kInt64, 0}; }

  bool is_tensor() const { return kind == Kind::kTensor; }
  bool has_buffer() const { return is_tensor() || kind == Kind::kIndexed; }

 private:
  Operand(Kind of_kind, DType dtype, int64_t bits) : kind(of_kind) {
    view.dtype = dtype;
    view.offset = bits;
  }
};

using Operands = FixedVector<Operand, kMaxOperands>;

// The shape that they all broadcast to.
Dims common_shape(const Operands& operands);

}  // namespace paddle_opencl::compute
