#include "compute/gemm/packed_convolution.h"

#include "compute/gemm/winograd.h"
#include "compute/window/slide.h"
#include "compute/window/slide_channels.h"

namespace paddle_opencl::compute {

FilterLayout packed_layout(const Convolution& form, const Dims& filter) {
  if (product(filter) == 0) return FilterLayout::kPlain;
  if (form.groups == 1) return FilterLayout::kPanels;
  const bool depthwise = form.groups == filter[0] && filter[1] == 1;
  return depthwise && can_slide(form.window) ? FilterLayout::kTaps : FilterLayout::kPlain;
}

HostTensor pack_filter(const Capabilities& device, FilterLayout layout, const HostTensor& filter) {
  const Dims& shape = filter.shape;
  if (layout == FilterLayout::kWinograd) return winograd_panels(device, filter);
  if (layout == FilterLayout::kTaps) return permuted(filter, {2, 3, 0, 1});
  HostTensor rows = permuted(filter, {0, 2, 3, 1});
  rows.shape = {1, shape[0], shape[1] * shape[2] * shape[3]};
  return in_panels(device, rows);
}

void convolve_packed(const Target& target, const Window& window, const View& x, FilterLayout layout, const View& filter,
                     const View& y, const Epilogue& epilogue) {
  if (y.empty()) return;
  const View image = x.moved(3, 1);
  const bool few_channels = layout == FilterLayout::kTaps && !can_slide_channels(target, image);
  with_epilogue(target, epilogue, y, !few_channels, [&](const View& to, const Epilogue& fused) {
    if (layout == FilterLayout::kWinograd) {
      convolve_winograd(target, window, x, filter, to, fused);
    } else if (layout == FilterLayout::kPanels) {
      const Temporary boxes = patches(target, image, to.moved(3, 1), window);
      multiply_packed(target, boxes.moved(1, 5), filter, to, fused);
    } else {
      require(filter.shape == Dims{window[0].taps, window[1].taps, x.shape[3], 1} && y.shape[3] == x.shape[3],
              "x {} does not fit the packed filter {}", x.shape, filter.shape);
      few_channels ? slide_filter(target, window, image, filter.at(3, 0).moved(2, 0), to.moved(3, 1))
                   : slide_channels(target, window, x, filter.at(3, 0), to, fused);
    }
  });
}

}  // namespace paddle_opencl::compute
