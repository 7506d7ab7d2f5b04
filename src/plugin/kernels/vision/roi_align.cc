#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/ranking/groups.h"
#include "compute/resize/sample.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/vision/box_counts.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Sampler;
using compute::with_point_axes;

constexpr int64_t kSamplesAtOnce = 1 << 19;
constexpr int kMostLevel = 10;  // bins with more than this power of two of samples across share one level

// Boxes are sampled in batches, each as finely as its largest box needs. Without a fixed ratio they are put in the
// order of their needs, so that a large one costs the others nothing, and a bin that is larger than the image
// skips the samples that lie outside.
class Boxes {
 public:
  Boxes(const Context& ctx, const View& x, In boxes, Maybe counts, float scale, int ratio, bool aligned,
        const Dims& pooled)
      : ctx_(ctx),
        x_(x),
        pooled_(pooled),
        ratio_(ratio),
        images_(images_of(ctx, x.shape[0], boxes, counts, math_type(x.dtype))) {
    for (int axis = 0; axis < 2; ++axis) {
      compute::map(ctx,
                   "low, high, scale, aligned, bins, ratio, size => extent = high * scale - low * scale;"
                   "bin = divided(where(aligned != 0, extent, larger(extent, C(1))), bins);"
                   "low * scale - aligned / 2, bin, where(ratio > 0, ratio, ceil(bin)),"
                   "where(ratio > 0, ratio, smaller(ceil(bin), size + 6))",
                   {ctx.view(boxes).at(1, 1 - axis), ctx.view(boxes).at(1, 3 - axis), scale, aligned, pooled[2 + axis],
                    ratio, x.shape[2 + axis]},
                   {field(kStart, axis), field(kBin, axis), field(kSamples, axis), field(kTaken, axis)}, plan_.dtype);
    }
    if (ratio <= 0) sort();
  }

  void sample(const View& to) const {
    const Temporary sorted = order_ ? ctx_.temporary(to.dtype, to.shape) : Temporary{to, nullptr};
    each_batch(sorted, [](const Sampler& sampler, const View& bins) { sampler.sample(bins); });
    if (order_) compute::scatter(ctx_, in_order(to), sorted, {.distinct = true});
  }

  void add_gradient(const View& dout) const {
    each_batch(order_ ? sorted(dout) : Temporary{dout, nullptr},
               [&](const Sampler& sampler, const View& bins) { sampler.add_gradient(bins, x_); });
  }

 private:
  // By axis: where a box starts, the size of its bins, the samples across each, and how many of those are
  // taken. They lie almost a pixel apart in a large bin, so the image and its rim hold only a few more than its size.
  enum Field : uint8_t { kStart, kBin, kSamples, kTaken, kFields };
  struct Needs {
    int64_t level, rows, columns;
  };

  View field(Field which, int axis) const { return plan_.at(1, which).at(1, axis); }
  compute::Selection in_order(const View& by_box) const {
    return compute::select_along(ctx_, by_box, 0, with_point_axes(*order_, 1, by_box.rank() - 1));
  }
  Temporary sorted(const View& by_box) const {
    Temporary result = ctx_.temporary(by_box.dtype, by_box.shape);
    compute::gather(ctx_, in_order(by_box), result);
    return result;
  }

  void sort() {
    constexpr int64_t kLevels = kMostLevel + 2;
    const Temporary needs = ctx_.temporary(DType::kInt64, {pooled_[0], 3});
    compute::map(
        ctx_,
        "rows, columns, levels => a = where(rows > 1, rows, 1), b = where(columns > 1, columns, 1);"
        "smaller(ceil(log2(a - C(0.25))), levels - 1) * levels + smaller(ceil(log2(b - C(0.25))), levels - 1), a, b",
        {field(kTaken, 0), field(kTaken, 1), kLevels}, {needs.at(1, 0), needs.at(1, 1), needs.at(1, 2)});
    order_ = compute::group_by(ctx_, needs.at(1, 0), kLevels * kLevels, compute::Negative::kIsFault).order;
    plan_ = sorted(plan_);
    images_ = sorted(images_);
    needs_.resize(pooled_[0]);
    const Temporary found = sorted(needs);
    ctx_.stream().download(needs_.data(), {.buffer = found.buffer, .offset = found.offset},
                           needs_.size() * sizeof(Needs));
  }

