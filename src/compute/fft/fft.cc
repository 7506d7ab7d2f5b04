#include "compute/fft/fft.h"

#include <bit>
#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/fft/chirp.formula.h"
#include "compute/fft/fft_params.cl.h"
#include "compute/fft/lines.cl.h"
#include "compute/fft/roots.formula.h"
#include "compute/fft/stages.cl.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

// A stage costs its prime in products for each point.
constexpr int64_t kLargestPrime = 127;
constexpr int64_t kCpuBytes = 520 << 10;  // an outer cache holds it
// The first lets several groups share a GPU's core.
constexpr int64_t kUsualGpuBytes = 16 << 10, kMostGpuBytes = 40 << 10;
// Lines whose points lie far apart are read side by side, to use whole cache lines.
constexpr int64_t kLeastLinesAtOnce = 8;

// How many points each of a group's two arrays holds.
struct Room {
  int64_t usual, most;
  int64_t among_several;  // for a line, in a transform of several passes
};

Room room_for(const Capabilities& device, DType dtype) {
  const DType math = math_type(dtype);
  const int64_t bytes = 4 * size_of(math);
  if (device.cpu_style()) {
    const int64_t points = kCpuBytes / (bytes * config_for(device, math).width);
    return {points, points, points / 4};
  }
  // In whole blocks of 16, within which lines.cl spreads them.
  const int64_t most = std::min(kMostGpuBytes, device.local_memory - device.local_memory / 16) / bytes / 16 * 16;
  const int64_t usual = std::min(kUsualGpuBytes / bytes, most);
  return {usual, most, std::max<int64_t>(usual / kLeastLinesAtOnce, 2)};
}

