#include "compute/gemm/problem.h"

#include <limits>
#include <numeric>

namespace paddle_opencl::compute::gemm {
namespace {

// From this depth on, how a and b are read matters more than how c is written.
constexpr int64_t kDeep = 64;

struct Loops {
  Axes batch, m, n, k;
};

Loops classify(const View& a, const View& b, const View& c, const Padding* padding) {
  const int rank = c.rank();
  const Dims shape = broadcast_shapes(a.shape, b.shape);
  require(shape.size() == rank && broadcast_shapes(shape, c.shape) == shape, "{} times {} cannot be summed into {}",
          a.shape, b.shape, c.shape);
  View partial = c;
  partial.strides = dense_strides_like(c, c.shape);
  Loops loops;
  for (int i = 0; i < rank; ++i) {
    Axes* role = &loops.batch;
    if (a.shape[i] == 1) role = &loops.n;
    if (b.shape[i] == 1) role = &loops.m;
    if (c.shape[i] == 1) role = &loops.k;
    const auto stride = [&](const View& view) { return broadcast_stride(view, i, rank); };
    role->push_back({.size = shape[i],
                     .strides = {stride(a), stride(b), stride(c), stride(partial),
                                 padding != nullptr ? stride(padding->places) : 0}});
  }
  return loops;
}

int64_t least_spacing(const Axes& axes, int operand) {
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const Axis& axis : axes) least = std::min(least, spacing(axis, operand));
  return least;
}

Problem arrange(const Capabilities& device, const Loops& loops, const View& a, const View& b, const View& c,
                const Extras& extras) {
  // A GPU's work-items read neighbouring indices together, which should be neighbours in memory.
  const bool gpu = !device.cpu_style();
  const auto lines = [&](const Axes& axes, int operand) {
    const bool read_along =
        gpu && count(loops.k) >= kDeep && least_spacing(axes, operand) < least_spacing(loops.k, operand);
    return make_range(axes, read_along ? operand : kC);
  };
  const bool b_leads = gpu && least_spacing(loops.k, kB) < least_spacing(loops.k, kA);
  return {.batch = make_range(loops.batch, kC),
          .m = lines(loops.m, kA),
          .n = lines(loops.n, kB),
          .k = make_range(loops.k, b_leads ? kB : kA),
          .a = a,
          .b = b,
          .c = c,
          .extras = extras};
}

}  // namespace

int64_t Range::run(int operand) const {
  int64_t length = 1;
  for (int i = 0; i < rank && (size[i] == 1 || stride[operand][i] == length); ++i) length *= size[i];
  return length;
}

Range make_range(const Axes& axes) {
  if (axes.size() > kRangeRank) fail(ErrorKind::kUnsupported, "too many separate axes for a matrix product");
  Range range{.count = count(axes), .rank = axes.size()};
  for (int i = 0; i < axes.size(); ++i) {
    range.size[i] = axes[i].size;
    for (int operand = 0; operand < kStrides; ++operand) range.stride[operand][i] = axes[i].strides[operand];
  }
  return range;
}

Range make_range(const Axes& axes, int lead) { return make_range(simplified(axes, lead)); }

int64_t PhaseAxis::tap_step() const { return stride / std::gcd(stride, dilation); }

int64_t Problem::phase_count() const {
  int64_t total = 1;
  for (const PhaseAxis& axis : phases) total *= axis.count();
  return total;
}

bool Problem::has_few_rows(int64_t most) const {
  return m.count <= most && k.rank == 1 && n.rank <= 1 && (k.stride[kB][0] == 1 || n.stride[kB][0] == 1) &&
         extras.padding == nullptr && extras.words == nullptr;
}

Problem make_problem(const Capabilities& device, const View& a, const View& b, const View& c, const Extras& extras) {
  Loops loops = classify(a, b, c, extras.padding);
  Problem given = arrange(device, loops, a, b, c, extras);
  if (extras.quantized != nullptr || extras.epilogue != nullptr || given.has_few_rows()) return given;

  // Vectors run along n, so that must be the way that c lies. But few rows go along m.
  const bool lies_along_m = least_spacing(loops.m, kC) < least_spacing(loops.n, kC);
  if (!lies_along_m && given.n.count > kMostFewRows) return given;
  std::swap(loops.m, loops.n);
  for (Axes* axes : {&loops.batch, &loops.m, &loops.n, &loops.k}) {
    for (Axis& axis : *axes) std::swap(axis.strides[kA], axis.strides[kB]);
  }
  Problem swapped = arrange(device, loops, b, a, c, extras);
  swapped.extras.padded = extras.padded == kA ? kB : kA;
  return lies_along_m || swapped.has_few_rows() ? swapped : given;
}

}  // namespace paddle_opencl::compute::gemm
