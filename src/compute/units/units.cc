#include "compute/units/units.h"

#include "compute/units/amd.cl.h"
#include "compute/units/intel.cl.h"
#include "compute/units/nvidia.cl.h"
#include "compute/units/units.cl.h"
#include "compute/units/units_check.cl.h"
#include "device/device.h"

namespace paddle_opencl::compute {
namespace {

struct Family {
  const std::string_view* text;
  UnitShape shape;
};

// In the order of MatrixUnits, after kNone.
constexpr auto kFamilies = std::to_array<Family>({
    {&source::intel, {.lanes = 8, .rows = 8, .columns = 8, .item_columns = 1, .right_words = 8, .panel = 16}},
    {&source::intel, {.lanes = 16, .rows = 8, .columns = 16, .item_columns = 1, .right_words = 8, .panel = 16}},
    {&source::amd, {.lanes = 32, .rows = 16, .columns = 16, .item_columns = 1, .right_words = 8, .panel = 8}},
    {&source::amd, {.lanes = 32, .rows = 16, .columns = 16, .item_columns = 1, .right_words = 4, .panel = 8}},
    {&source::nvidia,
     {.lanes = 32,
      .rows = 16,
      .columns = 16,
      .item_columns = 2,
      .right_words = 4,
      .panel = 8,
      .transposes = true,
      .copies_ahead = true}},
});

const Family& family_of(MatrixUnits units) { return kFamilies.at(static_cast<size_t>(units) - 1); }

Source check_of(MatrixUnits units, DType dtype) {
  return {
      .kernel_name = "check_matrix_units",
      .text = fmt::format("{}{}{}", prelude({.group = kCheckGroup}), units_source(units, dtype), source::units_check)};
}

}  // namespace

const UnitShape& shape_of(MatrixUnits units) { return family_of(units).shape; }

MatrixUnits usable_matrix_units(const Target& target, DType dtype) {
  const Capabilities& device = target.capabilities();
  const MatrixUnits units = device.matrix_units;
  if (units == MatrixUnits::kNone || device.cpu_style() || device.tuning.matrix_units == 0 ||
      (dtype != DType::kFloat16 && dtype != DType::kBFloat16 && dtype != DType::kInt8)) {
    return MatrixUnits::kNone;
  }
  const auto checks = [&] {
    return dtype == DType::kInt8 ? std::vector{check_of(units, dtype)}
                                 : std::vector{check_of(units, DType::kFloat16), check_of(units, DType::kBFloat16)};
  };
  const Feature feature = dtype == DType::kInt8 ? Feature::kInt8Units : Feature::kMatrixUnits;
  return target.stream().device().feature_checks().works(feature, checks) ? units : MatrixUnits::kNone;
}

std::string units_source(MatrixUnits units, DType dtype) {
  const auto& [text, shape] = family_of(units);
  return fmt::format(
      "#define BFLOAT16 {:d}\n#define INT8 {:d}\n#define UNIT_LANES {}\n#define UNIT_ROWS {}\n#define UNIT_COLUMNS {}\n"
      "#define RIGHT_WORDS {}\n#define PANEL {}\n#define UNITS_TRANSPOSE {:d}\n#define UNITS_COPY_AHEAD {:d}\n{}{}",
      dtype == DType::kBFloat16, dtype == DType::kInt8, shape.lanes, shape.rows, shape.columns, shape.right_words,
      shape.panel, shape.transposes, shape.copies_ahead, source::units, *text);
}

Fit fit_on_units(Kernel& kernel) {
  FeatureChecks& feature_checks = kernel.device().feature_checks();
  if (feature_checks.has_failed(Feature::kMatrixUnits)) return {.launchable = false};
  try {
    return kernel.fit();
  } catch (const BuildError&) {
    feature_checks.revoke(Feature::kMatrixUnits, "the driver could not build a kernel for them");
    return {.launchable = false};
  }
}

}  // namespace paddle_opencl::compute
