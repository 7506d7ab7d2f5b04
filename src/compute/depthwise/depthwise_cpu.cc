#include "compute/depthwise/depthwise_cpu.h"

#include "compute/copy/copy.h"
#include "compute/core/config.h"
#include "compute/depthwise/depthwise.h"
#include "compute/depthwise/depthwise_cpu.cl.h"
#include "compute/depthwise/depthwise_cpu_params.cl.h"
#include "compute/depthwise/depthwise_nhwc.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostRowsSpanned = 32;
// Output rows per tile; they share the input rows that they have in common.
constexpr int64_t kRows = 4;

enum class Mode : uint8_t { kFilter, kFilterGrad, kMax };

struct CpuVariant {
  KernelConfig config;
  DType dtype;
  Mode mode;
  bool channel_lanes;  // whether vectors run along the channels, or along a row
  std::array<int64_t, 2> taps, stride, dilation;
  friend auto operator<=>(const CpuVariant&, const CpuVariant&) = default;

  Source source() const {
    std::string text = prelude(config, dtype, mode == Mode::kFilterGrad ? config.math : dtype);
    text += fmt::format("#define FILTER {:d}\n#define FILTER_GRAD {:d}\n#define MAXIMUM {:d}\n", mode == Mode::kFilter,
                        mode == Mode::kFilterGrad, mode == Mode::kMax);
    text += fmt::format("#define CHANNEL_LANES {:d}\n#define ROWS {}\n", channel_lanes, kRows);
    for (const int i : {0, 1}) {
      text += fmt::format("#define TAPS_{0} {1}\n#define STRIDE_{0} {2}\n#define DILATION_{0} {3}\n", "YX"[i], taps[i],
                          stride[i], dilation[i]);
    }
    return {.kernel_name = "depthwise_cpu",
            .text = text.append(source::depthwise_cpu_params).append(source::depthwise_cpu)};
  }
};

CpuImage image(const View& view) {
  return {.offset = view.element_offset(),
          .batch = view.strides[0],
          .channel = view.strides[1],
          .row = view.strides[2],
          .column = view.strides[3],
          .height = view.shape[2],
          .width = view.shape[3],
          .end = view.highest() + 1};
}

// A work-item takes a chunk of `share` tiles of one unit: a channel, or a vector of channels.
class CpuLaunch {
 public:
  CpuLaunch(const Target& target, Mode mode, const Window& window, const View& x, const View& y)
      : target_(target),
        variant_{.config = config_for(target.capabilities(), math_type(x.dtype)),
                 .dtype = x.dtype,
                 .mode = mode,
                 .channel_lanes = x.shape[1] > 1 && x.strides[1] < x.strides[3],
                 .taps = {window[0].taps, window[1].taps},
                 .stride = {window[0].stride, window[1].stride},
                 .dilation = {window[0].dilation, window[1].dilation}},
        params_{.x = image(x),
                .y = image(y),
                .origin_y = window[0].origin,
                .origin_x = window[1].origin,
                .channels = x.shape[1]},
        x_(x.range()),
        y_(y.range()) {
    const int64_t width = variant_.config.width;
    params_.units = ceil_div(x.shape[1], variant_.channel_lanes ? width : 1);
    params_.bands = ceil_div(y.shape[2], kRows);
    params_.columns = ceil_div(y.shape[3], variant_.channel_lanes ? 1 : width);
    params_.tiles = y.shape[0] * params_.bands * params_.columns;
    if (variant_.channel_lanes) {  // one band at a time, which the next channels then find in the cache
      params_.share = params_.columns;
    } else {
      const int64_t groups = cpu_groups(target.capabilities(), y.size() * window[0].taps * window[1].taps);
      params_.share = ceil_div(params_.tiles, ceil_div(groups, params_.units));
    }
    params_.chunks = ceil_div(params_.tiles, params_.share);
  }

  int64_t chunks() const { return params_.chunks; }

  // `filter` is [chunks or 1, channels, height, width].
  void launch(const View& filter) {
    params_.filter = image(filter);
    Arguments arguments;
    arguments.read(x_);
    if (variant_.mode == Mode::kFilterGrad) {
      arguments.read(y_).write(filter.range());
    } else {
      arguments.write(y_).read(filter.range());
    }
    target_.launch(variant_, {.groups = params_.units * params_.chunks, .group_size = 1}, arguments.add(params_));
  }

 private:
  const Target& target_;
  CpuVariant variant_;
  DepthwiseCpuParams params_;
  BufferRange x_;
  BufferRange y_;
};

}  // namespace

bool depthwise::is_small(const Window& window) {
  return window.size() == 2 && window[0].taps * window[1].taps <= kMostTaps &&
         (kRows - 1) * window[0].stride + (window[0].taps - 1) * std::abs(window[0].dilation) < kMostRowsSpanned;
}

void depthwise_cpu(const Target& target, const Window& window, const View& x, const Output& filter, const View& y) {
  const bool channels_last = has_channel_vectors(target, x) && has_channel_vectors(target, y);
  if (!filter) {
    channels_last ? depthwise_nhwc(target, window, x.moved(1, 3), std::nullopt, y.moved(1, 3))
                  : CpuLaunch(target, Mode::kMax, window, x, y).launch(x);  // the filter goes unused
    return;
  }
  // Walking a window backwards is walking the flipped filter forwards, which needs no program of its own.
  Window forwards = window;
  View weights = filter->unsqueezed(0);
  for (int i = 0; i < 2; ++i) {
    if (window[i].dilation > 0) continue;
    forwards[i].origin += (window[i].taps - 1) * window[i].dilation;
    forwards[i].dilation = -window[i].dilation;
    weights = weights.flipped(2 + i);
  }
  if (channels_last) {
    depthwise_nhwc(target, forwards, x.moved(1, 3), cloned(target, weights.at(0, 0).moved(0, 2)), y.moved(1, 3));
  } else {
    CpuLaunch(target, Mode::kFilter, forwards, x, y).launch(weights);
  }
}

void depthwise_cpu_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                               const View& dfilter) {
  CpuLaunch launch(target, Mode::kFilterGrad, window, x, dy);
  if (launch.chunks() == 1 && x.dtype == math_type(x.dtype)) {
    launch.launch(dfilter.unsqueezed(0));
    return;
  }
  const Temporary partial =
      target.temporary(math_type(x.dtype), {launch.chunks(), x.shape[1], window[0].taps, window[1].taps});
  launch.launch(partial);
  sum_to(target, partial, dfilter);
}

}  // namespace paddle_opencl::compute
