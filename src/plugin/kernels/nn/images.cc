#include "plugin/kernels/nn/images.h"

namespace paddle_opencl::plugin {

View channels_first(const View& view, Text format) {
  return format.ends_with('C') && view.rank() > 2 ? view.moved(view.rank() - 1, 1) : view;
}

Dims in_format(Dims shape, Text format) {
  if (format.ends_with('C')) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

compute::Window make_window(const Dims& image, const WindowAttributes& attributes) {
  const auto& [taps, strides, dilations, paddings, algorithm] = attributes;
  const int rank = image.size() - 2;
  require(taps.size() == rank && strides.size() == rank && dilations.size() == rank &&
              (paddings.size() == rank || paddings.size() == 2 * rank),
          "window {}, strides {}, dilations {} and paddings {} do not fit shape {}", taps, strides, dilations, paddings,
          image);
  compute::Window window;
  for (int i = 0; i < rank; ++i) {
    require(strides[i] > 0 && dilations[i] > 0, "strides {} and dilations {} must be positive", strides, dilations);
    compute::WindowAxis along{.taps = taps[i], .stride = strides[i], .dilation = dilations[i]};
    if (algorithm == "SAME") {  // Paddle drops the dilation here
      const int64_t covered = (compute::ceil_div(image[2 + i], strides[i]) - 1) * strides[i] + taps[i];
      along.origin = -std::max<int64_t>(covered - image[2 + i], 0) / 2;
      along.dilation = 1;
    } else if (algorithm != "VALID") {
      along.origin = -paddings[paddings.size() == rank ? i : 2 * i];
    }
    window.push_back(along);
  }
  return window;
}

Dims convolved_shape(Dims image, int64_t channels, const WindowAttributes& attributes) {
  const auto& [taps, strides, dilations, paddings, algorithm] = attributes;
  image[1] = channels;
  for (int i = 0; i < taps.size(); ++i) {
    int64_t room = image[2 + i];
    if (algorithm != "SAME") room -= (taps[i] - 1) * dilations[i];
    if (algorithm != "SAME" && algorithm != "VALID") {
      room += paddings.size() == taps.size() ? 2 * paddings[i] : paddings[2 * i] + paddings[2 * i + 1];
    }
    // Paddle's rule divides towards zero, which gives one output to a window that overhangs by less than a stride.
    if (room <= 0 && room - 1 > -strides[i] && image[2 + i] > 0) room = 1;
    require(room > 0 || image[2 + i] == 0, "a window {} does not fit into {} positions", taps, image[2 + i]);
    image[2 + i] = compute::ceil_div(std::max<int64_t>(room, 0), strides[i]);
  }
  return image;
}

}  // namespace paddle_opencl::plugin
