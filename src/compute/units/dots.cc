#include "compute/units/dots.h"

#include <cmath>

#include "compute/units/dots.cl.h"
#include "compute/units/dots_check.cl.h"
#include "device/device.h"

namespace paddle_opencl::compute {
namespace {

DotForm claimed(const Capabilities& device, int64_t terms, bool bfloat16) {
  return {.dots = device.dots, .terms = static_cast<int>(terms), .lifted = lifts(device, terms), .bfloat16 = bfloat16};
}

DotForm checked(const Target& target, DotForm form) {
  const Capabilities& device = target.capabilities();
  const auto checks = [&] {
    KernelConfig config = config_for(device, DType::kFloat32);
    config.group = kCheckGroup;
    std::vector<Source> sources;
    const auto add = [&](const DotForm& each) {
      config.flushes_bfloat16 = each.bfloat16;
      sources.push_back({.kernel_name = "check_dots",
                         .text = fmt::format("{}{}{}", prelude(config), each.source(), source::dots_check)});
    };
    add(claimed(device, 4, false));
    if (device.cpu_style()) add(claimed(device, 2, false));
    if (device.has_bfloat16_dots()) add(claimed(device, 2, true));
    return sources;
  };
  if (form.dots != Dots::kNone && !target.stream().device().feature_checks().works(Feature::kDots, checks))
    form.dots = Dots::kNone;
  return form;
}

}  // namespace

DotForm DotForm::of(const Target& target, int64_t terms) {
  return checked(target, claimed(target.capabilities(), terms, false));
}

DotForm DotForm::of_bfloat16(const Target& target) {
  DotForm form = claimed(target.capabilities(), 2, true);
  if (!target.capabilities().has_bfloat16_dots()) form.dots = Dots::kNone;
  return checked(target, form);
}

DotForm DotForm::for_weights(const Target& target, DType dtype) {
  if (!is_float(dtype)) return of(target, 4 / size_of(dtype));
  return dtype == DType::kBFloat16 ? of_bfloat16(target) : DotForm{.terms = 1};
}

std::string DotForm::source() const {
  if (terms == 1) return "#define TERMS 1\n#define OF_BFLOAT16 0\n";
  constexpr auto kNames = std::to_array({"NONE", "X86", "VNNI", "VNNI", "KHRONOS", "ARM", "RDNA2", "RDNA3", "NVIDIA"});
  return fmt::format("#define DOTS_{}\n#define TERMS {}\n#define LIFTED {:d}\n#define OF_BFLOAT16 {:d}\n{}",
                     kNames.at(static_cast<size_t>(dots)), terms, lifted, bfloat16, source::dots);
}

int dot_terms(const Capabilities& device, std::span<const float> levels) {
  if (!device.cpu_style() || device.has_vnni()) return 4;
  for (size_t i = 0; i + 1 < levels.size(); i += 2) {
    if (std::abs(levels[i] + levels[i + 1]) > 128) return 2;
  }
  return 4;
}

KernelConfig config_for_layer(const Target& target, DType result) {
  KernelConfig config = config_for(target.capabilities(), result == DType::kInt8 ? DType::kFloat32 : math_type(result));
  config.narrow_result = size_of(result) < 4;
  config.flushes_bfloat16 = result == DType::kBFloat16 && DotForm::of_bfloat16(target).dots != Dots::kNone;
  return config;
}

View as_words(const View& terms) {
  const int64_t count = 4 / size_of(terms.dtype);
  require(terms.offset % 4 == 0 && terms.shape.back() % count == 0, "{} cannot be read in words of {} elements",
          terms.shape, count);
  View words = terms;
  words.dtype = DType::kUInt32;
  words.shape.back() /= count;
  for (int axis = 0; axis + 1 < words.rank(); ++axis) words.strides[axis] /= count;
  return words;
}

}  // namespace paddle_opencl::compute
