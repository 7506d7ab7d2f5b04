#include "compute/fft/fft.h"

#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/kernels/group.h"

namespace paddle_opencl::plugin {
namespace {

// A transform over some axes. A gradient goes the other way, with the same scale.
struct Transform {
  Dims axes;
  Text normalization;
  bool forward;
  bool adjoint = false;

  // The axis that real transforms halve.
  int last(int rank) const { return normalize_axis(axes.back(), rank); }

  // Of the first `count` axes.
  Temporary of(const Context& ctx, Temporary x, int count) const {
    for (int i = 0; i < count; ++i) x = compute::fft(ctx, x, normalize_axis(axes[i], x.rank()), forward != adjoint);
    return x;
  }

  Temporary of(const Context& ctx, const View& x) const {
    return of(ctx, compute::with_dtype(ctx, x, complex_type(x.dtype)), axes.size());
  }

  // Scales `from` as a transform of this shape needs. A real output takes the real part.
  void write(const Context& ctx, const Dims& shape, const View& from, const View& to, double factor = 1) const {
    require(normalization == "backward" || normalization == "forward" || normalization == "ortho",
            "there is no norm '{}'", normalization);
    double count = 1;
    for (const int64_t axis : axes) count *= static_cast<double>(shape[normalize_axis(axis, shape.size())]);
    if (normalization == "ortho") factor /= std::sqrt(count);
    if (normalization == (forward ? "forward" : "backward")) factor /= count;
    compute::map(ctx, "x, factor => x * factor", {is_complex(to.dtype) ? from.parts() : from.real(), factor},
                 {to.parts()});
  }
};

// The start of `x` along an axis, then zeros.
Temporary zero_extended(const Context& ctx, const View& x, int axis, int64_t kept, int64_t length) {
  Dims shape = x.shape;
  shape[axis] = length;
  Temporary whole = ctx.temporary(x.dtype, shape);
  compute::zero(ctx, whole);
  compute::copy(ctx, x.sliced(axis, 0, kept), whole.sliced(axis, 0, kept));
  return whole;
}

template <bool Adjoint>
void c2c(const Context& ctx, In x, Longs axes, Text normalization, bool forward, Out out) {
  const Transform transform{to_dims(axes), normalization, forward, Adjoint};
  const Temporary result = transform.of(ctx, ctx.view(x));
  transform.write(ctx, result.shape, result, ctx.output(out, x.dtype(), result.shape));
}

void r2c(const Context& ctx, In x, Longs axes, Text normalization, bool forward, bool onesided, Out out) {
  const Transform transform{to_dims(axes), normalization, forward};
  const Temporary result = transform.of(ctx, ctx.view(x));
  const int last = transform.last(result.rank());
  const View kept = onesided && !result.empty() ? result.sliced(last, 0, result.shape[last] / 2 + 1) : View(result);
  const View to = ctx.output(out, paddle_type(result.dtype));
  if (!result.empty()) transform.write(ctx, result.shape, kept, to);
}

void r2c_grad(const Context& ctx, In x, In dout, Longs axes, Text normalization, bool forward, bool /*onesided*/,
              Out dx) {
  const Transform transform{to_dims(axes), normalization, forward, true};
  const View to = ctx.output(dx, x.dtype(), shape_of(x));
  if (to.empty()) return;
  const View from = ctx.view(dout);
  const int last = transform.last(to.rank());
  transform.write(ctx, to.shape, transform.of(ctx, zero_extended(ctx, from, last, from.shape[last], to.shape[last])),
                  to);
}

// The result's length is in the shape that Paddle inferred.
void c2r(const Context& ctx, In x, Longs axes, Text normalization, bool forward, int64_t /*length*/, Out out) {
  const Transform transform{to_dims(axes), normalization, forward};
  const View to = ctx.output(out, wide_type(x.dtype()));
  if (to.empty()) return;
  const int last = transform.last(to.rank());
  const int64_t length = to.shape[last];
  const Temporary half = transform.of(ctx, {ctx.view(x), nullptr}, transform.axes.size() - 1);
  const Temporary whole = zero_extended(ctx, half, last, std::min(half.shape[last], length / 2 + 1), length);
  const int64_t mirrored = (length - 1) / 2;
  compute::map(ctx, "complex z => complex_conj(z)", {whole.sliced(last, 1, mirrored)},
               {whole.sliced(last, length - 1, mirrored, -1)});
  transform.write(ctx, to.shape, compute::fft(ctx, whole, last, forward), to);
}

// The frequencies that were mirrored count twice.
void c2r_grad(const Context& ctx, In dout, Longs axes, Text normalization, bool forward, int64_t /*length*/, Out dx) {
  const Transform transform{to_dims(axes), normalization, forward, true};
  const Temporary result = transform.of(ctx, ctx.view(dout));
  const View to = ctx.output(dx, paddle_type(result.dtype));
  compute::zero(ctx, to);
  if (result.empty()) return;
  const int last = transform.last(to.rank());
  const auto write = [&](int64_t first, int64_t end, double factor) {
    const int64_t count = std::min(end, to.shape[last]) - first;
    transform.write(ctx, result.shape, result.sliced(last, first, count), to.sliced(last, first, count), factor);
  };
  write(0, result.shape[last] / 2 + 1, 1);
  write(1, (result.shape[last] + 1) / 2, 2);
}

void add_kernels(Registry& registry) {
  registry.add<"fft_c2c", c2c<false>>(kComplex);
  registry.add<"fft_c2c_grad", c2c<true>>(kComplex);
  registry.add<"fft_r2c", r2c>(kFloats);
  registry.add<"fft_r2c_grad", r2c_grad>(kComplex);
  registry.add<"fft_c2r", c2r>(kComplex);
  registry.add<"fft_c2r_grad", c2r_grad>(kFloats);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
