#include "compute/core/claims.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kPiecesPerRange = 32;
constexpr int64_t kMostRanges = Arguments::kCounterBytes / (CLAIMS_SPACING * sizeof(uint32_t)) - 1;

}  // namespace

int64_t claimants(const Capabilities& device, int64_t count, int64_t cost) {
  return std::min({cpu_groups(device, cost), device.compute_units, count, kMostRanges});
}

Grid add_claims(Arguments& arguments, int64_t count, int64_t claimants) {
  const int64_t share = ceil_div(count, claimants * kPiecesPerRange);
  arguments.add_counters().add(Claims{.count = count, .share = share, .ranges = claimants});
  return {.groups = claimants};
}

}  // namespace paddle_opencl::compute