  template <class Use>
  void each_batch(const View& pooled, Use use) const {
    const auto needs_of = [&](int64_t box) { return order_ ? needs_[box] : Needs{0, ratio_, ratio_}; };
    for (int64_t first = 0, end = 0; first < pooled_[0]; first = end) {
      Needs most = needs_of(first);
      for (; end < pooled_[0] && needs_of(end).level == most.level; ++end) {
        const Needs own = needs_of(end);
        if ((end - first) * pooled_[2] * pooled_[3] * most.rows * most.columns >= kSamplesAtOnce) break;
        most = {own.level, std::max(most.rows, own.rows), std::max(most.columns, own.columns)};
      }
      const Dims across{most.rows, most.columns};
      const View boxes = pooled.sliced(0, first, end - first);
      // A box that is a large batch by itself goes bin by bin.
      const bool whole = pooled_[2] * pooled_[3] * most.rows * most.columns <= kSamplesAtOnce;
      const Dims bins = whole ? Dims{pooled_[2], pooled_[3]} : Dims{1, 1};
      for (int64_t row = 0; row < pooled_[2]; row += bins[0]) {
        for (int64_t column = 0; column < pooled_[3]; column += bins[1]) {
          const View part = boxes.sliced(2, row, bins[0]).sliced(3, column, bins[1]);
          with_sampler(first, {row, column}, part.shape, across,
                       [&](const Sampler& sampler) { use(sampler, with_point_axes(part, 4, 2)); });
        }
      }
    }
  }

  // For a `block` of the result, from a first box and bin. Its axes are [box, channel, bin row, bin column, sample row,
  // sample column].
  template <class Use>
  void with_sampler(int64_t first, const Dims& first_bin, const Dims& block, const Dims& across, Use use) const {
    const int64_t count = block[0];
    const auto part = [&](const View& by_box) { return with_point_axes(by_box.sliced(0, first, count), 1, 5); };
    std::array<Temporary, 2> pixels;
    for (int axis = 0; axis < 2; ++axis) {
      Dims shape{count, 1, 1, 1, 1, 1};
      shape[2 + axis] = block[2 + axis];
      shape[4 + axis] = across[axis];
      pixels.at(axis) = ctx_.temporary(plan_.dtype, shape);
      // Within a pixel of the image a sample takes the edge; further out, or beyond the box's own count, nothing.
      compute::map(ctx_,
                   "start, bin, n, taken, b, first, t, size => edge = start + (first + b) * bin;"
                   "i = t + where(taken < n, larger(floor((-1 - edge) * (n / bin)) - 1, C(0)), 0);"
                   "at = edge + (i + C(0.5)) * bin / n;"
                   "where((i < n) & (at >= -1) & (at <= size), clip(at, C(0), size - 1), -2)",
                   {part(field(kStart, axis)), part(field(kBin, axis)), part(field(kSamples, axis)),
                    part(field(kTaken, axis)), Operand::index_along(shape, 2 + axis), first_bin[axis],
                    Operand::index_along(shape, 4 + axis), x_.shape[2 + axis]},
                   {pixels.at(axis)});
    }
    const Temporary shares = ctx_.temporary(plan_.dtype, part(images_).shape);
    compute::map(ctx_, "rows, columns => 1 / larger(rows * columns, C(1))",
                 {part(field(kSamples, 0)), part(field(kSamples, 1))}, {shares});
    use(Sampler(ctx_, with_point_axes(x_.swapped(0, 1).unsqueezed(0), 2, 4),
                {{part(images_), true}, {pixels[0]}, {pixels[1]}}, shares));
  }

  const Context& ctx_;
  View x_;
  Dims pooled_;
  int ratio_;
  Temporary images_;
  Temporary plan_ = ctx_.temporary(images_.dtype, {pooled_[0], kFields, 2});
  std::optional<Temporary> order_;
  std::vector<Needs> needs_;
};

void roi_align(const Context& ctx, In x, In boxes, Maybe counts, int height, int width, float scale, int sampling_ratio,
               bool aligned, Out out) {
  const View to = ctx.output(out, x.dtype(), {boxes.dims()[0], x.dims()[1], height, width});
  if (to.empty() || x.numel() == 0) return compute::zero(ctx, to);
  Boxes(ctx, ctx.view(x), boxes, counts, scale, sampling_ratio, aligned, to.shape).sample(to);
}

void roi_align_grad(const Context& ctx, In x, In boxes, Maybe counts, In dout, int /*height*/, int /*width*/,
                    float scale, int sampling_ratio, bool aligned, Out dx) {
  const View from = ctx.view(dout), to = ctx.zeros(dx, dout.dtype(), x);
  if (from.empty() || to.empty()) return;
  Boxes(ctx, to, boxes, counts, scale, sampling_ratio, aligned, from.shape).add_gradient(from);
}

const KernelGroup kRoiAlignKernels([](Registry& registry) {
  registry.add<"roi_align", roi_align>(kFloats);
  registry.add<"roi_align_grad", roi_align_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
