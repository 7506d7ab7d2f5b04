#include "compute/convolution/strided_gradient.h"

#include "compute/convolution/padding.h"
#include "compute/gemm/multiply.h"

namespace paddle_opencl::compute {

using namespace gemm;

void strided_gradient(const Target& target, const Window& window, const View& y, const View& filter, const View& x) {
  FixedVector<Bounds, 3> bounds;
  for (int i = 0; i < window.size(); ++i) {
    const auto& [taps, stride, dilation, origin] = window[i];
    bounds.push_back(
        {.lowest = (-origin - (taps - 1) * dilation) / stride, .highest = (x.shape[2 + i] - 1 - origin) / stride});
  }
  const Padding padding = padding_of(y, bounds);

  // Vectors of c run along n, so that is the channels if they come last, and else the pixels.
  const int image = std::abs(x.strides[1]) == 1 && x.shape[1] > 1 ? kA : kB;
  const int weights = image == kA ? kB : kA;
  const Dims partial = dense_strides_like(x, x.shape);
  struct Strides {
    int64_t y = 0, filter = 0, x = 0, partial = 0, place = 0;
  };
  const auto axis = [&](int64_t size, Strides strides) {
    Axis result{.size = size, .strides = {0, 0, strides.x, strides.partial, strides.place}};
    result.strides.at(image) = strides.y;
    result.strides.at(weights) = strides.filter;
    return result;
  };

  // The pixels and the terms have the spatial axes, innermost first, as their axes 1 to 3.
  const Axis terms_channel = axis(filter.shape[2], {.y = y.strides[1], .filter = filter.strides[2]});
  const bool channel_first = std::abs(y.strides[1]) == 1;
  Axes pixels{Axis{}};
  Axes terms{channel_first ? terms_channel : Axis{}};
  FixedVector<PhaseAxis, 3> phases;
  for (int i = window.size() - 1; i >= 0; --i) {
    const auto& [taps, stride, dilation, origin] = window[i];
    const int64_t in_y = y.strides[2 + i];
    const int64_t in_filter = taps > 1 ? filter.strides[3 + i] : 0;
    const int64_t place = padding.places.strides[2 + i];
    const Axis unit = axis(1, {.filter = in_filter, .x = x.strides[2 + i], .partial = partial[2 + i]});
    PhaseAxis phase{.size = x.shape[2 + i], .taps = taps, .stride = stride, .dilation = dilation, .origin = origin};
    std::copy_n(unit.strides.begin(), kStrides, phase.unit.begin());
    phases.push_back(phase);
    pixels.push_back(
        axis(ceil_div(phase.size, stride),
             {.y = in_y, .x = phase.unit[kC] * stride, .partial = phase.unit[kPartial] * stride, .place = place}));
    const int64_t y_step = phase.tap_step() * dilation / stride;  // in y, from one tap of a phase to the next
    terms.push_back(axis(ceil_div(taps, phase.tap_step()),
                         {.y = -y_step * in_y, .filter = phase.tap_step() * in_filter, .place = -y_step * place}));
  }
  for (Axes* axes : {&pixels, &terms}) {
    while (axes->size() < 4) axes->push_back({});
  }
  pixels.push_back(axis(x.shape[0], {.y = y.strides[0], .x = x.strides[0], .partial = partial[0]}));
  terms.push_back(channel_first ? Axis{} : terms_channel);

  const int64_t in = filter.shape[1];
  const Range channels =
      make_range({axis(in, {.filter = filter.strides[1], .x = x.strides[1], .partial = partial[1]})});
  const Axis groups = axis(filter.shape[0], {.y = filter.shape[2] * y.strides[1],
                                             .filter = filter.strides[0],
                                             .x = in * x.strides[1],
                                             .partial = in * partial[1]});
  multiply(target, {.batch = make_range({groups}, kC),
                    .m = image == kA ? make_range(pixels) : channels,
                    .n = image == kA ? channels : make_range(pixels),
                    .k = make_range(terms),
                    .a = image == kA ? y : filter,
                    .b = image == kA ? filter : y,
                    .c = x,
                    .extras = {.padding = &padding, .padded = image},
                    .phases = phases});
}

}  // namespace paddle_opencl::compute
