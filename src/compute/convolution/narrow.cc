#include "compute/convolution/narrow.h"

#include "compute/convolution/narrow.cl.h"
#include "compute/convolution/narrow_params.cl.h"
#include "compute/core/axes.h"
#include "compute/core/program.h"

namespace paddle_opencl::compute::narrow {
namespace {

constexpr int kRank = 8;
// Terms are added one by one.
constexpr int64_t kMostTerms = 256;
// Less does not repay a program.
constexpr int64_t kLeastMultiplyAdds = 1 << 20;

NarrowOperand strides_of(const View& view) {
  const auto along = [&](int axis) { return broadcast_stride(view, axis, kRank); };
  return {view.element_offset(), along(0), along(1), along(2), along(3), along(4), along(6), along(7)};
}

int64_t terms_of(const View& weights) { return weights.shape[3] * weights.shape[6] * weights.shape[7]; }

}  // namespace

bool applies(const Capabilities& device, const View& patches, const View& weights, const View& y) {
  return device.cpu_style() && y.rank() == kRank && y.dtype == DType::kFloat32 && patches.dtype == y.dtype &&
         weights.dtype == y.dtype && y.shape[2] >= NARROW_OUTPUTS / 2 && y.shape[2] <= NARROW_OUTPUTS &&
         y.shape[5] >= device.vector_width && y.strides[5] == 1 && patches.strides[5] == 1 &&
         terms_of(weights) <= kMostTerms && y.size() * terms_of(weights) >= kLeastMultiplyAdds &&
         !overlap(patches, y) && !overlap(weights, y);
}

void correlate(const Target& target, const View& patches, const View& weights, const View& y) {
  Arguments arguments;
  arguments.read(patches.range()).read(weights.range()).write(y.range());
  arguments.add(NarrowParams{.patches = strides_of(patches),
                             .weights = strides_of(weights),
                             .y = strides_of(y),
                             .groups = y.shape[1],
                             .outputs = y.shape[2],
                             .inputs = weights.shape[3],
                             .rows = y.shape[4],
                             .columns = y.shape[5],
                             .tap_rows = weights.shape[6],
                             .tap_columns = weights.shape[7]});
  run_tasks(target,
            Program{.kernel = "narrow_convolution",
                    .texts = {&source::narrow_params, &source::narrow},
                    .config = config_for(target.capabilities(), y.dtype),
                    .input = y.dtype,
                    .output = y.dtype},
            arguments, y.shape[0] * y.shape[1] * y.shape[4], y.size() * terms_of(weights) / 4);
}

}  // namespace paddle_opencl::compute::narrow
