#include "compute/detection/boxes.h"

#include <cmath>

#include "compute/detection/boxes.formula.h"
#include "compute/map/map.h"
#include "compute/sort/search.h"

namespace paddle_opencl::compute {

Temporary images_of_boxes(const Target& target, const View& ends, int64_t boxes, DType dtype) {
  const Temporary images = arange(target, boxes);
  search_sorted(target, ends, images, true, images);
  return mapped(
      target,
      formulas::checked_image{
          .image = images, .images = ends.size(), .counted = ends.sliced(0, ends.size() - 1, 1), .boxes = boxes},
      dtype, DType::kInt64);
}

void code_boxes(const Target& target, const BoxCoding& coding, const View& from, const View& to) {
  for (int axis = 0; axis < 2; ++axis) {
    map(target,
        formulas::box_coder{
            .a = from.at(2, axis),
            .b = from.at(2, axis + 2),
            .prior_low = coding.priors.at(2, axis),
            .prior_high = coding.priors.at(2, axis + 2),
            .shift_variance = coding.variances.at(axis),
            .growth_variance = coding.variances.at(axis + 2),
            .extra = coding.pixel_offset,
            .formula = coding.decodes ? formulas::box_coder::decode() : formulas::box_coder::definition()},
        {.a = to.at(2, axis), .b = to.at(2, axis + 2)});
  }
}

std::vector<double> PriorBoxes::sizes() const {
  require(max_sizes.empty() || max_sizes.size() == min_sizes.size(), "min_sizes {} and max_sizes {} differ in length",
          min_sizes, max_sizes);
  std::vector<float> ratios;
  for (const float ratio : aspect_ratios) {
    const auto is_close = [&](float other) { return std::abs(ratio - other) < 1e-6; };
    if (is_close(1) || std::ranges::any_of(ratios, is_close)) continue;
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  std::vector<double> all;
  const auto add = [&](double side, double ratio) {
    all.insert(all.end(), {side * std::sqrt(ratio), side / std::sqrt(ratio)});
  };
  for (size_t i = 0; i < min_sizes.size(); ++i) {
    add(min_sizes[i], 1);
    if (squares_first && !max_sizes.empty()) add(std::sqrt(min_sizes[i] * max_sizes[i]), 1);
    for (const float ratio : ratios) add(min_sizes[i], ratio);
    if (!squares_first && !max_sizes.empty()) add(std::sqrt(min_sizes[i] * max_sizes[i]), 1);
  }
  return all;
}

void place_prior_boxes(const Target& target, const PriorBoxes& priors, const View& sizes, const View& to) {
  const bool has_step = priors.step[0] != 0 && priors.step[1] != 0;
  for (int axis = 0; axis < 2; ++axis) {
    const View low = to.at(3, axis);
    const double image_size = priors.image_size.at(axis);
    map(target,
        formulas::prior_box{
            .size = sizes.at(1, axis),
            .cell = Operand::index_along(low.shape, 1 - axis),
            .offset = priors.offset,
            .step = has_step ? priors.step.at(axis) : image_size / static_cast<double>(to.shape[1 - axis]),
            .image_size = image_size,
            .clips = priors.clips},
        {.low = low, .high = to.at(3, axis + 2)});
  }
}

}  // namespace paddle_opencl::compute
