// Between dense tensors, COO and CSR. Entries with the same index add up.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/nonzero.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/sparse/pattern.h"

namespace paddle_opencl::plugin {
namespace {

// A row for each position.
View by_position(const View& dense, const Dims& sparse_shape) {
  return dense.reshaped({compute::product(sparse_shape),
                         compute::product({dense.shape.begin() + sparse_shape.size(), dense.shape.end()})});
}

compute::Selection entries_in(const Context& ctx, const View& dense, const Pattern& pattern) {
  return compute::select_along(ctx, by_position(dense, pattern.shape), 0, pattern.positions.unsqueezed(1),
                               compute::Negative::kSelectsNothing);
}

template <class Sparse>
void to_sparse(const Context& ctx, In x, int64_t sparse_axes, Sparse* out) {
  const View dense = ctx.view(x);
  require(sparse_axes > 0 && sparse_axes <= dense.rank(), "sparse_dim is {}, but the shape is {}", sparse_axes,
          dense.shape);
  Pattern pattern{.shape = {dense.shape.begin(), dense.shape.begin() + sparse_axes}};
  const Temporary flags = compute::with_dtype(ctx, by_position(dense, pattern.shape), DType::kBool);
  const Temporary any = compute::reduced(ctx, "x => found = MAX(number(x != 0)); found > 0", {flags},
                                         compute::only_axis(1), DType::kBool);
  pattern.positions = compute::nonzero_positions(ctx, any);
  compute::gather(ctx, entries_in(ctx, dense, pattern),
                  new_values(ctx, with_pattern(ctx, pattern, dense.shape, out), x.dtype(), pattern, dense.shape));
}

void dense_to_csr(const Context& ctx, In x, Csr* out) { to_sparse(ctx, x, x.dims().size(), out); }

template <class Sparse>
void to_dense(const Context& ctx, const Sparse& x, Out out) {
  const View dense = ctx.output(out, x.values().dtype(), whole_shape(x));
  compute::zero(ctx, dense);
  compute::add_to_zeros(ctx, entries_in(ctx, dense, pattern_of(ctx, x)), values_of(ctx, x.values()));
}

// The result is always in order, without repeats.
template <class From, class To>
void convert(const Context& ctx, const From& x, To* out) {
  const Entries entries = coalesced(ctx, entries_of(ctx, x));
  const Dims shape = whole_shape(x);
  compute::copy(
      ctx, entries.values,
      new_values(ctx, with_pattern(ctx, entries.pattern, shape, out), x.values().dtype(), entries.pattern, shape));
}

// The entries keep their order.
void csr_to_coo(const Context& ctx, const Csr& x, Coo* out) {
  ctx.assign(with_pattern(ctx, pattern_of(ctx, x), whole_shape(x), out), x.values());
}

template <class Sparse>
void mask_as(const Context& ctx, In x, const Sparse& mask, Sparse* out) {
  require(x.dims() == mask.dims(), "x has shape {}, but the mask {}", shape_of(x), whole_shape(mask));
  const Pattern pattern = pattern_of(ctx, mask);
  compute::gather(ctx, entries_in(ctx, ctx.view(x), pattern),
                  new_values(ctx, with_pattern_of(mask, out), x.dtype(), pattern, shape_of(x)));
}

template <class Sparse>
void mask_as_grad(const Context& ctx, In /*x*/, const Sparse& /*mask*/, const Sparse& dout, Out dx) {
  to_dense(ctx, dout, dx);
}

void coo_to_dense_grad(const Context& ctx, const Coo& x, In dout, Coo* dx) { mask_as(ctx, dout, x, dx); }

template <class Sparse>
void values(const Context& /*ctx*/, const Sparse& x, Out out) {
  *out = x.values();
}

void values_grad(const Context& /*ctx*/, const Coo& x, In dout, Coo* dx) { *with_pattern_of(x, dx) = dout; }

void indices(const Context& /*ctx*/, const Coo& x, Out out) { *out = x.indices(); }

void make_coo(const Context& /*ctx*/, In entries, In places, Longs shape, Coo* out) {
  *out = Coo(places, entries, common::make_ddim(shape));
}

void make_coo_grad(const Context& ctx, In places, const Coo& dout, Out dentries) {
  if (places.IsSharedBufferWith(dout.indices())) return ctx.assign(dentries, dout.values());
  Dims shape = shape_of(dout.values());
  shape[0] = places.dims()[1];
  Coo model;
  *model.mutable_indices() = places;
  model.mutable_values()->Resize({shape[0]});
  model.set_dims(dout.dims());
  const Temporary found = values_at(ctx, coalesced(ctx, entries_of(ctx, dout)), pattern_of(ctx, model).positions);
  compute::copy(ctx, found.reshaped(shape), ctx.output(dentries, dout.values().dtype(), shape));
}

template <class Sparse>
void add_format(Registry& registry, DTypes dtypes) {
  registry.add<Name("values") + kFormat<Sparse>, values<Sparse>>(dtypes);
  registry.add<Name("mask_as") + kFormat<Sparse>, mask_as<Sparse>>(dtypes);
  registry.add<Name("mask_as") + kFormat<Sparse> + Name("_grad"), mask_as_grad<Sparse>>(dtypes);
}

const KernelGroup kConversionKernels([](Registry& registry) {
  constexpr DTypes kAll = kReals | kComplex;
  add_format<Coo>(registry, kAll);
  add_format<Csr>(registry, kAll);
  registry.add<"dense_to_coo", to_sparse<Coo>>(kAll);
  registry.add<"dense_to_csr", dense_to_csr>(kAll);
  registry.add<"coo_to_dense", to_dense<Coo>>(kAll);
  registry.add<"coo_to_dense_grad", coo_to_dense_grad>(kAll);
  registry.add<"csr_to_dense", to_dense<Csr>>(kAll);
  registry.add<"coo_to_csr", convert<Coo, Csr>>(kAll);
  registry.add<"csr_to_coo", csr_to_coo>(kAll);
  registry.add<"coalesce_coo", convert<Coo, Coo>>(kAll);
  registry.add<"values_coo_grad", values_grad>(kAll);
  registry.add<"indices_coo", indices>(kAll);
  registry.add<"sparse_coo_tensor", make_coo>(kAll);
  registry.add<"sparse_coo_tensor_grad", make_coo_grad>(kAll);
});

}  // namespace
}  // namespace paddle_opencl::plugin
