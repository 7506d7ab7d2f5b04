#include "compute/fft/fft.h"

#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Cut, or filled up with zeros, along an axis.
Temporary resized(const Context& ctx, const View& x, int axis, int64_t length) {
  if (x.shape[axis] == length) return {x, nullptr};
  Dims shape = x.shape;
  shape[axis] = length;
  Temporary whole = ctx.temporary(x.dtype, shape);
  const int64_t kept = std::min(length, x.shape[axis]);
  compute::zero(ctx, whole);
  compute::copy(ctx, x.sliced(axis, 0, kept), whole.sliced(axis, 0, kept));
  return whole;
}

// A transform over some axes. A gradient goes the other way, with the same scale.
struct Transform {
  Dims axes;
  Text normalization;
  bool forward;
  bool adjoint = false;

  // The axis that real transforms halve.
  int last(int rank) const { return normalize_axis(axes.back(), rank); }

  // What a signal of this shape is multiplied by.
  double scale(const Dims& shape) const {
    require(normalization == "backward" || normalization == "forward" || normalization == "ortho",
            "there is no norm '{}'", normalization);
    double count = 1;
    for (const int64_t axis : axes) count *= static_cast<double>(shape[normalize_axis(axis, shape.size())]);
    if (normalization == "ortho") return 1 / std::sqrt(count);
    return normalization == (forward ? "forward" : "backward") ? 1 / count : 1;
  }

  compute::Fft along(int64_t axis, int rank, double factor = 1) const {
    return {normalize_axis(axis, rank), forward != adjoint, factor};
  }

  // Of the first `count` axes, into `to` if it is given.
  Temporary of(const Context& ctx, Temporary x, int count, double factor = 1, const Output& to = {}) const {
    for (int i = 1; i <= count; ++i) {
      const Temporary y = i == count && to ? Temporary{*to, nullptr} : ctx.temporary(x.dtype, x.shape);
      compute::fft(ctx, along(axes[i - 1], x.rank(), i == count ? factor : 1), x, y);
      x = y;
    }
    return x;
  }

  Temporary of(const Context& ctx, const View& x, const Output& to = {}) const {
    return of(ctx, compute::with_dtype(ctx, x, complex_type(x.dtype)), axes.size(), scale(x.shape), to);
  }

  // The first half of the frequencies along the last axis.
  Temporary of_reals(const Context& ctx, const View& x, const Output& to = {}) const {
    Dims shape = x.shape;
    shape[last(x.rank())] = shape[last(x.rank())] / 2 + 1;
    const Temporary half =
        axes.size() == 1 && to ? Temporary{*to, nullptr} : ctx.temporary(complex_type(x.dtype), shape);
    compute::fft_from_real(ctx, along(axes.back(), x.rank(), scale(x.shape)),
                           compute::with_dtype(ctx, x, math_type(x.dtype)), half);
    return of(ctx, half, axes.size() - 1, 1, to);
  }

  // From such frequencies, or the first ones of more or fewer.
  void to_reals(const Context& ctx, const View& x, const View& to) const {
    const int axis = last(to.rank());
    const Temporary half = of(ctx, resized(ctx, x, axis, to.shape[axis] / 2 + 1), axes.size() - 1);
    const Temporary reals =
        to.dtype == math_type(x.dtype) ? Temporary{to, nullptr} : ctx.temporary(math_type(x.dtype), to.shape);
    compute::fft_to_real(ctx, along(axis, to.rank(), scale(to.shape)), half, reals);
    if (reals.dtype != to.dtype) compute::cast(ctx, reals, to);
  }
};

// Of half a spectrum, those that stand for their conjugates too.
View mirrored(const View& half, int axis, int64_t length) {
  return half.sliced(axis, 1, std::min((length + 1) / 2, half.shape[axis]) - 1).parts();
}

template <bool Adjoint>
void c2c(const Context& ctx, In x, Longs axes, Text normalization, bool forward, Out out) {
  Transform{to_dims(axes), normalization, forward, Adjoint}.of(ctx, ctx.view(x),
                                                               ctx.output(out, x.dtype(), shape_of(x)));
}

void r2c(const Context& ctx, In x, Longs axes, Text normalization, bool forward, bool onesided, Out out) {
  const Transform transform{to_dims(axes), normalization, forward};
  const View from = ctx.view(x), to = ctx.output(out, paddle_type(complex_type(from.dtype)));
  if (!from.empty()) onesided ? transform.of_reals(ctx, from, to) : transform.of(ctx, from, to);
}

void r2c_grad(const Context& ctx, In x, In dout, Longs axes, Text normalization, bool forward, bool onesided, Out dx) {
  const Transform transform{to_dims(axes), normalization, forward, true};
  const View from = ctx.view(dout), to = ctx.output(dx, x.dtype(), shape_of(x));
  if (to.empty()) return;
  if (!onesided) return compute::cast(ctx, transform.of(ctx, from).real(), to);
  const int last = transform.last(to.rank());
  const Temporary half = ctx.temporary(from.dtype, from.shape);
  compute::copy(ctx, from, half);
  const View twice = mirrored(half, last, to.shape[last]);
  compute::map(ctx, "x, y => x * y", {twice, 0.5}, {twice});
  transform.to_reals(ctx, half, to);
}

// The result's length is in the shape that Paddle inferred.
void c2r(const Context& ctx, In x, Longs axes, Text normalization, bool forward, int64_t /*length*/, Out out) {
  const View to = ctx.output(out, wide_type(x.dtype()));
  if (!to.empty()) Transform{to_dims(axes), normalization, forward}.to_reals(ctx, ctx.view(x), to);
}

void c2r_grad(const Context& ctx, In dout, Longs axes, Text normalization, bool forward, int64_t /*length*/, Out dx) {
  const Transform transform{to_dims(axes), normalization, forward, true};
  const View from = ctx.view(dout), to = ctx.output(dx, paddle_type(complex_type(from.dtype)));
  if (from.empty()) return compute::zero(ctx, to);
  const int last = transform.last(to.rank());
  compute::copy(ctx, resized(ctx, transform.of_reals(ctx, from), last, to.shape[last]), to);
  const View twice = mirrored(to, last, from.shape[last]);
  compute::map(ctx, "x, y => x * y", {twice, 2}, {twice});
}

const KernelGroup kFftKernels([](Registry& registry) {
  registry.add<"fft_c2c", c2c<false>>(kComplex);
  registry.add<"fft_c2c_grad", c2c<true>>(kComplex);
  registry.add<"fft_r2c", r2c>(kFloats);
  registry.add<"fft_r2c_grad", r2c_grad>(kComplex);
  registry.add<"fft_c2r", c2r>(kComplex);
  registry.add<"fft_c2r_grad", c2r_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
