#include "compute/decoder/projection.h"

#include "compute/copy/cast.h"
#include "compute/gemm/matmul.h"
#include "compute/map/gated.h"
#include "compute/normalization/norm.h"

namespace paddle_opencl::compute {
namespace {

Temporary input_of(const Target& target, const Projection& form, DType dtype) {
  if (!form.gains) return with_dtype(target, form.x, dtype);
  Temporary normed = target.temporary(dtype, form.x.shape);
  rms_norm(target, {.x = form.x, .axes = only_axis(1), .scale = *form.gains, .bias = 0.0, .epsilon = form.epsilon},
           normed, {});
  return normed;
}

void apply_linear(const Target& target, const View& x, const Linear& layer, const View& y, bool adds) {
  if (layer.bias && adds) add(target, y, *layer.bias, y);
  if (layer.bias && !adds) cast(target, layer.bias->broadcast_to(y.shape), y);
  const Scaling scaling{.beta = adds || layer.bias ? 1.0 : 0.0};
  if (const auto* quantized = std::get_if<Quantized>(&layer.weights)) {
    contract(target, x, *quantized, y, scaling);
  } else {
    matmul(target, x, std::get<View>(layer.weights), y, scaling);
  }
}

}  // namespace

int64_t Linear::columns() const {
  if (const auto* panels = std::get_if<Panels>(&weights)) return panels->columns();
  const auto* quantized = std::get_if<Quantized>(&weights);
  return quantized != nullptr ? quantized->columns() : std::get<View>(weights).shape[1];
}

DType Linear::input_type() const {
  if (std::holds_alternative<Panels>(weights)) return DType::kFloat32;
  const auto* quantized = std::get_if<Quantized>(&weights);
  return quantized != nullptr ? quantized->scales.dtype : std::get<View>(weights).dtype;
}

void project(const Target& target, const Projection& form, std::span<const Linear> layers, const View& y) {
  if (const auto* panels = std::get_if<Panels>(&layers[0].weights)) {
    require(layers.size() == 1, "panels hold all the layers of a projection");
    return project_by_panels(target, form, *panels, layers[0].bias, y);
  }
  const Temporary x = input_of(target, form, layers[0].input_type());
  const Temporary sums = form.gated ? target.temporary(y.dtype, {y.shape[0], 2 * y.shape[1]}) : Temporary{y, nullptr};
  int64_t first = 0;
  for (const Linear& layer : layers) {
    apply_linear(target, x, layer, sums.sliced(1, first, layer.columns()), form.adds);
    first += layer.columns();
  }
  if (form.gated) activate(target, "swiglu", sums, 1.0, 0.0, y);
}

}  // namespace paddle_opencl::compute
