#pragma once

#include "compute/core/axes.h"
#include "compute/epilogue/epilogue.h"
#include "compute/gemm/contract.h"
#include "compute/gemm/gemm_params.cl.h"
#include "compute/units/dots.h"

namespace paddle_opencl::compute::gemm {

// What a range has strides for.
inline constexpr int kA = OF_A;
inline constexpr int kB = OF_B;
inline constexpr int kC = OF_C;
inline constexpr int kPartial = 3;  // a dense tensor of c's shape, for partial sums
inline constexpr int kPlace = 4;    // see Padding
inline constexpr int kStrides = 5;

inline constexpr int kRangeRank = RANGE_RANK;

// One index of the GEMM, which may run through several axes, innermost first.
struct Range {
  int64_t count = 1;
  int rank = 0;
  std::array<int64_t, kRangeRank> size{};
  std::array<std::array<int64_t, kRangeRank>, kStrides> stride{};

  // How many of the first elements are neighbours in an operand, forwards.
  int64_t run(int operand) const;
};

// The axes as they are, or in as few loops as possible, in the memory order of operand `lead`.
Range make_range(const Axes& axes);
Range make_range(const Axes& axes, int lead);

// For an operand that reaches outside its image, where it counts as zero. An element's place is its coordinates, packed
// into fields of bits, and so is linear in its indices as its offset is. A coordinate below zero sets the top bit of
// its field, and one past the image does once `lift` is added. One test therefore serves all axes.
struct Padding {
  int64_t top_bits = 0;
  int64_t lift = 0;
  View places;  // of bytes, in no buffer: each offset is the place of that element of the operand
};

// Along one axis of a strided convolution's input gradient. See phases.cl.
struct PhaseAxis {
  int64_t size = 1, taps = 1, stride = 1, dilation = 1, origin = 0;
  std::array<int64_t, kStrides> unit{};  // strides: the filter's for a tap, and c's and kPartial's for a pixel

  int64_t count() const { return std::min(stride, size); }
  int64_t tap_step() const;  // between the taps of a phase
};

// Each entry of the batch has its own part of m or of k. That range has one axis, as long as the longest part.
struct Ragged {
  int range = NOT_RAGGED;
  View parts;  // dense int64 [batch, 2]: the start and the count
};

// In the GPU style, a and b may be uint32 words of int8 levels that lie along k. Their sums become floats.
struct Words {
  DotForm form;
  uint32_t padding = 0;  // in place of zero
};

// All that a product may have besides its three views.
struct Extras {
  Scaling scaling;
  const Quantized* quantized = nullptr;  // b then has the shape of these weights, and the start of their values
  const Padding* padding = nullptr;      // only in the GPU style
  int padded = kB;
  const Epilogue* epilogue = nullptr;  // the columns are its channels
  const View* finished = nullptr;      // c, in the shape that the epilogue's operands broadcast against
  const Words* words = nullptr;
};

inline constexpr int kMostFewRows = 4;

struct Problem {
  Range batch, m, n, k;
  View a, b, c;
  Extras extras;
  // If any, the padded operand's lines and k have them as their axes 1 to 3, at the size of the largest phase.
  FixedVector<PhaseAxis, 3> phases;
  Ragged ragged;

  const View& input(int operand) const { return operand == kA ? a : b; }
  const Range& lines(int operand) const { return operand == kA ? m : n; }
  bool padded(int operand) const { return extras.padding != nullptr && extras.padded == operand; }
  DType math() const { return extras.words != nullptr || is_float(a.dtype) ? sum_type(c.dtype) : math_type(c.dtype); }
  int64_t phase_count() const;
  int64_t multiply_adds() const { return batch.count * m.count * n.count * k.count * phase_count(); }
  // Whether it has so few rows that b is best read once, where it lies.
  bool has_few_rows(int64_t most = kMostFewRows) const;
};

// Sorts the axes into ranges, in the order that the device reads best. a and b may change places.
Problem make_problem(const Capabilities& device, const View& a, const View& b, const View& c, const Extras& extras);

}  // namespace paddle_opencl::compute::gemm
