// FlowNet's cost volume: the mean product of a patch of one image with displaced patches of another.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Views here are [image, channel, row displacement, column displacement, row, column].
class Correlation {
 public:
  Correlation(const Context& ctx, In x, int padding, int taps, int reach, int stride, int step, int multiplies)
      : ctx_(ctx),
        shape_(shape_of(x)),
        radius_((taps - 1) / 2),
        stride_(stride),
        step_(step),
        first_(reach - padding),
        share_(1 / static_cast<double>(int64_t{taps} * taps * shape_[1])) {
    require(taps > 0 && stride > 0 && step > 0 && reach >= 0 && padding >= 0, "the sizes and strides must be positive");
    if (multiplies != 1) fail(ErrorKind::kUnsupported, "corr_type_multiply must be 1, not {}", multiplies);
    steps_ = reach / step;
    margin_ = padding + radius_ + steps_ * step;
  }

  // Zeros around the image.
  Temporary canvas(DType dtype, int64_t channels, int64_t displacements) const {
    return compute::zeros(
        ctx_, dtype,
        {shape_[0], channels, displacements, displacements, shape_[2] + 2 * margin_, shape_[3] + 2 * margin_});
  }
  Temporary padded(In x) const {
    Temporary result = canvas(math_type(dtype_of(x.dtype())), shape_[1], 1);
    compute::cast(ctx_, whole(ctx_.view(x)), inner(result));
    return result;
  }
  static View whole(const View& image) { return image.unsqueezed(2).unsqueezed(2); }
  View volume(const View& out) const { return out.split(1, displacements()).unsqueezed(1); }
  View inner(const View& view) const { return view.sliced(4, margin_, shape_[2]).sliced(5, margin_, shape_[3]); }
  int64_t displacements() const { return 2 * steps_ + 1; }
  double share() const { return share_; }

  // Each displacement reads that much further on, or with a `way` of -1 further back.
  View displaced(View view, int64_t way) const {
    for (int axis = 2; axis < 4; ++axis) {
      const int64_t move = way * step_ * view.strides[axis + 2];
      view.strides[axis] = (view.shape[axis] == 1 ? 0 : view.strides[axis]) + move;
      view.shape[axis] = displacements();
      view.offset -= steps_ * move * size_of(view.dtype);
    }
    return view;
  }

  // Calls `use` with a function that takes one tap of each of the result's patches from a canvas.
  template <class Use>
  void each_tap(const View& result, const Use& use) const {
    for (int64_t i = -radius_; i <= radius_; ++i) {
      for (int64_t j = -radius_; j <= radius_; ++j) {
        use([&](const View& view) {
          return view.sliced(4, margin_ + first_ + i, result.shape[4], stride_)
              .sliced(5, margin_ + first_ + j, result.shape[5], stride_);
        });
      }
    }
  }

 private:
  const Context& ctx_;
  Dims shape_;
  int64_t radius_, stride_, step_, first_, steps_, margin_;
  double share_;
};

void correlation(const Context& ctx, In x, In y, int padding, int taps, int reach, int stride, int step, int multiplies,
                 Out out) {
  require(x.dims() == y.dims(), "the images have shapes {} and {}", shape_of(x), shape_of(y));
  const Correlation form(ctx, x, padding, taps, reach, stride, step, multiplies);
  const View to = form.volume(ctx.output(out, x.dtype()));
  if (to.empty()) return;
  const Temporary a = form.padded(x), b = form.padded(y), sums = ctx.temporary(a.dtype, to.shape);
  compute::zero(ctx, sums);
  form.each_tap(to, [&](const auto& tap) {
    compute::reduce(ctx, "b, a, old, share => total = SUM(a * b); old + total * share",
                    {tap(form.displaced(b, 1)), tap(a), sums, form.share()}, compute::only_axis(1),
                    {.per_row = {sums}});
  });
  compute::cast(ctx, sums, to);
}

void correlation_grad(const Context& ctx, In x, In y, In dout, int padding, int taps, int reach, int stride, int step,
                      int multiplies, Out dx, Out dy) {
  const Correlation form(ctx, x, padding, taps, reach, stride, step, multiplies);
  const View gradient = form.volume(ctx.view(dout));
  // The gradient of each pixel's products.
  const Temporary spread = form.canvas(math_type(gradient.dtype), 1, form.displacements());
  form.each_tap(gradient, [&](const auto& tap) {
    compute::map(ctx, "old, d, share => old + d * share", {tap(spread), gradient, form.share()}, {tap(spread)});
  });
  if (const Output to = ctx.output_like(dx, x)) {
    compute::sum_to(ctx, "x, y => x * y", {form.displaced(form.inner(form.padded(y)), 1), form.inner(spread)},
                    Correlation::whole(*to));
  }
  if (const Output to = ctx.output_like(dy, y)) {
    compute::sum_to(ctx, "x, y => x * y",
                    {form.displaced(form.inner(form.padded(x)), -1), form.displaced(form.inner(spread), -1)},
                    Correlation::whole(*to));
  }
}

const KernelGroup kCorrelationKernels([](Registry& registry) {
  registry.add<"correlation", correlation>(kFloats);
  registry.add<"correlation_grad", correlation_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
