// Products of sparse matrices with dense ones. A batch is one matrix with blocks along its diagonal.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "compute/sparse/entries.formula.h"
#include "compute/sparse/product.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/sparse/pattern.h"

namespace paddle_opencl::plugin {
namespace {

class Blocks {
 public:
  template <class Sparse>
  Blocks(const Context& ctx, const Sparse& x) : ctx_(ctx), shape_(whole_shape(x)) {
    const Pattern pattern = pattern_of(ctx, x);
    require(shape_.size() >= 2 && pattern.shape == shape_,
            "needs matrices whose axes are all sparse, but got shape {} with {} of them", shape_, pattern.shape.size());
    places_ = ctx.temporary(DType::kInt64, {2, pattern.count()});
    compute::map(ctx,
                 formulas::block_diagonal_entry{.position = pattern.positions, .rows = rows(), .columns = columns()},
                 {.row = places_.at(0, 0), .column = places_.at(0, 1)});
    values_ = ctx.temporary(math_type(dtype_of(x.values().dtype())), {pattern.count()});
  }

  int64_t rows() const { return shape_[shape_.size() - 2]; }
  int64_t columns() const { return shape_.back(); }
  // That of a dense batch beside this one.
  Dims shape(int64_t height, int64_t width) const {
    Dims sizes = shape_;
    sizes[sizes.size() - 2] = height;
    sizes.back() = width;
    return sizes;
  }

  compute::Entries with(In values, double scale = 1) const {
    compute::map(ctx_, "x, y => x * y", {ctx_.view(values), scale}, {values_});
    return entries();
  }
  // x y^T at the entries.
  void sample(const View& x, const View& y, double scale, const View& to) const {
    compute::multiply_sampled(ctx_, x.matrix(), y.matrix(), entries());
    compute::map(ctx_, "x, y => x * y", {values_, scale}, {to});
  }

 private:
  compute::Entries entries() const {
    return {.rows = places_.at(0, 0), .columns = places_.at(0, 1), .values = values_};
  }

  const Context& ctx_;
  Dims shape_;
  Temporary places_, values_;
};

// A vector is a column.
View columns_of(const View& view) { return view.rank() == 1 ? view.unsqueezed(1) : view; }

Dims product_shape(const Blocks& blocks, In y) {
  const Dims given = shape_of(y);
  const int64_t width = given.size() == 1 ? 1 : given.back();
  require(columns_of({.shape = given, .strides = given}).shape == blocks.shape(blocks.columns(), width),
          "sparse matrices of shape {} cannot multiply shape {}", blocks.shape(blocks.rows(), blocks.columns()), given);
  return given.size() == 1 ? Dims{blocks.rows()} : blocks.shape(blocks.rows(), width);
}

template <class Sparse>
void matmul(const Context& ctx, const Sparse& x, In y, Out out) {
  const Blocks blocks(ctx, x);
  const View to = ctx.output(out, y.dtype(), product_shape(blocks, y));
  compute::multiply_sparse(ctx, blocks.with(x.values()), columns_of(ctx.view(y)).matrix(), columns_of(to).matrix());
}

template <class Sparse>
void scaled_gradients(const Context& ctx, const Sparse& x, In y, In dout, double scale, Sparse* dx, Out dy) {
  const Blocks blocks(ctx, x);
  const View gradient = columns_of(ctx.view(dout));
  if (dx != nullptr)
    blocks.sample(gradient, columns_of(ctx.view(y)), scale, ctx.output(with_pattern_of(x, dx), y.dtype()));
  if (const Output to = ctx.output_like(dy, y)) {
    compute::multiply_sparse(ctx, blocks.with(x.values(), scale).transposed(), gradient.matrix(),
                             columns_of(*to).matrix());
  }
}

template <class Sparse>
void matmul_grad(const Context& ctx, const Sparse& x, In y, In dout, Sparse* dx, Out dy) {
  scaled_gradients(ctx, x, y, dout, 1, dx, dy);
}

template <class Sparse>
void addmm(const Context& ctx, In input, const Sparse& x, In y, float beta, float alpha, Out out) {
  const Blocks blocks(ctx, x);
  const Temporary product = ctx.temporary(math_type(dtype_of(y.dtype())), product_shape(blocks, y));
  compute::multiply_sparse(ctx, blocks.with(x.values()), ctx.view(y).matrix(), product.matrix());
  compute::map(ctx, "product, input, beta, alpha => alpha * product + where(beta == 0, 0, beta * input)",
               {product, ctx.view(input), beta, alpha}, {ctx.output(out, y.dtype(), product.shape)});
}

template <class Sparse>
void addmm_grad(const Context& ctx, In input, const Sparse& x, In y, In dout, float alpha, float beta, Out dinput,
                Sparse* dx, Out dy) {
  scaled_gradients(ctx, x, y, dout, alpha, dx, dy);
  if (const Output to = ctx.output_like(dinput, input))
    compute::sum_to(ctx, "d, beta => d * beta", {ctx.view(dout), beta}, *to);
}

View transposed(const View& matrices) { return matrices.swapped(matrices.rank() - 2, matrices.rank() - 1); }

void masked_matmul(const Context& ctx, In x, In y, const Csr& mask, Csr* out) {
  const Blocks blocks(ctx, mask);
  const int64_t depth = shape_of(x).back();
  require(shape_of(x) == blocks.shape(blocks.rows(), depth) && shape_of(y) == blocks.shape(depth, blocks.columns()),
          "shapes {} and {} do not multiply to that of the mask, {}", shape_of(x), shape_of(y), whole_shape(mask));
  blocks.sample(ctx.view(x), compute::cloned(ctx, transposed(ctx.view(y))), 1,
                ctx.output(with_pattern_of(mask, out), x.dtype()));
}

void masked_matmul_grad(const Context& ctx, In x, In y, const Csr& dout, Out dx, Out dy) {
  const Blocks blocks(ctx, dout);
  const compute::Entries gradient = blocks.with(dout.values());
  const Temporary other = compute::cloned(ctx, transposed(ctx.view(y)));
  if (const Output to = ctx.output_like(dx, x)) compute::multiply_sparse(ctx, gradient, other.matrix(), to->matrix());
  if (const Output to = ctx.output_like(dy, y)) {
    compute::multiply_sparse(ctx, gradient.transposed(), ctx.view(x).matrix(), other.matrix());
    compute::copy(ctx, transposed(other), *to);
  }
}

template <class Sparse>
void add_products(Registry& registry) {
  constexpr Name kIn = kFormat<Sparse>;
  registry.add<Name("matmul") + kIn + Name("_dense"), matmul<Sparse>>(kFloats);
  registry.add<Name("matmul") + kIn + Name("_dense_grad"), matmul_grad<Sparse>>(kFloats);
  registry.add<Name("mv") + kIn, matmul<Sparse>>(kFloats);
  registry.add<Name("mv") + kIn + Name("_grad"), matmul_grad<Sparse>>(kFloats);
  registry.add<Name("addmm") + kIn + Name("_dense"), addmm<Sparse>>(kFloats);
  registry.add<Name("addmm") + kIn + Name("_dense_grad"), addmm_grad<Sparse>>(kFloats);
}

const KernelGroup kMatmulKernels([](Registry& registry) {
  add_products<Coo>(registry);
  add_products<Csr>(registry);
  registry.add<"masked_matmul_csr", masked_matmul>(kFloats);
  registry.add<"masked_matmul_csr_grad", masked_matmul_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
