#include "compute/gemm/matmul.h"

namespace paddle_opencl::compute {

void matmul(const Target& target, const View& x, const View& y, const View& out, Scaling scaling) {
  require(x.shape.back() == y.shape[y.rank() - 2], "cannot multiply {} by {}: {} columns meet {} rows", x.shape,
          y.shape, x.shape.back(), y.shape[y.rank() - 2]);
  const int rank = std::max({x.rank(), y.rank(), out.rank()});
  // [..., m, k, 1] times [..., 1, k, n] into [..., m, 1, n]
  contract(target, x.with_rank(rank).unsqueezed(rank), y.with_rank(rank).unsqueezed(rank - 2),
           out.with_rank(rank).unsqueezed(rank - 1), scaling);
}

}  // namespace paddle_opencl::compute
