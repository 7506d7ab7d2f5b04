#include "compute/reduce/reduce.h"
#include "plugin/kernels/group.h"

namespace paddle_opencl::plugin {
namespace {

// How many rows have their label among their guesses.
void accuracy(const Context& ctx, In scores, In guesses, In labels, Out share, Out correct, Out total) {
  const View rows = ctx.view(guesses);
  const Temporary hits = ctx.temporary(DType::kBool, {rows.shape[0], 1});
  compute::reduce(ctx, "guess, label => hit = MAX(number(guess == label)); hit > 0",
                  {rows, ctx.view(labels).reshaped(hits.shape)}, compute::only_axis(1), {.per_row = {hits}},
                  DType::kInt64);
  const DataType dtype = is_float(dtype_of(scores.dtype())) ? scores.dtype() : DataType::FLOAT32;
  compute::reduce(
      ctx,
      "int hit, int n => int hits = SUM(hit); int all = n; divided(CONVERT(S, hits), CONVERT(S, max(n, 1))), hits, all",
      {hits.flat(), hits.size()}, compute::only_axis(0),
      {.per_row = {ctx.output(share, dtype).flat(), ctx.output(correct, DataType::INT32).flat(),
                   ctx.output(total, DataType::INT32).flat()}},
      math_type(dtype_of(dtype)));
}

void add_kernels(Registry& registry) { registry.add<"accuracy", accuracy>(kFloats | kIndices); }

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
