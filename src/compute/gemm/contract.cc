#include "compute/gemm/contract.h"

#include "compute/copy/copy.h"
#include "compute/gemm/complex_product.formula.h"
#include "compute/gemm/multiply.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

void without_terms(const Target& target, const View& c, Scaling scaling) {
  if (scaling.beta == 0) {
    zero(target, c);
  } else {
    map(target, "c, beta => beta * c", {c.parts(), scaling.beta}, {c.parts()});
  }
}

void contract_complex(const Target& target, const View& a, const View& b, const View& c, Scaling scaling) {
  const Temporary parts = target.temporary(math_type(c.dtype), {4, c.size()});
  const auto part = [&](int i) { return parts.at(0, i).reshaped(c.shape); };
  for (int i = 0; i < 4; ++i) {
    contract(target, i < 2 ? a.real() : a.imaginary(), i % 2 == 0 ? b.real() : b.imaginary(), part(i),
             {.alpha = scaling.alpha});
  }
  if (scaling.beta == 0) {
    map(target, "rr, ri, ir, ii => complex_of(rr - ii, ri + ir)", {part(0), part(1), part(2), part(3)}, {c});
  } else {
    map(target,
        formulas::add_complex_product{.re_re = part(0),
                                      .re_im = part(1),
                                      .im_re = part(2),
                                      .im_im = part(3),
                                      .old_re = c.real(),
                                      .old_im = c.imaginary(),
                                      .beta = scaling.beta},
        {.sum = c});
  }
}

void contract_real(const Target& target, const View& a, const View& b, const View& c, Scaling scaling) {
  constexpr int64_t kTiny = 8, kMany = 64;
  const gemm::Problem problem = gemm::make_problem(target.capabilities(), a, b, c, {.scaling = scaling});
  // A GPU's product gives each matrix a work-group, which tiny ones would leave idle.
  if (!target.capabilities().cpu_style() && problem.batch.count >= kMany && scaling.alpha == 1 && scaling.beta == 0 &&
      std::max({problem.m.count, problem.n.count, problem.k.count}) <= kTiny) {
    // The first operand, which is never read, has the walk follow the result's order.
    const Dims shape = broadcast_shapes(broadcast_shapes(a.shape, b.shape), c.shape);
    sum_to(target, "order, a, b => a * b", {c.broadcast_to(shape), a, b}, c);
  } else {
    gemm::multiply(target, problem);
  }
}

}  // namespace

void contract(const Target& target, const View& a, const View& b, const View& c, Scaling scaling) {
  require(a.dtype == b.dtype && (c.dtype == a.dtype || c.dtype == working_type(a.dtype)),
          "cannot multiply {} and {} into {}", info(a.dtype).name, info(b.dtype).name, info(c.dtype).name);
  if (a.empty() || b.empty() || c.empty()) {
    without_terms(target, c, scaling);
  } else if (is_complex(c.dtype)) {
    contract_complex(target, a, b, c, scaling);
  } else if (overlap(a, c) || overlap(b, c)) {
    const Temporary aside = scaling.beta == 0 ? target.temporary(c.dtype, c.shape) : cloned(target, c);
    gemm::multiply(target, a, b, aside, {.scaling = scaling});
    copy(target, aside, c);
  } else {
    contract_real(target, a, b, c, scaling);
  }
}

void contract(const Target& target, const View& a, const Quantized& weights, const View& c, Scaling scaling) {
  require(a.shape[1] == weights.depth(), "x has {} features, but the weight has {}", a.shape[1], weights.depth());
  if (a.empty() || c.empty()) return without_terms(target, c, scaling);
  View outline = weights.values;
  outline.shape = {1, weights.depth(), weights.columns()};
  outline.strides = {0, 1, weights.depth()};
  gemm::multiply(target, a.unsqueezed(2), outline, c.unsqueezed(1), {.scaling = scaling, .quantized = &weights});
}

}  // namespace paddle_opencl::compute
