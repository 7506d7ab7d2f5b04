#include "compute/fft/fft.h"

#include <bit>

#include "compute/copy/copy.h"
#include "compute/map/formulas.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

// A pass costs its radix in products for each element.
constexpr int64_t kUsualRadix = 16;
constexpr int64_t kLargestRadix = 127;
constexpr std::string_view kMultiply = formulas_of("multiply").complex;

// 0 if all prime factors are too large.
int64_t radix_for(int64_t length) {
  for (int64_t radix = kUsualRadix; radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  for (int64_t radix = kUsualRadix; radix <= kLargestRadix; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

bool factors_well(int64_t length) {
  return length == 1 || (radix_for(length) != 0 && factors_well(length / radix_for(length)));
}

// One pass of Stockham's algorithm on [outer, length, inner]: joins `radix` transforms of length `done` into one.
Temporary stockham_pass(const Target& target, const View& x, int64_t done, int64_t radix, int sign) {
  const auto [outer, length, inner] = std::array{x.shape[0], x.shape[1], x.shape[2]};
  const Temporary roots = target.temporary(x.dtype, {radix, radix * done});
  map(target, "long part, long frequency, long n, long sign => complex_twiddle(part * frequency * sign, n)",
      {Operand::index_along(roots.shape, 0), Operand::index_along(roots.shape, 1), radix * done, sign}, {roots},
      math_type(x.dtype));
  const int64_t rest = length / (radix * done);
  Temporary y = target.temporary(x.dtype, x.shape);
  reduce(target,
         "complex z, complex w => re = SUM(z.re * w.re - z.im * w.im), im = SUM(z.re * w.im + z.im * w.re); "
         "complex_of(re, im)",
         {x.reshaped({outer, radix, rest, 1, done, inner}), roots.reshaped({radix, 1, radix, done, 1})}, only_axis(1),
         {.per_row = {y.reshaped({outer, 1, rest, radix, done, inner})}});
  return y;
}

// Bluestein's algorithm: between two chirps, the transform is a convolution, which can have a convenient length.
Temporary bluestein(const Target& target, const View& x, int sign) {
  const int64_t length = x.shape[1];
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  const Temporary chirp = target.temporary(x.dtype, {1, padded, 1});
  map(target,
      "long i, long n, long padded, long sign => long k = min(i, padded - i); complex_twiddle(k * k * sign, 2 * n)",
      {Operand::index_along(chirp.shape, 1), length, padded, -sign}, {chirp}, math_type(x.dtype));
  const auto head = [&](const View& view) { return view.sliced(1, 0, length); };
  Temporary signal = target.temporary(x.dtype, {x.shape[0], padded, x.shape[2]});
  zero(target, signal);
  constexpr std::string_view kDechirp =
      "complex z, complex chirp, scale => complex_scale(complex_chain(z, chirp), scale)";
  map(target, kDechirp, {x, head(chirp), 1.0}, {head(signal)});
  signal = fft(target, signal, 1, true);
  map(target, kMultiply, {signal, fft(target, chirp, 1, true)}, {signal});
  Temporary y = target.temporary(x.dtype, x.shape);
  map(target, kDechirp, {head(fft(target, signal, 1, false)), head(chirp), 1.0 / static_cast<double>(padded)}, {y});
  return y;
}

}  // namespace

Temporary fft(const Target& target, const Temporary& x, int axis, bool forward) {
  if (x.empty()) return x;
  const int64_t length = x.shape[axis];
  const int sign = forward ? -1 : 1;
  Temporary y{x.around(axis), x.owner};
  if (factors_well(length)) {
    for (int64_t done = 1; done < length; done *= radix_for(length / done)) {
      y = stockham_pass(target, y, done, radix_for(length / done), sign);
    }
  } else {
    y = bluestein(target, y, sign);
  }
  return {y.reshaped(x.shape), y.owner};
}

}  // namespace paddle_opencl::compute
