// Ops that only move elements. Eager mode makes views for several of these, and reaches them just in static graphs.

#include "compute/copy/copy.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

using compute::normalize_axis;
using compute::Triangle;

Dims permutation(const std::vector<int>& axes, int rank) {
  Dims order;
  for (const int axis : axes) order.push_back(normalize_axis(axis, rank));
  require(order.size() == rank, "{} is no order for {} axes", axes, rank);
  return order;
}

void transpose(const Context& ctx, const DenseTensor& x, const std::vector<int>& axes, DenseTensor* out) {
  const View from = ctx.view(x).permuted(permutation(axes, x.dims().size()));
  compute::copy(ctx, from, ctx.output(out, x.dtype(), from.shape));
}

void transpose_grad(const Context& ctx, const DenseTensor& dout, const std::vector<int>& axes, DenseTensor* dx) {
  compute::copy(ctx, ctx.view(dout), ctx.output(dx, dout.dtype()).permuted(permutation(axes, dout.dims().size())));
}

// For ops that change the shape alone, to the one that Paddle inferred.
void relabel(const Context& ctx, const DenseTensor& x, DenseTensor* out) {
  const View from = ctx.view(x).reshaped(shape_of(*out));
  compute::copy(ctx, from, ctx.output(out, x.dtype()));
}

void squeeze(const Context& ctx, const DenseTensor& x, const IntArray& /*axes*/, DenseTensor* out) {
  relabel(ctx, x, out);
}

void unsqueeze_grad(const Context& ctx, const DenseTensor& /*x*/, const DenseTensor& dout, DenseTensor* dx) {
  relabel(ctx, dout, dx);
}

void squeeze_grad(const Context& ctx, const DenseTensor& /*x*/, const DenseTensor& dout, const IntArray& /*axes*/,
                  DenseTensor* dx) {
  relabel(ctx, dout, dx);
}

struct Slice {
  const std::vector<int64_t>& axes;
  const IntArray& starts;
  const IntArray& ends;
  const std::vector<int64_t>& dropped;

  bool drops(int axis, int rank) const {
    return std::ranges::any_of(dropped, [&](int64_t each) { return normalize_axis(each, rank) == axis; });
  }

  View of(View view) const {
    require(starts.size() == axes.size() && ends.size() == axes.size(), "{} axes have {} starts and {} ends",
            axes.size(), starts.size(), ends.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = normalize_axis(axes[i], view.rank());
      const int64_t size = view.shape[axis];
      const auto within = [&](int64_t bound) { return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size); };
      const int64_t start = within(starts.GetData()[i]);
      // x[i] arrives as i:i+1, which for a tensor i of -1 is -1:0.
      const bool last = starts.GetData()[i] == -1 && ends.GetData()[i] == 0 && drops(axis, view.rank());
      view = view.sliced(axis, start, std::max<int64_t>((last ? size : within(ends.GetData()[i])) - start, 0));
    }
    return view;
  }
};

void slice(const Context& ctx, const DenseTensor& x, const std::vector<int64_t>& axes, const IntArray& starts,
           const IntArray& ends, const std::vector<int64_t>& /*infer_flags*/, const std::vector<int64_t>& dropped,
           DenseTensor* out) {
  const Slice part{.axes = axes, .starts = starts, .ends = ends, .dropped = dropped};
  const View from = part.of(ctx.view(x));
  Dims shape;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (!part.drops(axis, from.rank())) shape.push_back(from.shape[axis]);
  }
  if (compute::product(shape) != from.size()) fail(ErrorKind::kOutOfRange, "an index is outside shape {}", shape_of(x));
  compute::copy(ctx, from, ctx.output(out, x.dtype(), shape).reshaped(from.shape));
}

void slice_grad(const Context& ctx, const DenseTensor& x, const DenseTensor& dout, const std::vector<int64_t>& axes,
                const IntArray& starts, const IntArray& ends, const std::vector<int64_t>& /*infer_flags*/,
                const std::vector<int64_t>& dropped, DenseTensor* dx) {
  const View whole = ctx.output(dx, dout.dtype(), shape_of(x));
  const View to = Slice{.axes = axes, .starts = starts, .ends = ends, .dropped = dropped}.of(whole);
  compute::zero(ctx, whole);
  compute::copy(ctx, ctx.view(dout).reshaped(to.shape), to);
}

