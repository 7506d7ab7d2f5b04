#include "compute/scan/scan.h"

#include "compute/copy/cast.h"
#include "compute/core/program.h"
#include "compute/map/map.h"
#include "compute/scan/scan.cl.h"
#include "compute/scan/scan_params.cl.h"

namespace paddle_opencl::compute {
namespace {

enum class Pass : uint8_t { kTotals, kResults, kPositions, kCarries };

// Chunks share a long row out, and keep its sums accurate.
constexpr int64_t kCpuChunk = 1024;
constexpr int64_t kGpuChunk = 32;

int64_t chunk_for(const Target& target) { return target.capabilities().cpu_style() ? kCpuChunk : kGpuChunk; }

// Complex numbers become pairs of lanes.
View as_lanes(const View& view) {
  if (!is_complex(view.dtype)) return view;
  require(view.shape[2] == 1 || view.strides[2] == 1, "complex numbers must be scanned in dense tensors");
  View pairs = view.real();
  pairs.shape[2] *= 2;
  pairs.strides[2] = 1;
  return pairs;
}

ScanTensor tensor_of(const View& view) {
  const View lanes = as_lanes(view);
  return {
      .offset = lanes.element_offset(), .outer = lanes.strides[0], .step = lanes.strides[1], .inner = lanes.strides[2]};
}

// `carries` has what comes before each chunk, unless it is empty.
void run_pass(const Target& target, Pass pass, const Scan& form, const View& from, const View& carries,
              const View& to) {
  const Dims shape = as_lanes(from).shape;
  KernelConfig config = config_for(target.capabilities(), math_type(to.dtype));
  if (shape[2] <= 4) config.width = 4;
  const Program program{.kernel = "scan",
                        .texts = {&source::scan_params, &source::scan},
                        .config = config,
                        .input = from.real().dtype,
                        .output = to.real().dtype,
                        .macros = {{"TOTALS", pass == Pass::kTotals},
                                   {"RESULTS", pass == Pass::kResults},
                                   {"POSITIONS", pass == Pass::kPositions},
                                   {"CARRIES", pass == Pass::kCarries},
                                   {"PRODUCT", form.product},
                                   {"COMPLEX", form.product && is_complex(to.dtype)},
                                   {"ALONE", shape[2] == 1}}};
  Arguments arguments;
  arguments.read(from.range())
      .add(tensor_of(from))
      .read(carries.range())
      .add(tensor_of(carries))
      .write(to.range())
      .add(tensor_of(to));
  const int64_t chunk = chunk_for(target);
  arguments.add(shape[1])
      .add(shape[2])
      .add(chunk)
      .add<int64_t>(form.exclusive ? 1 : 0)
      .add<int64_t>(carries.empty() ? 0 : 1);
  const int64_t chunks = pass == Pass::kCarries ? 1 : ceil_div(shape[1], chunk);
  run_tasks(target, program, arguments, shape[0] * chunks * ceil_div(shape[2], config.width),
            from.size() * (shape[2] == 1 ? 16 : 2));
}

// What comes before each chunk, and with `spare` also before one more.
Temporary carries_for(const Target& target, const Scan& form, const View& from, DType dtype, int64_t spare) {
  const int64_t chunks = ceil_div(from.shape[1], chunk_for(target));
  Temporary carries = target.temporary(dtype, {from.shape[0], chunks + spare > 1 ? chunks + spare : 0, from.shape[2]});
  if (carries.empty()) return carries;
  run_pass(target, Pass::kTotals, form, from, carries.sliced(1, 0, 0), carries);
  if (form.product && is_float(math_type(dtype))) {
    run_pass(target, Pass::kCarries, form, from, carries, carries);
  } else {
    scan(target, {.product = form.product, .exclusive = true}, carries, carries);
  }
  return carries;
}

}  // namespace

void scan(const Target& target, const Scan& form, const View& from, const View& to) {
  if (to.empty()) return;
  const View source = form.reverse ? from.flipped(1) : from;
  run_pass(target, Pass::kResults, form, source, carries_for(target, form, source, working_type(to.dtype), 0),
           form.reverse ? to.flipped(1) : to);
}

Temporary nonzero_positions(const Target& target, const View& x) {
  if (x.empty()) return target.temporary(DType::kInt64, {0});
  const Temporary flags = with_dtype(target, x.reshaped({1, x.size(), 1}), DType::kBool);
  const Temporary carries = carries_for(target, {}, flags, DType::kInt64, 1);
  Temporary positions = target.temporary(DType::kInt64, {target.read(carries.at(1, carries.shape[1] - 1))});
  if (!positions.empty()) run_pass(target, Pass::kPositions, {}, flags, carries, positions.around(0));
  return positions;
}

Temporary nonzero_coordinates(const Target& target, const View& x) {
  return coordinates_of(target, nonzero_positions(target, x), x.shape);
}

Temporary coordinates_of(const Target& target, const View& positions, const Dims& shape) {
  const Temporary by_axis = target.temporary(DType::kInt64, {shape.size(), positions.size()});
  for (int axis = 0; axis < shape.size(); ++axis) {
    map(target, "position, stride, size => position / stride % size",
        {positions, dense_strides(shape)[axis], shape[axis]}, {by_axis.at(0, axis)});
  }
  return {by_axis.swapped(0, 1), by_axis.owner};
}

}  // namespace paddle_opencl::compute
