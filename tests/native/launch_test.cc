#include <gmock/gmock.h>

#include <thread>

#include "audited_target.h"
#include "compute/attention/attention.h"
#include "compute/gemm/matmul.h"
#include "compute/gemm/packed.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/moe/routing.h"
#include "compute/random/random.h"
#include "compute/sort/search.h"
#include "device/diagnostics/counters.h"
#include "device/diagnostics/order.h"

namespace paddle_opencl::compute {
namespace {

using testing::ElementsAre;

// Keeps launches, and the memory that they use, instead of issuing them.
class KeepingTarget : public PlainTarget {
 public:
  void submit(const Launch& launch) const override { launches.push_back(launch); }

  void issue_all() const {
    for (const Launch& launch : launches) stream().issue(launch);
  }

  mutable std::vector<Launch> launches;

 private:
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    return memory_.emplace_back(PlainTarget::allocate(bytes));
  }

  mutable std::vector<std::shared_ptr<void>> memory_;
};

class Kept : public testing::Test {
 protected:
  Temporary floats(const Dims& shape, const std::vector<float>& values) const {
    return now.upload(DType::kFloat32, shape, values);
  }

  KeepingTarget later;
  AuditedTarget now;
};

TEST_F(Kept, LaunchesRunLaterAndAgain) {
  const Temporary x = floats({2, 2}, {1, 1, 0, 1});
  const Temporary y = floats({2, 2}, {1, 0, 0, 1});
  const Temporary product = now.temporary(DType::kFloat32, {2, 2});
  matmul(later, x, y, product);
  map(later, "x, k => x * k", {product, 2.0}, {y});
  EXPECT_THAT(now.download<float>(y), ElementsAre(1, 0, 0, 1));
  later.issue_all();
  EXPECT_THAT(now.download<float>(y), ElementsAre(2, 2, 0, 2));
  later.issue_all();
  EXPECT_THAT(now.download<float>(y), ElementsAre(4, 8, 0, 4));
}

TEST_F(Kept, ALaunchTellsWhatItReadsAndWrites) {
  const Temporary x = floats({8}, std::vector<float>(8));
  map(later, "x => -x", {x.sliced(0, 1, 2).flipped(0)}, {x.sliced(0, 4, 2, 3)});
  const Arguments& arguments = later.launches.at(0).arguments;
  std::vector<std::tuple<Arguments::Kind, int64_t, int64_t>> uses;
  for (const Arguments::Entry& entry : arguments.entries()) {
    if (const BufferRange range = arguments.range(entry); range.buffer == x.buffer)
      uses.emplace_back(entry.kind, range.offset, range.bytes);
  }
  EXPECT_THAT(uses,
              ElementsAre(std::tuple(Arguments::Kind::kRead, 4, 8), std::tuple(Arguments::Kind::kWritten, 16, 16)));
}

TEST_F(Kept, ALaunchTakesAnotherStateOfItsGenerator) {
  const Temporary x = floats({50}, std::vector<float>(50, 1));
  const Temporary out = now.temporary(DType::kFloat32, {2, 50});
  const Temporary stored = now.temporary(DType::kInt64, {2});
  const auto draw = [&](const Target& target, RandomState state) {
    normal(target, state, 0, 1, out.at(0, 0));
    dropout(target, state, 0.5, 2, x, out.at(0, 1), std::nullopt);
    store_state(target, state, stored);
  };
  draw(now, {.seed = uint64_t{5} << 40, .offset = 9});
  const std::vector<float> expected = now.download<float>(out);

  draw(later, {.seed = 1, .offset = 2, .from_generator = true});
  later.issue_all();
  EXPECT_NE(now.download<float>(out), expected);
  for (Launch& launch : later.launches) {
    EXPECT_EQ(launch.arguments.random_state().value_or(PhiloxState{}).offset, 2);
    launch.arguments.set_random_state({.seed = uint64_t{5} << 40, .offset = 9});
  }
  later.issue_all();
  EXPECT_EQ(now.download<float>(out), expected);
  EXPECT_THAT(now.download<int64_t>(stored), ElementsAre(int64_t{5} << 40, 9));

  draw(later, {.seed = 1});
  EXPECT_FALSE(later.launches.back().arguments.random_state());
}

TEST_F(Kept, ABadIndexIsRaisedInTheThreadThatIssues) {
  const Temporary index = now.upload<int64_t>(DType::kInt64, {1}, {7});
  std::jthread([&] { select_along(later, floats({2}, {1, 2}), 0, index); }).join();
  later.stream().synchronize();
  later.issue_all();
  EXPECT_THAT([&] { later.stream().synchronize(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("index 7")));
}

TEST_F(Kept, AnotherThreadCanBuildTheKernel) {
  const auto programs = [] { return counters().program_builds + counters().program_loads; };
  const Temporary x = floats({1}, {3});
  const int64_t before = programs();
  map(later, "only_here => only_here + 1", {x}, {x});
  EXPECT_EQ(programs(), before);
  std::jthread([&] { later.launches.at(0).kernel->build(); }).join();
  EXPECT_EQ(programs(), before + 1);
  later.issue_all();
  EXPECT_EQ(programs(), before + 1);
  EXPECT_THAT(now.download<float>(x), ElementsAre(4));
}

// Kernels that no property test launches. The audit spoils what a launch does not declare.
class Audited : public testing::Test {
 protected:
  // Away from the ends of its buffer.
  Temporary ramp(const Dims& shape) const {
    std::vector<float> values(product(shape) + 32);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / static_cast<float>(values.size());
    const Temporary whole = plain.upload(DType::kFloat32, {std::ssize(values)}, values);
    return {whole.sliced(0, 16, product(shape)).reshaped(shape), whole.owner};
  }

  template <class Write>
  void expect_same(const Dims& shape, const Write& write) const {
    const Temporary expected = ramp(shape);
    const Temporary found = ramp(shape);
    write(plain, expected);
    write(audited, found);
    EXPECT_EQ(plain.download<uint32_t>(found), plain.download<uint32_t>(expected));
    EXPECT_NE(plain.download<uint32_t>(found), plain.download<uint32_t>(ramp(shape)));
  }

  PlainTarget plain;
  AuditedTarget audited;
};

TEST_F(Audited, AttentionWithAMaskSpansAndDropout) {
  const Temporary x = ramp({2, 1, 5, 5});
  const Temporary mask = ramp({5, 5});
  const Temporary state = plain.upload<int64_t>(DType::kInt64, {2}, {3, 4});
  expect_same({2, 2, 1, 5, 5}, [&](const Target& target, const View& out) {
    Attention form{.q = x, .k = x, .v = x, .mask = mask, .dropout = 0.25, .random_state = state};
    const Temporary spans = make_spans(target, form, {1, 4, 2, 3, 0});
    form.spans = spans;
    const Temporary log_sums = ramp({2, 1, 5});
    attend(target, form, out.at(0, 0), log_sums);
    attention_weights(target, form, log_sums, out.at(0, 1));
  });
}

TEST_F(Audited, RoutingBothWays) {
  const Temporary types = plain.upload<int32_t>(DType::kInt32, {3}, {1, 0, 1});
  const Temporary index = plain.upload<int32_t>(DType::kInt32, {3}, {1, 0, 0});
  expect_same({9, 20}, [&](const Target& target, const View& all) {
    const Route text{.index = index, .rows = all.sliced(0, 3, 1)};
    const Route image{.index = index, .rows = all.sliced(0, 4, 2)};
    route_tokens(target, types, all.sliced(0, 0, 3), text, image, true);
    route_tokens(target, types, all.sliced(0, 6, 3), text, image, false);
  });
}

TEST_F(Audited, Searching) {
  expect_same({7}, [&](const Target& target, const View& places) {
    search_sorted(target, ramp({20}), ramp({7}), false, places.retyped(DType::kInt32));
  });
}

TEST_F(Audited, APackedProductWithAnEpilogue) {
  const HostTensor packed = in_panels(plain.capabilities(), {.shape = {1, 21, 3}, .values = std::vector<float>(63, 2)});
  const Temporary panels = plain.upload(DType::kFloat32, packed.shape, packed.values);
  const Temporary bias = ramp({21});
  const Temporary residual = ramp({6, 21});
  expect_same({6, 21}, [&](const Target& target, const View& out) {
    multiply_packed(target, ramp({6, 3}), panels, out,
                    {.formula = "sum, bias, residual => sum + bias + residual", .operands = {bias, residual}});
  });
}

TEST_F(Kept, ARecordingMustOwnWhatItTouches) {
  const Temporary x = floats({4}, {1, 2, 3, 4}), y = floats({4}, {0, 0, 0, 0});
  map(later, "x => x + 1", {x.sliced(0, 2, 2)}, {y.sliced(0, 0, 2)});
  const std::vector<Access> accesses = accesses_of(later.launches.at(0));
  const auto check = [&](const View& first, const View& second) {
    return [&accesses, owned = std::array{first.range(), second.range()}] { order::check_ownership(accesses, owned); };
  };
  EXPECT_NO_THROW(check(x, y)());
  EXPECT_THAT(check(x.sliced(0, 0, 2), y), testing::ThrowsMessage<Error>(testing::HasSubstr("a replay reads")));
  EXPECT_THAT(check(x, x), testing::ThrowsMessage<Error>(testing::HasSubstr("a replay writes")));
}

TEST(Arguments, StopAtWhatEveryDeviceAccepts) {
  Arguments arguments;
  arguments.add(std::array<char, 1016>{}).read({}).add_local_memory(1 << 20);
  EXPECT_THROW(arguments.add(0), Error);
}

}  // namespace

}  // namespace paddle_opencl::compute
