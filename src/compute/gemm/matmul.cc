#include "compute/gemm/matmul.h"

#include "compute/gemm/multiply.h"

namespace paddle_opencl::compute {

void matmul(const Target& target, const View& x, const View& y, const View& out, Scaling scaling) {
  require(x.shape.back() == y.shape[y.rank() - 2], "cannot multiply {} by {}: {} columns meet {} rows", x.shape,
          y.shape, x.shape.back(), y.shape[y.rank() - 2]);
  const int rank = std::max({x.rank(), y.rank(), out.rank()});
  // [..., m, k, 1] times [..., 1, k, n] into [..., m, 1, n]
  contract(target, x.with_rank(rank).unsqueezed(rank), y.with_rank(rank).unsqueezed(rank - 2),
           out.with_rank(rank).unsqueezed(rank - 1), scaling);
}

void matmul(const Target& target, const View& x, const View& y, const Epilogue& epilogue, const View& out) {
  const bool fits = !x.empty() && !y.empty() && x.shape[1] == y.shape[0] && x.dtype == y.dtype;
  // A CPU's general product has no epilogue, and finds the sums in its cache.
  const bool fuses = fits && (!target.capabilities().cpu_style() || out.dtype != math_type(out.dtype));
  with_epilogue(target, epilogue, out, fuses, [&](const View& to, const Epilogue& fused) {
    if (fused.formula.empty()) {
      matmul(target, x, y, to);
    } else {
      gemm::multiply(target, x.unsqueezed(2), y.unsqueezed(0), to.unsqueezed(1), {.epilogue = &fused, .finished = &to});
    }
  });
}

}  // namespace paddle_opencl::compute
