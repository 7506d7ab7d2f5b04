// What x[...] and x[...] = v become.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/gradients.h"
#include "compute/index/scatter.h"
#include "compute/reduce/sum_to.h"
#include "compute/scan/nonzero.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Merge;
using compute::Selection;

// Python's slices on some axes. Those in `dropped` were single indices.
struct Slices {
  Dims axes, starts, ends, steps, dropped;

  template <class Axes>
  Slices(const Axes& on, const IntArray& from, const IntArray& to, const IntArray& by, Longs drop = {})
      : axes(to_dims(on)), starts(to_dims(from)), ends(to_dims(to)), steps(to_dims(by)), dropped(to_dims(drop)) {
    if (steps.empty()) steps = Dims::filled(axes.size(), 1);
    require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
            "axes {} have starts {}, ends {} and steps {}", axes, starts, ends, steps);
  }

  bool drops(int axis, int rank) const {
    return std::ranges::any_of(dropped, [&](int64_t each) { return normalize_axis(each, rank) == axis; });
  }

  View of(View view) const {
    const int rank = view.rank();
    for (int i = 0; i < axes.size(); ++i) {
      const int axis = normalize_axis(axes[i], rank);
      const int64_t size = view.shape[axis];
      require(steps[i] != 0, "a step cannot be 0");
      const int64_t reversed = steps[i] < 0 ? 1 : 0;
      const auto within = [&](int64_t bound) {
        return std::clamp(bound < 0 ? bound + size : bound, -reversed, size - reversed);
      };
      const int64_t start = within(starts[i]);
      // x[i] arrives as i:i+1, which for a tensor i of -1 is -1:0.
      const int64_t end = starts[i] == -1 && ends[i] == 0 && drops(axis, rank) ? size : within(ends[i]);
      const int64_t distance = std::max<int64_t>(reversed != 0 ? start - end : end - start, 0);
      const int64_t count = distance == 0 ? 0 : (distance - 1) / std::abs(steps[i]) + 1;
      if (count != 1 && drops(axis, rank)) {
        fail(ErrorKind::kOutOfRange, "index {} is out of range for an axis of size {}", starts[i], size);
      }
      view = view.sliced(axis, start, count, count > 1 ? steps[i] : 1);
    }
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (drops(axis, rank)) view = view.at(axis, 0);
    }
    return view;
  }

  // With the axes that None adds, which count as if none were dropped.
  View of(const View& whole, Longs new_axes) const {
    View view = of(whole);
    for (int i = 0; i < std::ssize(new_axes); ++i) {
      const auto before = std::ranges::count_if(dropped, [&](int64_t axis) { return axis + i < new_axes[i]; });
      view = view.unsqueezed(static_cast<int>(std::clamp<int64_t>(new_axes[i] - before, 0, view.rank())));
    }
    return view;
  }
};

void take_slices(const Context& ctx, In x, const Slices& slices, Out out) {
  const View from = slices.of(ctx.view(x));
  compute::copy(ctx, from, ctx.output(out, x.dtype(), from.shape));
}

void take_slices_grad(const Context& ctx, In x, In dout, const Slices& slices, Out dx) {
  const View to = slices.of(ctx.zeros(dx, dout.dtype(), x));
  compute::copy(ctx, ctx.view(dout).reshaped(to.shape), to);
}

void slice(const Context& ctx, In x, Longs axes, const IntArray& starts, const IntArray& ends, Longs /*infer_flags*/,
           Longs dropped, Out out) {
  take_slices(ctx, x, {axes, starts, ends, {}, dropped}, out);
}

void slice_grad(const Context& ctx, In x, In dout, Longs axes, const IntArray& starts, const IntArray& ends,
                Longs /*infer_flags*/, Longs dropped, Out dx) {
  take_slices_grad(ctx, x, dout, {axes, starts, ends, {}, dropped}, dx);
}

void strided_slice(const Context& ctx, In x, Ints axes, const IntArray& starts, const IntArray& ends,
                   const IntArray& steps, Out out) {
  take_slices(ctx, x, {axes, starts, ends, steps}, out);
}

void strided_slice_grad(const Context& ctx, In x, In dout, Ints axes, const IntArray& starts, const IntArray& ends,
                        const IntArray& steps, Out dx) {
  take_slices_grad(ctx, x, dout, {axes, starts, ends, steps}, dx);
}

void set_value(const Context& ctx, In x, const IntArray& starts, const IntArray& ends, const IntArray& steps,
               Longs axes, Longs dropped, Longs new_axes, Longs shape, const std::vector<Scalar>& values, Out out) {
  const View to = Slices(axes, starts, ends, steps, dropped).of(ctx.output_from(out, x), new_axes);
  if (to.empty()) return;
  if (values.size() == 1) {
    fill_with(ctx, to, values[0]);
    return;
  }
  const Temporary from = ctx.temporary(to.dtype, to_dims(shape));
  fill_with(ctx, from, values);
  compute::copy(ctx, compute::fitted(from, to.rank()), to);
}

