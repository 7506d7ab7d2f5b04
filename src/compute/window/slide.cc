#include "compute/window/slide.h"

#include "compute/copy/copy.h"
#include "compute/core/dialect.h"
#include "compute/reduce/sum_to.h"
#include "compute/window/slide.cl.h"
#include "compute/window/slide_channels.h"
#include "compute/window/slide_strips.h"

namespace paddle_opencl::compute {
namespace {

// Larger windows would unroll into very long programs.
constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostRowsSpanned = 32;
// Output rows per tile; they share the input rows that they have in common.
constexpr int64_t kRows = 4;

enum class Mode : uint8_t { kFilter, kFilterGrad, kMax };  // as in slide.cl

struct SlideVariant {
  Dialect dialect;
  DType dtype;
  Mode mode;
  bool channel_lanes;  // whether vectors run along the channels, or along a row
  std::array<int64_t, 2> taps, stride, dilation;
  friend auto operator<=>(const SlideVariant&, const SlideVariant&) = default;

  Source source() const {
    std::string text = prelude(dialect, dtype, mode == Mode::kFilterGrad ? dialect.math : dtype);
    text += fmt::format("#define MODE {}\n#define CHANNEL_LANES {:d}\n#define ROWS {}\n", static_cast<int>(mode),
                        channel_lanes, kRows);
    for (const int i : {0, 1}) {
      text += fmt::format("#define TAPS_{0} {1}\n#define STRIDE_{0} {2}\n#define DILATION_{0} {3}\n", "YX"[i], taps[i],
                          stride[i], dilation[i]);
    }
    return {.kernel_name = "slide", .text = text.append(source::slide)};
  }
};

// As in slide.cl.
struct Image {
  int64_t offset, batch, channel, row, column, height, width, end;
};
struct Layout {
  Image x, y, filter;
  int64_t origin_y, origin_x, channels;
  int64_t units, bands, columns, tiles, share, chunks;
};

Image image(const View& view) {
  return {.offset = view.element_offset(),
          .batch = view.strides[0],
          .channel = view.strides[1],
          .row = view.strides[2],
          .column = view.strides[3],
          .height = view.shape[2],
          .width = view.shape[3],
          .end = view.highest() + 1};
}

// The CPU shape. A work-item takes a chunk of `share` tiles of one unit: a channel, or a vector of channels.
class Sliding {
 public:
  Sliding(const Target& target, Mode mode, const Window& window, const View& x, const View& y)
      : target_(target),
        variant_{.dialect = dialect_for(target.capabilities(), math_type(x.dtype)),
                 .dtype = x.dtype,
                 .mode = mode,
                 .channel_lanes = x.shape[1] > 1 && x.strides[1] < x.strides[3],
                 .taps = {window[0].taps, window[1].taps},
                 .stride = {window[0].stride, window[1].stride},
                 .dilation = {window[0].dilation, window[1].dilation}},
        layout_{.x = image(x),
                .y = image(y),
                .origin_y = window[0].origin,
                .origin_x = window[1].origin,
                .channels = x.shape[1]},
        x_(x.buffer),
        y_(y.buffer) {
    const int64_t width = variant_.dialect.width;
    layout_.units = ceil_div(x.shape[1], variant_.channel_lanes ? width : 1);
    layout_.bands = ceil_div(y.shape[2], kRows);
    layout_.columns = ceil_div(y.shape[3], variant_.channel_lanes ? 1 : width);
    layout_.tiles = y.shape[0] * layout_.bands * layout_.columns;
    if (variant_.channel_lanes) {  // one band at a time, which the next channels then find in the cache
      layout_.share = layout_.columns;
    } else {
      const int64_t groups = cpu_groups(target.capabilities(), y.size() * window[0].taps * window[1].taps);
      layout_.share = ceil_div(layout_.tiles, ceil_div(groups, layout_.units));
    }
    layout_.chunks = ceil_div(layout_.tiles, layout_.share);
  }

  int64_t chunks() const { return layout_.chunks; }

  // `filter` is [chunks or 1, channels, height, width].
  void launch(const View& filter) {
    layout_.filter = image(filter);
    target_.launch(variant_, {.groups = layout_.units * layout_.chunks, .group_size = 1},
                   Arguments().add(x_).add(y_).add(filter.buffer).add(layout_));
  }

 private:
  const Target& target_;
  SlideVariant variant_;
  Layout layout_;
  cl_mem x_;
  cl_mem y_;
};

}  // namespace

bool can_slide(const Window& window) {
  return window.size() == 2 && window[0].taps * window[1].taps <= kMostTaps &&
         (kRows - 1) * window[0].stride + (window[0].taps - 1) * std::abs(window[0].dilation) < kMostRowsSpanned;
}

void slide_filter(const Target& target, const Window& window, const View& x, const View& filter, const View& y) {
  if (!target.capabilities().cpu_shaped()) {
    slide_strips(target, window, x, filter, y);
    return;
  }
  // Walking a window backwards is walking the flipped filter forwards, which needs no program of its own.
  Window forwards = window;
  View weights = filter.unsqueezed(0);
  for (int i = 0; i < 2; ++i) {
    if (window[i].dilation > 0) continue;
    forwards[i].origin += (window[i].taps - 1) * window[i].dilation;
    forwards[i].dilation = -window[i].dilation;
    weights = weights.flipped(2 + i);
  }
  if (can_slide_channels(target, x) && can_slide_channels(target, y)) {
    slide_channels(target, forwards, x.moved(1, 3), cloned(target, weights.at(0, 0).moved(0, 2)), y.moved(1, 3));
  } else {
    Sliding(target, Mode::kFilter, forwards, x, y).launch(weights);
  }
}

void slide_filter_grad(const Target& target, const Window& window, const View& x, const View& dy, const View& dfilter) {
  Sliding sliding(target, Mode::kFilterGrad, window, x, dy);
  if (sliding.chunks() == 1 && x.dtype == math_type(x.dtype)) {
    sliding.launch(dfilter.unsqueezed(0));
    return;
  }
  const Temporary partial =
      target.temporary(math_type(x.dtype), {sliding.chunks(), x.shape[1], window[0].taps, window[1].taps});
  sliding.launch(partial);
  sum_to(target, partial, dfilter);
}

void slide_max(const Target& target, const Window& window, const View& x, const View& y) {
  if (!target.capabilities().cpu_shaped()) {
    slide_strips(target, window, x, std::nullopt, y);
  } else if (can_slide_channels(target, x) && can_slide_channels(target, y)) {
    slide_channels(target, window, x.moved(1, 3), std::nullopt, y.moved(1, 3));
  } else {
    Sliding(target, Mode::kMax, window, x, y).launch(x);  // the filter goes unused
  }
}

}  // namespace paddle_opencl::compute
