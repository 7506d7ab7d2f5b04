#include "compute/random/random.h"

#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

Operand numbering(const View& view) { return Operand::position(view.shape, dense_strides(view.shape)); }

}  // namespace

void uniform(const Target& target, RandomState state, double low, double high, const View& out) {
  // Rounding can carry the largest draws up to `high`.
  map(target,
      "ulong seed, ulong offset, ulong i, low, high => u = random_uniform(seed, offset, i);"
      "value = low * (1 - u) + high * u; where((value < high) & (value > low), value, low)",
      {state.seed, state.offset, numbering(out), low, high}, {out}, math_type(out.dtype));
}

void normal(const Target& target, RandomState state, double mean, double deviation, const View& out) {
  map(target, "ulong seed, ulong offset, ulong i, mean, deviation => mean + deviation * random_normal(seed, offset, i)",
      {state.seed, state.offset, numbering(out), mean, deviation}, {out}, math_type(out.dtype));
}

void uniform_integers(const Target& target, RandomState state, int64_t low, int64_t high, const View& out) {
  map(target, "ulong seed, ulong offset, ulong i, low, high => low + random_below(seed, offset, i, high - low)",
      {state.seed, state.offset, numbering(out), low, high}, {out}, DType::kInt64);
}

void dropout(const Target& target, RandomState state, double probability, double scale, const View& x, const View& out,
             const Output& kept) {
  map(target,
      "x, ulong seed, ulong offset, ulong i, p, scale => u = random_uniform(seed, offset, i);"
      "where(u >= p, x * scale, 0), where(u >= p, 1, 0)",
      {x, state.seed, state.offset, numbering(x), probability, scale}, {out, kept});
}

}  // namespace paddle_opencl::compute