void set_value_with_tensor(const Context& ctx, In x, In value, const IntArray& starts, const IntArray& ends,
                           const IntArray& steps, Longs axes, Longs dropped, Longs new_axes, Out out) {
  const View to = Slices(axes, starts, ends, steps, dropped).of(ctx.output_from(out, x), new_axes);
  if (!to.empty()) compute::cast(ctx, compute::fitted(ctx.view(value), to.rank()), to);
}

void set_value_grad(const Context& ctx, In dout, const IntArray& starts, const IntArray& ends, const IntArray& steps,
                    Longs axes, Longs dropped, Longs new_axes, Out dx, Out dvalue) {
  const Slices slices(axes, starts, ends, steps, dropped);
  if (dvalue != nullptr) {
    const View from = slices.of(ctx.view(dout), new_axes);
    compute::sum_to(ctx, from, compute::fitted(ctx.output(dvalue, dout.dtype()), from.rank()));
  }
  if (dx != nullptr) compute::zero(ctx, slices.of(ctx.output_from(dx, dout)));
}

void set_value_with_scalar_grad(const Context& ctx, In dout, const IntArray& starts, const IntArray& ends,
                                const IntArray& steps, Longs axes, Longs dropped, Longs new_axes, Out dx) {
  set_value_grad(ctx, dout, starts, ends, steps, axes, dropped, new_axes, dx, nullptr);
}

// The attributes of the index_elementwise kernels, under truer names than Paddle's.
struct Advanced {
  Ins indices;
  Longs shape;          // of the result
  Longs strides;        // of x for that shape, in elements; 0 on the indices' axes
  Longs sizes;          // of the indexed axes, and then the shapes of the indices, each after a -1
  Longs index_strides;  // of the indexed axes, in bytes
  int64_t offset;       // in bytes

  View base_in(const View& x) const {
    return {.buffer = x.buffer,
            .offset = x.offset + offset,
            .dtype = x.dtype,
            .shape = to_dims(shape),
            .strides = to_dims(strides)};
  }

  Selection in(const Context& ctx, const View& x) const {
    View base = base_in(x);
    const size_t count = indices.size();
    require(count > 0 && index_strides.size() == count && sizes.size() > count + shape.size(),
            "{} indices do not fit the sizes {}", count, sizes);
    const Dims index_shape = to_dims(std::span(sizes).subspan(count + 1, shape.size()));
    compute::FixedVector<compute::Subscript, compute::kMaxRank> subscripts;
    for (size_t i = 0; i < count; ++i) {
      subscripts.push_back({.index = ctx.view(*indices[i]).reshaped(index_shape),
                            .size = sizes[i],
                            .stride = index_strides[i] / size_of(x.dtype)});
    }
    const Selection selection = compute::select(ctx, base, subscripts, compute::Negative::kWraps);
    require(x.empty() || compute::product(selection.shape()) == 0 || compute::within(selection.span(), x),
            "the subscript reaches outside a tensor of shape {}", x.shape);
    return selection;
  }

  // A single mask may stand in for the indices, over the first axes.
  void put(const Context& ctx, const View& x, const View& value) const {
    if (indices.at(0)->dtype() != DataType::BOOL) {
      compute::scatter(ctx, in(ctx, x), compute::fitted(value, static_cast<int>(shape.size())));
      return;
    }
    const View base = base_in(x);
    View mask = ctx.view(*indices[0]);
    while (mask.rank() < base.rank()) mask = mask.unsqueezed(mask.rank());
    compute::choose(ctx, mask, value, base, base);
  }
};

void get(const Context& ctx, In x, Ins indices, Longs shape, Longs strides, Longs sizes, Longs index_strides,
         int64_t offset, bool /*accumulate*/, bool /*combined*/, Out out) {
  compute::gather(ctx, Advanced{indices, shape, strides, sizes, index_strides, offset}.in(ctx, ctx.view(x)),
                  ctx.output(out, x.dtype(), to_dims(shape)));
}

// Without `accumulate` the indices are distinct, and then adding is storing.
void get_grad(const Context& ctx, In x, Ins indices, In dout, Longs shape, Longs strides, Longs sizes,
              Longs index_strides, int64_t offset, bool /*accumulate*/, bool /*combined*/, Out dx) {
  const Advanced subscript{indices, shape, strides, sizes, index_strides, offset};
  compute::add_to_zeros(ctx, subscript.in(ctx, ctx.zeros(dx, dout.dtype(), x)),
                        ctx.view(dout).reshaped(to_dims(shape)));
}

