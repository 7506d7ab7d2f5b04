// The engines without Paddle, for machines that cannot have it. The op records in tests/ops go much further.

#include <gmock/gmock.h>

#include <numeric>

#include "compute/convolution/convolution.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plain_target.h"

namespace paddle_opencl::compute {
namespace {

using testing::ElementsAre;

// Small whole numbers, whose sums are exact in any order.
std::vector<float> pattern(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>((i * i + i / 7) % 9 - 4);
  return values;
}

class Engine : public testing::Test {
 protected:
  Temporary patterned(const Dims& shape) const {
    return target.upload(DType::kFloat32, shape, pattern(product(shape)));
  }

  PlainTarget target;
};

TEST_F(Engine, MapWritesOnlyItsStridedOutput) {
  const Temporary x = target.upload<float>(DType::kFloat32, {3}, {1, 2, 3});
  const Temporary out = target.upload(DType::kFloat32, {7}, std::vector<float>(7, -1));
  map(target, "x, k => x * k", {x.flipped(0), 10.0}, {out.sliced(0, 1, 3, 2)});
  EXPECT_THAT(target.download<float>(out), ElementsAre(-1, 30, -1, 20, -1, 10, -1));
}

TEST_F(Engine, CastsToUInt16WhichPythonCannotName) {
  const Temporary x = target.upload<float>(DType::kFloat32, {3}, {1.9F, 65535, 65537});
  const Temporary narrow = target.temporary(DType::kUInt16, {3});
  cast(target, x, narrow);
  cast(target, narrow, x);
  EXPECT_THAT(target.download<float>(x), ElementsAre(1, 65535, 1));
}

TEST_F(Engine, Transposes) {
  const auto values = pattern(70 * 45);
  const auto result = target.download<float>(cloned(target, patterned({70, 45}).swapped(0, 1)));
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(result[i % 45 * 70 + i / 45], values[i]);
}

TEST_F(Engine, SumsALongRow) {
  const auto values = pattern(1'000'003);
  const Temporary total = target.temporary(DType::kFloat32, {1});
  reduce(target, "x => total = SUM(x); total", {patterned({std::ssize(values)})}, only_axis(0), {.per_row = {total}});
  EXPECT_THAT(target.download<float>(total), ElementsAre(std::reduce(values.begin(), values.end(), 0.0)));
}

TEST_F(Engine, MultipliesMatrices) {
  constexpr int64_t kM = 301, kK = 517, kN = 263;
  const auto a = pattern(kM * kK);
  const auto b = pattern(kN * kK);
  const Temporary c = target.temporary(DType::kFloat32, {kM, kN});
  matmul(target, patterned({kM, kK}), patterned({kN, kK}).swapped(0, 1), c);
  const auto result = target.download<float>(c);
  for (int64_t i = 0; i < kM * kN; ++i) {
    const float* row = &a[i / kN * kK];
    ASSERT_EQ(result[i], std::inner_product(row, row + kK, &b[i % kN * kK], 0.0F)) << i;
  }
}

TEST_F(Engine, ConvolvesAPaddedImage) {
  const Temporary x = target.upload<float>(DType::kFloat32, {1, 1, 2, 3}, {1, 2, 3, 4, 5, 6});
  const Temporary filter = target.upload<float>(DType::kFloat32, {1, 1, 1, 3}, {100, 10, 1});
  const Temporary y = target.temporary(DType::kFloat32, x.shape);
  convolve(target, {.window = {{}, {.taps = 3, .origin = -1}}}, x, filter, y);
  EXPECT_THAT(target.download<float>(y), ElementsAre(12, 123, 230, 45, 456, 560));
}

}  // namespace
}  // namespace paddle_opencl::compute
