#include "plugin/distributed/combine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "device/error.h"
#include "paddle/phi/common/bfloat16.h"
#include "paddle/phi/common/float16.h"

namespace paddle_opencl::plugin {
namespace {

using compute::DType;

constexpr size_t kBlock = 256;

template <class Stored, class Wide, class Step>
void fold(const std::vector<const std::byte*>& parts, std::span<std::byte> result, Wide divisor, Step step) {
  const size_t count = result.size() / sizeof(Stored);
  std::array<Wide, kBlock> totals{};
  std::array<Stored, kBlock> block{};
  // Whole blocks have a length that the compiler knows, and so become vectors.
  for (size_t first = 0; first < count; first += kBlock) {
    const size_t bytes = std::min(kBlock, count - first) * sizeof(Stored);
    for (size_t rank = 0; rank < parts.size(); ++rank) {
      std::memcpy(static_cast<void*>(block.data()), parts[rank] + first * sizeof(Stored), bytes);
      if (rank == 0) {
        std::ranges::transform(block, totals.begin(), [](Stored value) { return static_cast<Wide>(value); });
      } else {
        for (size_t i = 0; i < kBlock; ++i) totals[i] = step(totals[i], static_cast<Wide>(block[i]));
      }
    }
    if (divisor != 1) std::ranges::for_each(totals, [&](Wide& total) { total /= divisor; });
    std::ranges::transform(totals, block.begin(), [](Wide total) { return static_cast<Stored>(total); });
    std::memcpy(&result[first * sizeof(Stored)], block.data(), bytes);
  }
}

// Integers wrap, as on the device.
template <class Stored, class Wide>
void combine_as(Reduction how, const std::vector<const std::byte*>& parts, std::span<std::byte> result) {
  using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  const auto run = [&](auto step) {
    fold<Stored, Wide>(parts, result, how == Reduction::kAverage ? parts.size() : 1, step);
  };
  if (how == Reduction::kMax) {
    run([](Wide a, Wide b) { return a > b || std::isnan(a) ? a : b; });
  } else if (how == Reduction::kMin) {
    run([](Wide a, Wide b) { return a < b || std::isnan(a) ? a : b; });
  } else if (how == Reduction::kProduct) {
    run([](Wrapping a, Wrapping b) { return static_cast<Wide>(a * b); });
  } else {
    run([](Wrapping a, Wrapping b) { return static_cast<Wide>(a + b); });
  }
}

auto combiner(Reduction how, DType dtype) -> decltype(&combine_as<float, float>) {
  if (is_complex(dtype) && how <= Reduction::kAverage) dtype = math_type(dtype);
  switch (dtype) {
    case DType::kBool:
      return combine_as<bool, int64_t>;
    case DType::kUInt8:
      return combine_as<uint8_t, int64_t>;
    case DType::kInt8:
      return combine_as<int8_t, int64_t>;
    case DType::kUInt16:
      return combine_as<uint16_t, int64_t>;
    case DType::kInt16:
      return combine_as<int16_t, int64_t>;
    case DType::kUInt32:
      return combine_as<uint32_t, int64_t>;
    case DType::kInt32:
      return combine_as<int32_t, int64_t>;
    case DType::kUInt64:
      return combine_as<uint64_t, uint64_t>;
    case DType::kInt64:
      return combine_as<int64_t, int64_t>;
    case DType::kFloat16:
      return combine_as<phi::dtype::float16, float>;
    case DType::kBFloat16:
      return combine_as<phi::dtype::bfloat16, float>;
    case DType::kFloat32:
      return combine_as<float, float>;
    case DType::kFloat64:
      return combine_as<double, double>;
    default:
      fail(ErrorKind::kUnsupported, "ranks cannot reduce {} in that way", info(dtype).name);
  }
}

}  // namespace

void check_reduction(Reduction how, DType dtype) { combiner(how, dtype); }

void combine(Reduction how, DType dtype, const std::vector<const std::byte*>& parts, std::span<std::byte> result) {
  combiner(how, dtype)(how, parts, result);
}

}  // namespace paddle_opencl::plugin
