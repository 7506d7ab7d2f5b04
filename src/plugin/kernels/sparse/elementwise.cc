// Functions of a sparse tensor's values, of two tensors' entries, and softmax. A gradient has its tensor's pattern.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/normalization/softmax.h"
#include "compute/ranking/unique.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/apply.h"
#include "plugin/kernels/sparse/pattern.h"

namespace paddle_opencl::plugin {
namespace {

bool share_indices(const Coo& a, const Coo& b) {
  return a.indices().IsSharedBufferWith(b.indices()) && a.indices().meta() == b.indices().meta();
}
bool share_indices(const Csr& a, const Csr& b) {
  return a.cols().IsSharedBufferWith(b.cols()) && a.crows().IsSharedBufferWith(b.crows()) &&
         a.cols().meta() == b.cols().meta();
}

// The values of `gradient` at the entries of `x`.
template <class Sparse>
Temporary aligned(const Context& ctx, const Sparse& gradient, const Sparse& x) {
  if (share_indices(gradient, x)) return {values_of(ctx, gradient.values()), nullptr};
  return values_at(ctx, coalesced(ctx, entries_of(ctx, gradient)), pattern_of(ctx, x).positions);
}

template <class Sparse>
View values_like(const Context& ctx, const Sparse& x, Sparse* out) {
  Out values = with_pattern_of(x, out);
  ctx.output(values, x.values().dtype());
  return values_of(ctx, *values);
}

// The entries that have the same key.
class Groups {
 public:
  Groups(const Context& ctx, const View& keys)
      : ctx_(ctx), groups_(compute::distinct_columns(ctx, keys.unsqueezed(0), true)) {}

  int64_t count() const { return groups_.first.size(); }
  // For each entry, the first of its group.
  Temporary firsts() const { return compute::take_along_last(ctx_, groups_.first, groups_.inverse); }
  // For each entry, the merged values of its group.
  Temporary merged(const View& values, compute::Merge how) const {
    const Temporary by_group = ctx_.temporary(values.dtype, {count(), values.shape[1]});
    const compute::Selection own = compute::select_along(ctx_, by_group, 0, groups_.inverse.unsqueezed(1));
    compute::scatter(ctx_, own, values, {.merge = how, .with_old = false});
    return compute::gathered(ctx_, own);
  }

 private:
  const Context& ctx_;
  compute::Distinct groups_;
};

bool may_repeat(const Coo& x) { return !x.coalesced() && x.nnz() > 1; }
bool may_repeat(const Csr& x) { return x.nnz() > 1; }

// Entries with the same index are one element, so a function takes their sum. The pattern stays: the first of them gets
// the result, and the others 0. Without such entries, all of this changes nothing.
class Repeats {
 public:
  template <class Sparse>
  Repeats(const Context& ctx, const Sparse& x) : ctx_(ctx) {
    if (!may_repeat(x)) return;
    const Pattern pattern = pattern_of(ctx, x);
    if (groups_.emplace(ctx, pattern.positions).count() == pattern.count()) groups_.reset();
  }

  // For each entry, the value of its element.
  DenseTensor summed(In values) const {
    if (!groups_) return values;
    DenseTensor sums;
    ctx_.output_like(&sums, values);
    compute::copy(ctx_, groups_->merged(values_of(ctx_, values), compute::Merge::kSum), values_of(ctx_, sums));
    return sums;
  }

  void keep_first(const View& values) const {
    if (!groups_) return;
    const Temporary is_first = ctx_.temporary(DType::kBool, {values.shape[0]});
    compute::map(ctx_, "first, i => first == i", {groups_->firsts(), Operand::index_along(is_first.shape, 0)},
                 {is_first});
    compute::choose(ctx_, is_first.unsqueezed(1), values, constant(ctx_, 0, paddle_type(values.dtype)), values);
  }

  // For each entry, the gradient of the one that got its element's result.
  Temporary of_first(const Temporary& gradient) const {
    if (!groups_) return gradient;
    return compute::gathered(ctx_, compute::select_along(ctx_, gradient, 0, groups_->firsts().unsqueezed(1)));
  }