bool factors_well(int64_t length, const Room& room, int64_t largest = kLargestPrime) {
  for (int64_t factor = 2; factor <= std::min(largest, room.among_several); ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// The next pass's share of a length, such that all are about equal.
int64_t pass_length(int64_t left, int64_t most) {
  if (left <= most) return left;
  const double passes = std::ceil(std::log2(left) / std::log2(most));
  const double even = std::pow(left, 1 / passes);
  int64_t best = 1;
  for (int64_t each = 2; each <= most && static_cast<double>(best) + 0.5 < even; ++each) {
    if (left % each == 0) best = each;
  }
  return best;
}

// exp(sign * 2 pi i * 2 ^ row * column / period)
Temporary roots_of_unity(const Target& target, DType dtype, const Dims& shape, int64_t period, int64_t sign) {
  return mapped(target, "long row, long column, long n, long sign => complex_twiddle((column << row) * sign, n)",
                {Operand::index_along(shape, 0), Operand::index_along(shape, 1), period, sign}, dtype,
                math_type(dtype));
}

// The table of stages.cl.
Temporary roots_for_stages(const Target& target, DType dtype, int64_t length, int64_t sign) {
  if (target.capabilities().cpu_style()) return roots_of_unity(target, dtype, {1, 2 * length}, 2 * length, sign);
  const int64_t twos = length & -length;
  Temporary roots = target.temporary(dtype, {2 * length + twos});
  map(target,
      formulas::stage_roots{
          .i = Operand::index_along(roots.shape, 0), .period = 2 * length, .twos = twos, .sign = sign},
      {.root = roots}, math_type(dtype));
  return roots;
}

// Of a tensor that is [any, points, columns] complex numbers.
FftLines lines_of(const View& x, int64_t points, int64_t columns) {
  return {x.parts().element_offset(), points, columns, points * columns, 1};
}

// One launch, on lines of `length` points that fit a group.
struct Pass {
  View x, y;
  Output twiddles;
  FftParams params;
  double scale;

  void run(const Target& target) {
    const Capabilities& device = target.capabilities();
    const DType math = math_type(x.dtype);
    const KernelConfig config = config_for(device, math, 2 * std::max(x.size(), y.size()));
    const Room room = room_for(device, math);
    const int64_t points = std::max(params.x.points, params.y.points);
    const int64_t held = points <= room.usual ? room.usual : room.most;
    params.lines_at_once = config.cpu_style() ? config.width : held / points;
    // Rows are turned as they enter local memory, and an odd pitch spreads them over its banks.
    if (!config.cpu_style() && params.y.columns == 1) params.lines_at_once = (params.lines_at_once - 1) | 1;
    const Temporary roots = roots_for_stages(target, complex_type(math), params.length, params.sign);
    params.roots = roots.parts().element_offset();
    const int64_t line_groups = ceil_div(params.lines, params.lines_at_once);
    const int64_t share = config.cpu_style() ? ceil_div(line_groups, cpu_groups(device, 8 * x.size())) : 1;
    Arguments arguments;
    arguments.read(x.range()).read(twiddles.value_or(View{}).range()).read(roots.range()).write(y.range()).add(params);
    add_number(arguments, math, scale);
    arguments.add(share);
    target.launch(Program{.kernel = "fft",
                          .texts = {&source::fft_params, &source::lines, &source::stages},
                          .config = config,
                          .input = math,
                          .output = math,
                          .macros = {{"POINTS", held}}},
                  {.groups = ceil_div(line_groups, share), .group_size = config.group}, arguments);
  }
};

int sign_of(const Fft& form) { return form.forward ? -1 : 1; }

// Stockham's algorithm again, on [outer, length, inner], with whole launches as its butterflies.
void in_passes(const Target& target, const Fft& form, const View& x, const View& y, const Room& room) {
  const int64_t length = x.shape[1], inner = x.shape[2];
  const bool fits = length <= (inner == 1 ? room.most : std::max(room.usual / 2, room.among_several));
  Temporary from{x, nullptr};
  int64_t done = 1;
  do {
    const int64_t radix = fits ? length : pass_length(length / done, room.among_several);
    const bool last = done * radix == length;
    const Temporary to = last ? Temporary{y, nullptr} : target.temporary(x.dtype, x.shape);
    Pass pass{.x = from,
              .y = to,
              .params = {.x = lines_of(from, radix, length / radix * inner),
                         .y = lines_of(to, radix, done * inner),
                         .length = radix,
                         .lines = x.size() / radix,
                         .kind = FFT_COMPLEX,
                         .sign = sign_of(form)},
              .scale = last ? form.scale : 1};
    Temporary twiddles;
    if (done > 1) {
      const auto bits = static_cast<int64_t>(std::bit_width<uint64_t>(radix - 1));
      pass.twiddles = twiddles = roots_of_unity(target, x.dtype, {bits, done}, radix * done, sign_of(form));
      pass.params.twiddles = {twiddles.parts().element_offset(), bits, done, 0, inner};
    }
    pass.run(target);
    from = to;
    done *= radix;
  } while (done < length);
}

// Bluestein's algorithm: between two chirps, the transform is a convolution, which can have a convenient length.
void bluestein(const Target& target, const Fft& form, const View& x, const View& y, const Room& room) {
  const int64_t length = x.shape[1];
  int64_t padded = round_up(2 * length - 1, 16);
  while (!factors_well(padded, room, 5)) padded += 16;
  const auto transformed = [&](const View& from, bool forward) {
    Temporary to = target.temporary(from.dtype, from.shape);
    fft(target, {1, forward}, from, to);
    return to;
  };
  const Temporary chirp = target.temporary(x.dtype, {1, padded, 1});
  map(target,
      formulas::chirp{.i = Operand::index_along(chirp.shape, 1), .n = length, .padded = padded, .sign = -sign_of(form)},
      {.value = chirp}, math_type(x.dtype));
  const auto head = [&](const View& view) { return view.sliced(1, 0, length); };
  Temporary signal = zeros(target, x.dtype, {x.shape[0], padded, x.shape[2]});
  constexpr std::string_view kDechirp =
      "complex z, complex chirp, scale => complex_scale(complex_chain(z, chirp), scale)";
  map(target, kDechirp, {x, head(chirp), 1.0}, {head(signal)});
  signal = transformed(signal, true);
  map(target, elementwise("multiply").formula(DType::kComplex64), {signal, transformed(chirp, true)}, {signal});
  map(target, kDechirp, {head(transformed(signal, false)), head(chirp), form.scale / static_cast<double>(padded)}, {y});
}

// Rows of an even length that fit a group take one launch, as half as many complex numbers. Returns whether these do.
bool in_halves(const Target& target, const Fft& form, const View& x, const View& y) {
  const bool from_real = is_complex(y.dtype);
  const Dims reals = (from_real ? x : y).around(form.axis).shape;
  const int64_t half = reals[1] / 2;
  const Room room = room_for(target.capabilities(), x.dtype);
  if (reals[2] != 1 || reals[1] % 2 != 0 || half >= room.most || !factors_well(half, room)) return false;
  Pass{.x = x,
       .y = y,
       .params = {.x = lines_of(x, from_real ? half : half + 1, 1),
                  .y = lines_of(y, from_real ? half + 1 : half, 1),
                  .length = half,
                  .lines = reals[0],
                  .kind = from_real ? FFT_FROM_REAL : FFT_TO_REAL,
                  .sign = sign_of(form)},
       .scale = from_real ? form.scale / 2 : form.scale}
      .run(target);
  return true;
}

}  // namespace

void fft(const Target& target, const Fft& form, const View& x, const View& y) {
  if (x.empty()) return;
  const Room room = room_for(target.capabilities(), x.dtype);
  if (factors_well(x.shape[form.axis], room)) {
    in_passes(target, form, x.around(form.axis), y.around(form.axis), room);
  } else {
    bluestein(target, form, x.around(form.axis), y.around(form.axis), room);
  }
}

void fft_from_real(const Target& target, const Fft& form, const View& x, const View& y) {
  if (x.empty() || in_halves(target, form, x, y)) return;
  const Temporary whole = target.temporary(y.dtype, x.shape);
  fft(target, form, with_dtype(target, x, y.dtype), whole);
  copy(target, whole.sliced(form.axis, 0, y.shape[form.axis]), y);
}

void fft_to_real(const Target& target, const Fft& form, const View& x, const View& y) {
  if (y.empty() || in_halves(target, form, x, y)) return;
  const int64_t length = y.shape[form.axis], mirrored = (length - 1) / 2;
  const Temporary whole = target.temporary(x.dtype, y.shape), signal = target.temporary(x.dtype, y.shape);
  copy(target, x, whole.sliced(form.axis, 0, x.shape[form.axis]));
  map(target, "complex z => complex_conj(z)", {x.sliced(form.axis, 1, mirrored)},
      {whole.sliced(form.axis, length - 1, mirrored, -1)});
  fft(target, form, whole, signal);
  copy(target, signal.real(), y);
}

}  // namespace paddle_opencl::compute
