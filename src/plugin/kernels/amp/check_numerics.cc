#include <filesystem>
#include <fstream>

#include "compute/copy/copy.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/statistics.formula.h"
#include "device/device.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

std::string short_name(DType dtype) {
  if (dtype == DType::kBFloat16) return "bf16";
  return is_float(dtype) ? fmt::format("fp{}", 8 * size_of(dtype)) : std::string(info(dtype).name);
}

// Counts NaNs, infinities and zeros, and reports as Paddle's flags for them ask.
void check_numerics(const Context& ctx, In x, Text op, Text name, int level, int /*stack_height*/, Text folder,
                    Out counts_out, Out values_out) {
  const View from = ctx.view(x).flat();
  const View counts = ctx.output(counts_out, DataType::INT64, {3}),
             values = ctx.output(values_out, DataType::FLOAT32, {3});
  if (from.empty()) {
    compute::zero(ctx, counts);
    return compute::zero(ctx, values);
  }
  const auto one = [](const View& view, int i) { return view.sliced(0, i, 1); };
  compute::reduce(
      ctx,
      formulas::numerics_report{
          .x = from.real(), .im = is_complex(from.dtype) ? Operand(from.imaginary()) : Operand(0.0), .n = from.size()},
      compute::only_axis(0),
      {.nans = one(counts, 0),
       .infinities = one(counts, 1),
       .zeros = one(counts, 2),
       .largest = one(values, 0),
       .smallest = one(values, 1),
       .mean = one(values, 2)});
  const std::vector<double> found = read_doubles(ctx, *counts_out), range = read_doubles(ctx, *values_out);
  constexpr double kLargestFloat16 = 65504;
  const bool bad = found[0] + found[1] > 0,
             wide = from.dtype == DType::kFloat32 && std::max(range[0], -range[1]) > kLargestFloat16;
  if (!bad && level < (wide ? 2 : 3)) return;
  // In the words that Paddle's compare_accuracy reads.
  const std::string line = fmt::format(
      "[PRECISION] {}in [device=opencl:{}, op={}, tensor={}, dtype={}], numel={}, {}num_zero={}, max={:e}, min={:e}, "
      "mean={:e}\n",
      bad ? "[ERROR] " : "", ctx.stream().device().index(), op, name, short_name(from.dtype), from.size(),
      bad ? fmt::format("num_nan={}, num_inf={}, ", found[0], found[1]) : "", found[2], range[0], range[1], range[2]);
  if (folder.empty()) {
    fmt::print("{}", line);
    require(!bad || level > 0, "There are NAN or INF (num_nan={}, num_inf={}) in the tensor '{}' of '{}'", found[0],
            found[1], name, op);
    return;
  }
  std::filesystem::create_directories(folder);
  std::ofstream file(fmt::format("{}worker_opencl.{}", folder, ctx.stream().device().index()), std::ios::app);
  require(static_cast<bool>(file << line), "cannot write to the folder '{}'", folder);
}

const KernelGroup kCheckNumericsKernels([](Registry& registry) {
  registry.add<"check_numerics", check_numerics>(kFloats | kComplex |
                                                 kTypes<DataType::FLOAT8_E4M3FN, DataType::FLOAT8_E5M2>);
});

}  // namespace
}  // namespace paddle_opencl::plugin