// Where each tensor lies in their concatenation. Paddle lets empty tensors of any shape take part.
std::vector<View> pieces(const View& whole, const Tensors& tensors, int axis) {
  std::vector<View> views;
  int64_t start = 0;
  for (const DenseTensor* tensor : tensors) {
    const int64_t size = tensor->numel() == 0 ? 0 : tensor->dims()[axis];
    views.push_back(whole.sliced(axis, start, size));
    require(size == 0 || views.back().shape == shape_of(*tensor), "shape {} does not fit into {} along axis {}",
            shape_of(*tensor), whole.shape, axis);
    start += size;
  }
  return views;
}

void concat(const Context& ctx, const Tensors& tensors, const Scalar& along, DenseTensor* out) {
  const DenseTensor& model =
      **std::ranges::max_element(tensors, {}, [](const auto* each) { return each->dims().size(); });
  Dims shape = shape_of(model);
  const int axis = normalize_axis(along.to<int64_t>(), shape.size());
  shape[axis] = 0;
  for (const DenseTensor* tensor : tensors) {
    if (tensor->dims().size() == shape.size()) shape[axis] += tensor->dims()[axis];
  }
  const std::vector<View> to = pieces(ctx.output(out, model.dtype(), shape), tensors, axis);
  for (size_t i = 0; i < to.size(); ++i) {
    if (!to[i].empty()) compute::copy(ctx, ctx.view(*tensors[i]), to[i]);
  }
}

void concat_grad(const Context& ctx, const Tensors& tensors, const DenseTensor& dout, const Scalar& along,
                 std::vector<DenseTensor*> gradients) {
  const auto from = pieces(ctx.view(dout), tensors, normalize_axis(along.to<int64_t>(), dout.dims().size()));
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] == nullptr) continue;
    const View to = ctx.output(gradients[i], dout.dtype(), shape_of(*tensors[i]));
    if (!to.empty()) compute::copy(ctx, from[i], to);
  }
}

// A triangle's gradient is the same triangle of the gradient.
void tril_triu(const Context& ctx, const DenseTensor& x, int diagonal, bool lower, DenseTensor* out) {
  const View from = ctx.view(x);
  compute::keep_triangle(ctx, from, ctx.output(out, x.dtype(), from.shape), lower ? Triangle::kLower : Triangle::kUpper,
                         diagonal);
}

template <bool Lower>
void triangle(const Context& ctx, const DenseTensor& x, int diagonal, DenseTensor* out) {
  tril_triu(ctx, x, diagonal, Lower, out);
}

}  // namespace

void add_shape_kernels(Registry& registry) {
  registry.add<"transpose", transpose>(kAllTypes);
  registry.add<"transpose_grad", transpose_grad>(kAllTypes);
  registry.add<"squeeze", squeeze>(kAllTypes);
  registry.add<"squeeze_grad", squeeze_grad>(kAllTypes);
  registry.add<"unsqueeze", squeeze>(kAllTypes);
  registry.add<"unsqueeze_grad", unsqueeze_grad>(kAllTypes);
  registry.add<"slice", slice>(kAllTypes);
  registry.add<"slice_grad", slice_grad>(kAllTypes);
  registry.add<"concat", concat>(kAllTypes);
  registry.add<"concat_grad", concat_grad>(kAllTypes);
  registry.add<"tril", triangle<true>>(kAllTypes);
  registry.add<"tril_grad", triangle<true>>(kAllTypes);
  registry.add<"triu", triangle<false>>(kAllTypes);
  registry.add<"triu_grad", triangle<false>>(kAllTypes);
  registry.add<"tril_triu", tril_triu>(kAllTypes);
  registry.add<"tril_triu_grad", tril_triu>(kAllTypes);
}

}  // namespace paddle_opencl::plugin
