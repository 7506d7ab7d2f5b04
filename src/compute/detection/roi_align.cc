#include "compute/detection/roi_align.h"

#include <vector>

#include "compute/detection/roi.formula.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/ranking/groups.h"
#include "compute/resize/sample.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kSamplesAtOnce = 1 << 19;
constexpr int kMostLevel = 10;  // bins with more than this power of two of samples across share one level

// Boxes are sampled in batches, each as finely as its largest box needs. Without a fixed ratio they are put in the
// order of their needs, so that a large one costs the others nothing, and a bin that is larger than the image
// skips the samples that lie outside.
class SampledBoxes {
 public:
  SampledBoxes(const Target& target, const RoiAlign& form, const View& x, const Dims& pooled)
      : target_(target), x_(x), pooled_(pooled), ratio_(form.sampling_ratio), images_{form.images, nullptr} {
    for (int axis = 0; axis < 2; ++axis) {
      map(target,
          formulas::roi_align_bins{.low = form.boxes.at(1, 1 - axis),
                                   .high = form.boxes.at(1, 3 - axis),
                                   .scale = form.scale,
                                   .aligned = form.aligned,
                                   .bins = pooled[2 + axis],
                                   .ratio = ratio_,
                                   .image_size = x.shape[2 + axis]},
          {.start = field(kStart, axis),
           .bin_size = field(kBin, axis),
           .samples = field(kSamples, axis),
           .taken = field(kTaken, axis)},
          plan_.dtype);
    }
    if (ratio_ <= 0) sort();
  }

  void sample(const View& to) const {
    const Temporary sorted = order_ ? target_.temporary(to.dtype, to.shape) : Temporary{to, nullptr};
    each_batch(sorted, [](const Sampler& sampler, const View& bins) { sampler.sample(bins); });
    if (order_) scatter(target_, in_order(to), sorted, {.distinct = true});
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
  Selection in_order(const View& by_box) const {
    return select_along(target_, by_box, 0, with_point_axes(*order_, 1, by_box.rank() - 1));
  }
  Temporary sorted(const View& by_box) const { return gathered(target_, in_order(by_box)); }

  void sort() {
    constexpr int64_t kLevels = kMostLevel + 2;
    const Temporary needs = target_.temporary(DType::kInt64, {pooled_[0], 3});
    map(target_, formulas::sampling_level{.rows = field(kTaken, 0), .columns = field(kTaken, 1), .levels = kLevels},
        {.level = needs.at(1, 0), .rows = needs.at(1, 1), .columns = needs.at(1, 2)});
    order_ = group_by(target_, needs.at(1, 0), kLevels * kLevels, Negative::kIsFault).order;
    plan_ = sorted(plan_);
    images_ = sorted(images_);
    needs_ = target_.download<Needs>(sorted(needs));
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
                       [&](const Sampler& sampler) { use(sampler, part.unsqueezed(2).unsqueezed(2)); });
        }
      }
    }
  }

  // For a `block` of the result, from a first box and bin. Its axes are [box, channel, sample row, sample column,
  // bin row, bin column], so that neighbouring results have neighbouring entries in the tables.
  template <class Use>
  void with_sampler(int64_t first, const Dims& first_bin, const Dims& block, const Dims& across, Use use) const {
    const int64_t count = block[0];
    const auto part = [&](const View& by_box) { return with_point_axes(by_box.sliced(0, first, count), 1, 5); };
    std::array<Temporary, 2> pixels;
    for (int axis = 0; axis < 2; ++axis) {
      Dims shape{count, 1, 1, 1, 1, 1};
      shape[2 + axis] = across[axis];
      shape[4 + axis] = block[2 + axis];
      pixels.at(axis) = target_.temporary(plan_.dtype, shape);

      map(target_,
          formulas::roi_align_point{.start = part(field(kStart, axis)),
                                    .bin_size = part(field(kBin, axis)),
                                    .samples = part(field(kSamples, axis)),
                                    .taken = part(field(kTaken, axis)),
                                    .bin = Operand::index_along(shape, 4 + axis),
                                    .first_bin = first_bin[axis],
                                    .sample = Operand::index_along(shape, 2 + axis),
                                    .image_size = x_.shape[2 + axis]},
          {.at = pixels.at(axis)});
    }
    const Temporary shares = mapped(target_, "rows, columns => 1 / larger(rows * columns, 1)",
                                    {part(field(kSamples, 0)), part(field(kSamples, 1))}, plan_.dtype);
    use(Sampler(target_, with_point_axes(x_.swapped(0, 1).unsqueezed(0), 2, 4),
                {{part(images_), true}, {pixels[0]}, {pixels[1]}}, shares));
  }

  const Target& target_;
  View x_;
  Dims pooled_;
  int ratio_;
  Temporary images_;
  Temporary plan_ = target_.temporary(images_.dtype, {pooled_[0], kFields, 2});
  std::optional<Temporary> order_;
  std::vector<Needs> needs_;
};

}  // namespace

void roi_align(const Target& target, const RoiAlign& form, const View& x, const View& y) {
  SampledBoxes(target, form, x, y.shape).sample(y);
}

void roi_align_grad(const Target& target, const RoiAlign& form, const View& dy, const View& dx) {
  SampledBoxes(target, form, dx, dy.shape).add_gradient(dy);
}

}  // namespace paddle_opencl::compute