 private:
  const Context& ctx_;
  std::optional<Groups> groups_;
};

template <class Sparse, Name Op, class... Attributes>
void unary(const Context& ctx, const Sparse& x, Attributes... attributes, Sparse* out) {
  const Repeats repeats(ctx, x);
  apply<Op, Attributes...>(ctx, repeats.summed(x.values()), attributes..., with_pattern_of(x, out));
  repeats.keep_first(values_of(ctx, out->values()));
  out->set_type(out->values().dtype());
}

// `x` is the op's input or its result, as for the dense op.
template <class Sparse, Name Op, class... Attributes>
void unary_grad(const Context& ctx, const Sparse& x, const Sparse& dout, Attributes... attributes, Sparse* dx) {
  const Repeats repeats(ctx, x);
  const DenseTensor sums = repeats.summed(x.values());
  const View from = values_of(ctx, sums);
  compute::map(ctx, elementwise(Op.view()).gradient(from.dtype),
               {from, repeats.of_first(aligned(ctx, dout, x)), attributes...}, {values_like(ctx, x, dx)});
}

template <class Sparse>
void pow_grad(const Context& ctx, const Sparse& x, const Sparse& dout, float exponent, Sparse* dx) {
  const Repeats repeats(ctx, x);
  compute::map(ctx, compute::elementwise("elementwise_pow").gradient(),
               {repeats.of_first(aligned(ctx, dout, x)), values_of(ctx, repeats.summed(x.values())), exponent},
               {values_like(ctx, x, dx)});
}

template <class Sparse>
void scale(const Context& ctx, const Sparse& x, float factor, float bias, bool bias_after, Sparse* out) {
  unary<Sparse, "scale", float, float>(ctx, x, factor, bias_after ? bias : bias * factor, out);
}

Outs index_tensors(Coo* x) { return {x->mutable_indices()}; }
Outs index_tensors(Csr* x) { return {x->mutable_crows(), x->mutable_cols()}; }

template <class Sparse>
void cast(const Context& ctx, const Sparse& x, DataType index_dtype, DataType dtype, Sparse* out) {
  if (dtype == DataType::UNDEFINED) dtype = x.values().dtype();
  const Repeats repeats(ctx, x);
  const DenseTensor sums = repeats.summed(x.values());
  compute::cast(ctx, ctx.view(sums), ctx.output(with_pattern_of(x, out), dtype));
  repeats.keep_first(values_of(ctx, out->values()));
  out->set_type(dtype);
  for (Out indices : index_dtype == DataType::UNDEFINED ? Outs{} : index_tensors(out)) {
    const DenseTensor given = std::exchange(*indices, {});
    compute::cast(ctx, ctx.view(given), ctx.output(indices, index_dtype, shape_of(given)));
  }
}

template <class Sparse>
void cast_grad(const Context& ctx, const Sparse& x, const Sparse& dout, DataType /*dtype*/, Sparse* dx) {
  compute::cast(ctx, Repeats(ctx, x).of_first(aligned(ctx, dout, x)), values_like(ctx, x, dx));
}

// The result has the entries of either tensor, and a quotient has every entry.
template <class Sparse, Name Op>
void binary(const Context& ctx, const Sparse& x, const Sparse& y, Sparse* out) {
  // Autograd adds up a tensor's gradients this way, and each of its repeated entries has the element's whole gradient.
  if (Op.view() == "add" && x.dims() == y.dims() && share_indices(x, y)) {
    return compute::add(ctx, values_of(ctx, x.values()), values_of(ctx, y.values()), values_like(ctx, x, out));
  }
  const Entries a = coalesced(ctx, entries_of(ctx, x)), b = coalesced(ctx, entries_of(ctx, y));
  require(x.dims() == y.dims() && a.pattern.shape == b.pattern.shape,
          "the shapes {} and {}, or their sparse axes, differ", whole_shape(x), whole_shape(y));
  Pattern both = a.pattern;
  if (Op.view() == "divide") {
    both.positions = compute::arange(ctx, compute::product(both.shape));
  } else {
    const Temporary all = ctx.temporary(DType::kInt64, {a.pattern.count() + b.pattern.count()});
    compute::copy(ctx, a.pattern.positions, all.sliced(0, 0, a.pattern.count()));
    compute::copy(ctx, b.pattern.positions, all.sliced(0, a.pattern.count(), b.pattern.count()));
    both.positions = compute::take_along_last(ctx, all, compute::distinct_columns(ctx, all.unsqueezed(0), false).first);
  }
  compute::map(
      ctx, elementwise(Op.view()).formula(a.values.dtype),
      {values_at(ctx, a, both.positions), values_at(ctx, b, both.positions)},
      {new_values(ctx, with_pattern(ctx, both, whole_shape(x), out), x.values().dtype(), both, whole_shape(x))});
}

template <class Sparse, bool Subtracts>
void sum_grad(const Context& ctx, const Sparse& x, const Sparse& y, const Sparse& dout, Sparse* dx, Sparse* dy) {
  if (dx != nullptr) compute::copy(ctx, aligned(ctx, dout, x), values_like(ctx, x, dx));
  if (dy == nullptr) return;
  compute::map(ctx, "d, sign => d * sign", {aligned(ctx, dout, y).parts(), Subtracts ? -1 : 1},
               {values_like(ctx, y, dy).parts()});
}

template <class Sparse, Name Op>
void product_grad(const Context& ctx, const Sparse& x, const Sparse& y, const Sparse& dout, Sparse* dx, Sparse* dy) {
  const std::array all{coalesced(ctx, entries_of(ctx, dout)), coalesced(ctx, entries_of(ctx, x)),
                       coalesced(ctx, entries_of(ctx, y))};
  const auto side = [&](int tensor, const Sparse& own, Sparse* out) {
    if (out == nullptr) return;
    const Temporary positions = pattern_of(ctx, own).positions;
    const auto at = [&](const Entries& entries) { return values_at(ctx, entries, positions); };
    compute::map(ctx, elementwise(Op.view()).gradient(all[0].values.dtype, tensor),
                 {at(all[0]), at(all[1]), at(all[2])}, {values_like(ctx, own, out)});
  };
  side(0, x, dx);
  side(1, y, dy);
}

template <class Sparse>
void divide_grad(const Context& ctx, const Sparse& x, const Sparse& y, const Sparse& /*out*/, const Sparse& dout,
                 Sparse* dx, Sparse* dy) {
  product_grad<Sparse, "divide">(ctx, x, y, dout, dx, dy);
}

// A bias for the last axis, which is dense.
void add_bias(const Context& ctx, const Coo& x, In bias, Coo* out) {
  require(bias.dims().size() == 1 && x.values().dims().size() > 1 && bias.numel() == shape_of(x.values()).back(),
          "a dense tensor of shape {} cannot be added to values of shape {}", shape_of(bias), shape_of(x.values()));
  const Repeats repeats(ctx, x);
  const DenseTensor sums = repeats.summed(x.values());
  compute::add(ctx, ctx.view(sums), ctx.view(bias), ctx.output(with_pattern_of(x, out), bias.dtype()));
  repeats.keep_first(values_of(ctx, out->values()));
}

void add_bias_grad(const Context& ctx, const Coo& x, In bias, const Coo& dout, Coo* dx, Out dbias) {
  const Repeats repeats(ctx, x);
  const Temporary gradient = repeats.of_first(aligned(ctx, dout, x));
  if (dx != nullptr) compute::copy(ctx, gradient, values_like(ctx, x, dx));
  repeats.keep_first(gradient);
  if (const Output to = ctx.output_like(dbias, bias))
    compute::sum_to(ctx, gradient.reshaped(shape_of(x.values())), *to);
}

// The entries that differ only along one sparse axis.
Groups lines_of(const Context& ctx, const Pattern& pattern, int axis) {
  const Temporary keys = compute::mapped(
      ctx, "i, step, size => i - modulo(quotient(i, step), size) * step",
      {pattern.positions, compute::dense_strides(pattern.shape)[axis], pattern.shape[axis]}, DType::kInt64);
  return {ctx, keys};
}

// What has no entry counts as -inf.
template <class Sparse>
void softmax(const Context& ctx, const Sparse& x, int axis, Sparse* out) {
  const Pattern pattern = pattern_of(ctx, x);
  const Repeats repeats(ctx, x);
  const DenseTensor sums = repeats.summed(x.values());
  const View from = values_of(ctx, sums), to = values_like(ctx, x, out);
  axis = normalize_axis(axis, x.dims().size());
  if (axis >= pattern.shape.size()) {
    compute::softmax(ctx, ctx.view(sums), axis - pattern.shape.size() + 1, ctx.view(out->values()));
    return repeats.keep_first(to);
  }
  const Groups lines = lines_of(ctx, pattern, axis);
  const Temporary terms = compute::mapped(ctx, "x, top => exp(x - top)",
                                          {from, lines.merged(from, compute::Merge::kMax)}, math_type(from.dtype));
  repeats.keep_first(terms);
  compute::map(ctx, compute::elementwise("divide").formula(), {terms, lines.merged(terms, compute::Merge::kSum)}, {to});
}

template <class Sparse>
void softmax_grad(const Context& ctx, const Sparse& out, const Sparse& dout, int axis, Sparse* dx) {
  const Pattern pattern = pattern_of(ctx, out);
  const Repeats repeats(ctx, out);
  const Temporary gradient = repeats.of_first(aligned(ctx, dout, out));
  const DenseTensor sums = repeats.summed(out.values());
  const View to = values_like(ctx, out, dx);
  axis = normalize_axis(axis, out.dims().size());
  if (axis >= pattern.shape.size()) {
    return compute::softmax_grad(ctx, ctx.view(sums), gradient.reshaped(shape_of(sums)),
                                 axis - pattern.shape.size() + 1, ctx.view(dx->values()));
  }
  const Temporary terms = compute::mapped(ctx, compute::elementwise("multiply").formula(),
                                          {values_of(ctx, out.values()), gradient}, math_type(to.dtype));
  compute::map(ctx, "y, d, shared => y * (d - shared)",
               {values_of(ctx, sums), gradient, lines_of(ctx, pattern, axis).merged(terms, compute::Merge::kSum)},
               {to});
}

constexpr Name kGrad = "_grad";

template <class Sparse, Name Op, class... Attributes>
void add_unary(Registry& registry) {
  registry.add<Op + kFormat<Sparse>, unary<Sparse, Op, Attributes...>>(
      with_complex(elementwise(Op.view()).value, kFloats));
  registry.add<Op + kFormat<Sparse> + kGrad, unary_grad<Sparse, Op, Attributes...>>(
      with_complex(elementwise(Op.view()).value, kFloats));
}

template <class Sparse, Name... Ops>
void add_unaries(Registry& registry) {
  (add_unary<Sparse, Ops>(registry), ...);
}

template <class Sparse, Name Op, auto Gradient>
void add_binary(Registry& registry) {
  registry.add<Op + kFormat<Sparse> + kFormat<Sparse>, binary<Sparse, Op>>(kNumbers | kComplex);
  registry.add<Op + kFormat<Sparse> + kFormat<Sparse> + kGrad, Gradient>(kNumbers | kComplex);
}

template <class Sparse>
void add_elementwise(Registry& registry) {
  constexpr Name kIn = kFormat<Sparse>;
  add_unaries<Sparse, "abs", "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "sqrt", "square", "log1p",
              "expm1", "relu", "relu6">(registry);
  add_unary<Sparse, "leaky_relu", float>(registry);
  registry.add<Name("isnan") + kIn, unary<Sparse, "isnan">>(kNumbers);
  registry.add<Name("pow") + kIn, unary<Sparse, "elementwise_pow", float>>(kFloats);
  registry.add<Name("pow") + kIn + kGrad, pow_grad<Sparse>>(kFloats);
  registry.add<Name("scale") + kIn, scale<Sparse>>(kFloats);
  registry.add<Name("divide_scalar") + kIn, unary<Sparse, "div_scale", float>>(kFloats);
  registry.add<Name("cast") + kIn, cast<Sparse>>(kReals | kComplex);
  registry.add<Name("cast") + kIn + kGrad, cast_grad<Sparse>>(kFloats | kComplex);
  add_binary<Sparse, "add", sum_grad<Sparse, false>>(registry);
  add_binary<Sparse, "subtract", sum_grad<Sparse, true>>(registry);
  add_binary<Sparse, "multiply", product_grad<Sparse, "multiply">>(registry);
  add_binary<Sparse, "divide", divide_grad<Sparse>>(registry);
  registry.add<Name("softmax") + kIn, softmax<Sparse>>(kFloats);
  registry.add<Name("softmax") + kIn + kGrad, softmax_grad<Sparse>>(kFloats);
}

const KernelGroup kElementwiseKernels([](Registry& registry) {
  add_elementwise<Coo>(registry);
  add_elementwise<Csr>(registry);
  registry.add<"add_coo_dense", add_bias>(kNumbers | kComplex);
  registry.add<"add_coo_dense_grad", add_bias_grad>(kNumbers | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
