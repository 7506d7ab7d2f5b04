#include "compute/copy/cast.h"

#include <bit>
#include <cmath>
#include <limits>

#include "compute/copy/copy.h"
#include "compute/core/memo.h"
#include "compute/formula/composer.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

constexpr Formulas kAdd = elementwise("add").value;

Formula sum_of_terms(size_t count) {
  return memoized(count, [&] {
    Composer composer;
    std::vector<Expr> terms(count);
    for (Expr& term : terms) term = composer.input();
    Expr sum = terms[0];
    for (size_t i = 1; i < count; ++i) sum = composer.apply(kAdd.real, {sum, terms[i]});
    return composer.finish({sum});
  });
}

bool emulated(const Target& target, const View& view) {
  return view.dtype == DType::kFloat64 && !target.capabilities().float64;
}

void cast_to_emulated(const Target& target, const View& from, const View& to) {
  Formula formula = from.dtype == DType::kUInt64 ? "x => soft_from_unsigned(x)" : "x => soft_from_signed(x)";
  if (is_float(from.dtype)) formula = "float x => soft_from_float(x)";
  map(target, formula, {from}, {to.bits()}, DType::kUInt64);
}

template <class Integer>
void cast_emulated_to_integer(const Target& target, const View& from, const View& to) {
  using Limits = std::numeric_limits<Integer>;
  const uint64_t below = -static_cast<uint64_t>(Limits::min());
  map(target, "x, below, above => soft_to_integer(x, below, above)", {from.bits(), below, Limits::max()}, {to});
}

void cast_from_emulated(const Target& target, const View& from, const View& to) {
  if (to.dtype == DType::kFloat32) {
    map(target, "x => soft_to_float(x, false)", {from.bits()}, {to});
  } else if (is_float(to.dtype)) {
    map(target, "x => soft_to_float(x, true)", {from.bits()}, {to});
  } else if (to.dtype == DType::kBool) {
    map(target, "x => x << 1", {from.bits()}, {to});
  } else if (to.dtype == DType::kUInt64) {
    cast_emulated_to_integer<uint64_t>(target, from, to);
  } else if (to.dtype == DType::kInt64) {
    cast_emulated_to_integer<int64_t>(target, from, to);
  } else if (to.dtype == DType::kUInt32) {
    cast_emulated_to_integer<uint32_t>(target, from, to);
  } else {
    cast_emulated_to_integer<int32_t>(target, from, to);
  }
}

}  // namespace

void cast(const Target& target, const View& from, const View& to) {
  if (from.dtype == to.dtype) {
    copy(target, from, to);
  } else if (is_complex(from.dtype) && is_complex(to.dtype)) {
    cast(target, from.parts(), to.parts());
  } else if (is_complex(to.dtype)) {
    cast(target, from, to.real());
    zero(target, to.imaginary());
  } else if (is_complex(from.dtype) && to.dtype == DType::kBool) {
    map(target, "re, im => (re | im) << 1", {from.real().bits(), from.imaginary().bits()}, {to});
  } else if (is_complex(from.dtype)) {
    cast(target, from.real(), to);
  } else if (emulated(target, from)) {
    cast_from_emulated(target, from, to);
  } else if (emulated(target, to)) {
    cast_to_emulated(target, from, to);
  } else {
    map(target, "x => x", {from}, {to});
  }
}

Temporary with_dtype(const Target& target, const View& from, DType dtype) {
  if (from.dtype == dtype) return {from, nullptr};
  Temporary result = target.temporary(dtype, from.shape);
  cast(target, from, result);
  return result;
}

Temporary conjugated(const Target& target, const View& from) {
  if (!is_complex(from.dtype)) return {from, nullptr};
  return mapped(target, elementwise("conj").formula(DType::kComplex64), {from}, from.dtype);
}

void fill_rounded(const Target& target, const View& to, double value) {
  // Rounded to odd, as in convert.cl.
  auto single = static_cast<float>(value);
  if (single != value && std::bit_cast<uint32_t>(single) % 2 == 0) {
    single = std::nextafter(single, value > single ? INFINITY : -INFINITY);
  }
  map(target, "value => value", {single}, {to}, DType::kFloat32);
}

void add(const Target& target, const View& x, const View& y, const View& out) {
  if (x.dtype != out.dtype || y.dtype != out.dtype) {
    map(target, kAdd.for_type(out.dtype), {x, y}, {out}, math_type(out.dtype));
  } else if (is_complex(out.dtype)) {
    add(target, x.parts(), y.parts(), out.parts());
  } else if (emulated(target, out)) {
    map(target, "x, y => soft_add(x, y)", {x.bits(), y.bits()}, {out.bits()});
  } else {
    map(target, kAdd.real, {x, y}, {out});
  }
}

void add_all(const Target& target, std::span<const View> terms, const View& out) {
  constexpr size_t kMostTerms = 8;
  if (terms.size() < 2) {
    if (terms.empty()) {
      zero(target, out);
    } else {
      cast(target, terms[0], out);
    }
    return;
  }
  const size_t most = emulated(target, out) ? 2 : kMostTerms;
  // The partial sums must not round, nor overwrite a term.
  const Temporary partial = target.temporary(working_type(out.dtype), terms.size() > most ? out.shape : Dims{0});
  for (size_t next = 1, count = 0; next < terms.size(); next += count - 1) {
    count = std::min(most, terms.size() - next + 1);
    const View& first = next == 1 ? terms[0] : partial;
    const View& to = next + count - 1 == terms.size() ? out : partial;
    if (count == 2) {
      add(target, first, terms[next], to);
      continue;
    }
    Operands inputs{first.parts()};
    for (const View& term : terms.subspan(next, count - 1)) inputs.push_back(term.parts());
    map(target, sum_of_terms(count), inputs, {to.parts()}, math_type(out.dtype));
  }
}

}  // namespace paddle_opencl::compute
