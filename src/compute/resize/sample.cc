#include "compute/resize/sample.h"

#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "compute/resize/sample.formula.h"

namespace paddle_opencl::compute {
namespace {

// Each linear coordinate has one bit of a corner's number, which says whether the corner lies above it.
int64_t corner_bit(const Sampler::Coordinates& coordinates, int index) {
  return int64_t{1} << std::count_if(coordinates.begin(), coordinates.begin() + index,
                                     [](const auto& each) { return !each.nearest; });
}

Operand corner_numbers(const Sampler::Coordinates& coordinates) {
  Dims shape = Dims::filled(coordinates[0].at.rank() + 1, 1);
  shape[0] = corner_bit(coordinates, coordinates.size());
  return Operand::index_along(shape, 0);
}

}  // namespace

Sampler::Sampler(const Target& target, const View& x, const Coordinates& coordinates, const Operand& factor)
    : target_(target), x_(x), coordinates_(coordinates), factor_(factor) {}

View Sampler::base() const {
  View result = x_;
  for (int i = 0; i < coordinates_.size(); ++i) {
    result.shape.erase(result.rank() - 1);
    result.strides.erase(result.strides.size() - 1);
  }
  return result;
}

const Selection& Sampler::corners() const {
  if (corners_) return *corners_;
  const Operand corner = corner_numbers(coordinates_);
  const int free_axes = x_.rank() - coordinates_.size();
  std::array<Temporary, 3> indices;
  FixedVector<Subscript, 3> subscripts;
  for (int i = 0; i < coordinates_.size(); ++i) {
    const auto& [at, nearest] = coordinates_[i];
    const View& index = indices.at(i) = target_.temporary(DType::kInt64, broadcast_shapes(corner.view.shape, at.shape));
    map(target_,
        formulas::corner_pixel{.at = at,
                               .size = x_.shape[free_axes + i],
                               .corner = corner,
                               .bit = nearest ? 0 : corner_bit(coordinates_, i)},
        {.index = index});
    subscripts.push_back({.index = index, .size = x_.shape[free_axes + i], .stride = x_.strides[free_axes + i]});
  }
  return corners_.emplace(select(target_, base().unsqueezed(0), subscripts, Negative::kSelectsNothing));
}

Temporary Sampler::weights(int sloped, const Operand& factor) const {
  Temporary result = target_.temporary(math_type(x_.dtype), corners().keys.shape);
  map(target_, "factor => factor", {factor}, {result}, result.dtype);
  for (int i = 0; i < coordinates_.size(); ++i) {
    const auto& [at, nearest] = coordinates_[i];
    if (nearest && i != sloped) continue;
    map(target_,
        formulas::corner_weight{.weight = result,
                                .at = at,
                                .corner = corner_numbers(coordinates_),
                                .bit = nearest ? 0 : corner_bit(coordinates_, i),
                                .sloped = i == sloped},
        {.weight = result});
  }
  return result;
}

void Sampler::sample(const View& y) const {
  const View images = base();
  const bool is_bilinear = coordinates_.size() == 2 && std::ranges::none_of(coordinates_, &Coordinate::nearest);
  if (!is_bilinear || x_.empty() || common_shape({images, coordinates_[0].at, coordinates_[1].at, factor_}) != y.shape)
    return gather_weighted(target_, corners(), weights(-1, factor_), y.unsqueezed(0));
  const int64_t height = x_.shape[images.rank()], y_step = x_.strides[images.rank()];
  const int64_t width = x_.shape.back(), x_step = x_.strides.back();
  const int64_t last = (height - 1) * y_step + (width - 1) * x_step;
  map(target_,
      formulas::bilinear_sample{.image = Operand::indexed(images, last * size_of(x_.dtype)),
                                .y = coordinates_[0].at,
                                .x = coordinates_[1].at,
                                .height = height,
                                .width = width,
                                .y_step = y_step,
                                .x_step = x_step,
                                .factor = factor_},
      {.sample = y});
}

void Sampler::add_gradient(const View& dy, const View& dx) const {
  const Temporary factors = weights(-1, factor_);
  scatter(target_, corners().moved(x_, dx), dy, {.merge = Merge::kSum, .weights = factors});
}

void Sampler::point_gradients(const View& dy, const FixedVector<Output, 4>& gradients) const {
  const Temporary pulls = target_.temporary(math_type(x_.dtype), corners().keys.shape);
  gather_weighted(target_, corners(), dy, pulls);
  for (int i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    sum_to(target_, "pull, weight => pull * weight",
           {pulls, weights(i, i < coordinates_.size() ? factor_ : Operand(1.0))}, *gradients[i]);
  }
}

}  // namespace paddle_opencl::compute