void put(const Context& ctx, In x, Ins indices, const Scalar& value, Longs shape, Longs strides, Longs sizes,
         Longs index_strides, int64_t offset, Out out) {
  Advanced{indices, shape, strides, sizes, index_strides, offset}.put(ctx, ctx.output_from(out, x),
                                                                      constant(ctx, value, x.dtype()));
}

void put_grad(const Context& ctx, In /*x*/, Ins indices, In dout, Longs shape, Longs strides, Longs sizes,
              Longs index_strides, int64_t offset, Out dx) {
  if (dx != nullptr) put(ctx, dout, indices, 0, shape, strides, sizes, index_strides, offset, dx);
}

void put_tensor(const Context& ctx, In x, Ins indices, In value, Longs shape, Longs strides, Longs sizes,
                Longs index_strides, int64_t offset, Out out) {
  Advanced{indices, shape, strides, sizes, index_strides, offset}.put(
      ctx, ctx.output_from(out, x), compute::with_dtype(ctx, ctx.view(value), dtype_of(x.dtype())));
}

void put_tensor_grad(const Context& ctx, In x, Ins indices, In value, In dout, Longs shape, Longs strides, Longs sizes,
                     Longs index_strides, int64_t offset, Out dx, Out dvalue) {
  if (const Output to = ctx.output_like(dvalue, value)) {
    compute::gather_sum(ctx, Advanced{indices, shape, strides, sizes, index_strides, offset}.in(ctx, ctx.view(dout)),
                        *to);
  }
  put_grad(ctx, x, indices, dout, shape, strides, sizes, index_strides, offset, dx);
}

// Indices for the first axes. A mask stands for the coordinates of its true elements. If it has none, there is
// no selection, and the shapes of the other indices and of the value do not matter.
std::optional<Selection> leading_selection(const Context& ctx, const View& x, Ins indices) {
  std::vector<Temporary> coordinates;
  std::vector<View> views;
  for (const DenseTensor* index : indices) {
    const View view = ctx.view(*index);
    if (view.dtype != DType::kBool) {
      views.push_back(view);
      continue;
    }
    const Temporary& found = coordinates.emplace_back(compute::nonzero_coordinates(ctx, view));
    if (found.shape[0] == 0) return std::nullopt;
    for (int axis = 0; axis < view.rank(); ++axis) views.push_back(found.at(1, axis));
  }
  return compute::select_block(ctx, x, 0, views);
}

void index_put(const Context& ctx, In x, Ins indices, In value, bool accumulate, Out out) {
  const auto to = leading_selection(ctx, ctx.output_from(out, x), indices);
  if (!to) return;
  compute::scatter(ctx, *to, compute::fitted(ctx.view(value), to->base.rank()),
                   {.merge = accumulate ? Merge::kSum : Merge::kLast});
}

void index_put_grad(const Context& ctx, In /*x*/, Ins indices, In value, In dout, bool accumulate, Out dx, Out dvalue) {
  const View gradient = ctx.view(dout);
  const auto written = leading_selection(ctx, gradient, indices);
  if (const Output to = ctx.output_like(dvalue, value))
    written ? compute::gather_sum(ctx, *written, *to) : compute::zero(ctx, *to);
  if (dx == nullptr) return;
  const View to = ctx.output_from(dx, dout);
  if (written && !accumulate) compute::erase(ctx, written->moved(gradient, to));
}

const KernelGroup kSliceKernels([](Registry& registry) {
  registry.add<"slice", slice>(kAllTypes);
  registry.add<"slice_grad", slice_grad>(kAllTypes);
  registry.add<"strided_slice", strided_slice>(kAllTypes);
  registry.add<"strided_slice_grad", strided_slice_grad>(kAllTypes);
  registry.add<"set_value", set_value>(kAllTypes);
  registry.add<"set_value_with_tensor", set_value_with_tensor>(kAllTypes);
  registry.add<"set_value_grad", set_value_grad>(kReals | kComplex);
  registry.add<"set_value_with_scalar_grad", set_value_with_scalar_grad>(kAllTypes);
  registry.add<"index_elementwise_get", get>(kAllTypes);
  registry.add<"index_elementwise_get_grad", get_grad>(kReals | kComplex);
  registry.add<"index_elementwise_put", put>(kAllTypes);
  registry.add<"index_elementwise_put_grad", put_grad>(kAllTypes);
  registry.add<"index_elementwise_put_with_tensor", put_tensor>(kAllTypes);
  registry.add<"index_elementwise_put_with_tensor_grad", put_tensor_grad>(kReals | kComplex);
  registry.add<"index_put", index_put>(kAllTypes);
  registry.add<"index_put_grad", index_put_grad>(kReals | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
