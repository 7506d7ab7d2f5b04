#include "compute/decoder/self_attention.h"

#include <cmath>

#include "compute/attention/attention.h"

namespace paddle_opencl::compute {

void attend_to_self(const Target& target, const SelfAttention& step, const View& out) {
  const PagedCache& cache = step.cache;
  const int64_t tokens = out.shape[0], heads = out.shape[1], size = out.shape[2];
  const Temporary rotated = target.temporary(cache.keys.dtype, step.qkv.shape);
  append(target, cache,
         {.x = step.qkv,
          .tokens = NewTokens{step.sequences.at(0, 0), step.sequences.at(0, 1), step.sequences.at(0, 2)},
          .rotary = step.rotary.unsqueezed(2),
          .neighbours = step.neighbours,
          .by_token = true,
          .grouped = step.grouped,
          .rotated = rotated});

  const Temporary log_sums = target.temporary(DType::kFloat32, {heads, tokens});
  const auto attend_for = [&](int64_t first, int64_t batch, int64_t most_queries) {
    if (batch == 0) return;
    const auto shared = [&](const View& packed) {
      return packed.swapped(0, 1).broadcast_to({batch, heads, tokens, size});
    };
    attend(target,
           {.q = shared(rotated.sliced(1, 0, heads)),
            .k = cache.keys,
            .v = cache.values,
            .scale = 1 / std::sqrt(static_cast<double>(size)),
            .causal = most_queries > 1,
            .spans = Temporary{step.spans.sliced(0, first, batch), nullptr},
            .pages = cache.table.sliced(0, first, batch),
            .most_queries = most_queries},
           shared(out), log_sums.broadcast_to({batch, heads, tokens}));
  };
  attend_for(0, step.singles, 1);
  attend_for(step.singles, cache.table.shape[0] - step.singles, step.longest);
}

}  // namespace paddle_opencl::compute
