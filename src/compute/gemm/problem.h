#pragma once

#include "compute/core/axes.h"
#include "compute/core/dialect.h"
#include "compute/formula/epilogue.h"
#include "compute/gemm/quantized.h"
#include "device/kernel.h"

namespace paddle_opencl::compute::gemm {

inline constexpr int kA = 0;
inline constexpr int kB = 1;
inline constexpr int kC = 2;
inline constexpr int kRangeRank = 5;

// These two are as in problem.cl.

// One index of the GEMM, which may run through several axes, innermost first.
struct Range {
  int64_t count = 1;
  int64_t rank = 0;
  std::array<int64_t, kRangeRank> size{};
  std::array<std::array<int64_t, kRangeRank>, 3> stride{};  // by operand
};

struct Problem {
  Range batch, m, n, k;
  std::array<int64_t, 3> offset{};
  std::array<int64_t, 2> end{};      // one past the last element that a and b may read, from their offsets
  std::array<int64_t, 2> along_k{};  // whether a and b are best read along k

  // A work-group takes share_m x share_n of c and share_k of the sum. Each split of k has its own copy of c.
  int64_t share_m = 0, share_n = 0, share_k = 0;
  int64_t split_stride = 0;
  int64_t block_m = 0, block_k = 0;  // what the CPU shape packs at a time

  int64_t splits() const { return ceil_div(k.count, share_k); }
  int64_t groups() const { return batch.count * ceil_div(m.count, share_m) * ceil_div(n.count, share_n) * splits(); }
};

// As in quantized.cl.
struct Packing {
  int64_t values = 0, scales = 0, columns = 0, depth = 0, group = 0;
};

// Products with at most this many rows read b once, where it lies.
inline constexpr int kMostThinRows = 4;

struct Variant {
  Dialect dialect;
  DType input;
  DType output;
  int thin_rows = 0;              // how many the thin kernel computes; 0 for the others
  int tile = 0;                   // on a CPU, the most k per block; on a GPU, the side of a group's tile
  std::array<bool, 2> along_k{};  // the CPU shape reads these from the problem instead
  int quantized_bits = 0;         // of b's elements
  DType scales = DType::kFloat32;
  enum class Units : uint8_t { kNone, kPlain, kNvidia } units = Units::kNone;
  Epilogue::Variant epilogue;  // only for the GPU's tiles

  Source source() const;
  friend auto operator<=>(const Variant&, const Variant&) = default;
};

// The axes in as few loops as possible, in the memory order of operand `lead`.
Range make_range(const Axes& loops, int lead);

struct Extras {
  const Quantized* quantized = nullptr;  // b then only has the shape of these weights
  const Epilogue* epilogue = nullptr;    // the columns are its channels
  View finished;                         // c, in the shape that the epilogue's operands broadcast against
};
// contract(), for real operands that are not empty and lie apart from c.
void multiply(const Target& target, const View& a, const View& b, const View& c, const Extras& extras = {});

// Each fills in the problem's shares and the variant's tiling. The first returns the local memory that it needs.
int64_t plan_for_cpu(const Capabilities& device, Problem& problem, Variant& variant);
void plan_for_gpu(const Capabilities& device, Problem& problem, Variant& variant);
// Whether the thin kernel can take the problem.
bool is_thin(const Problem& problem);
void plan_thin(const Capabilities& device, Problem& problem, Variant& variant);

}  // namespace paddle_opencl::compute::gemm
