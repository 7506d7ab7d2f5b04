#include "compute/autotune/choice.h"

#include <gtest/gtest.h>

#include <thread>

#include "compute/autotune/race.h"
#include "compute/map/map.h"
#include "plain_target.h"

namespace paddle_opencl::compute {
namespace {

using namespace std::chrono_literals;

// Three candidates, from the cheapest. Each adds its number to the result after a pause.
class Choosing : public testing::Test {
 protected:
  Choice choice() {
    const auto run = [this](int i) {
      std::this_thread::sleep_for(pauses.at(i));
      map(target, "x, y => x + y", {result, addends.at(i)}, {result});
      last = i;
    };
    return {.work = {.kind = testing::UnitTest::GetInstance()->current_test_info()->name(), .dtype = "float32"},
            .options = options,
            .results = {&result},
            .run = run,
            .fit = [this](int i) { return kernels.at(i); }};
  }

  int chosen() {
    run_best(target, choice());
    return last;
  }

  PlainTarget target;
  Temporary result = target.upload<float>(DType::kFloat32, {2}, {5, NAN});
  std::array<Option, 3> options{{{"large", 1, 1}, {"middle", 1, 1.5}, {"small", 1, 2}}};
  std::array<Fit, 3> kernels;
  std::array<std::chrono::milliseconds, 3> pauses{};
  std::array<double, 3> addends{1, 1, 1};
  int last = -1;
};

TEST_F(Choosing, StepsDownToWhatFits) {
  EXPECT_EQ(chosen(), 0);
  kernels[0].spilled = 64;
  EXPECT_EQ(chosen(), 1);
  kernels[1].launchable = false;
  EXPECT_EQ(chosen(), 2);
  kernels[2].spilled = 128;
  EXPECT_EQ(chosen(), 0);
  kernels[0].launchable = kernels[2].launchable = false;
  EXPECT_THROW(chosen(), Error);
}

TEST_F(Choosing, TakesASavedWinnerOnlyIfItCanRun) {
  Winners& winners = target.stream().device().winners();
  winners.keep(choice().work, {.candidate = "small"});
  EXPECT_EQ(chosen(), 2);
  kernels[2].launchable = false;
  EXPECT_EQ(chosen(), 0);
  winners.keep(choice().work, {.candidate = "of_another_release"});
  EXPECT_EQ(chosen(), 0);
}

TEST_F(Choosing, AWrongAnswerWinsNoRace) {
  pauses = {60ms, 10ms, 0ms};
  for (const double wrong : std::array<double, 3>{1.01, NAN, INFINITY}) {
    addends[2] = wrong;
    EXPECT_EQ(race(target, choice(), std::array<View, 1>{result}, 0), 1) << wrong;
    EXPECT_EQ(target.download<float>(result)[0], 5);
  }
}

TEST_F(Choosing, IntegersMustMatchExactly) {
  result = target.upload<int64_t>(DType::kInt64, {1}, {int64_t{1} << 40});
  pauses = {60ms, 10ms, 0ms};
  addends[2] = 2;
  EXPECT_EQ(race(target, choice(), std::array<View, 1>{result}, 0), 1);
}

TEST(Winners, AreReadAsTheyAreWritten) {
  const std::string text = "version=1\nconvolution float16 0 8 = direct 1\ngemm float32 1 2 3 0 4 = 64x64 3\n";
  EXPECT_EQ(Winners(text).text(), text);
  const Winners read(text +
                     "gemm float32 1 -2 = a 1\r\ngemm float32 1 = a 0\r\n= =\r\n\tgemm int32\t7=b  2\r\ngemm fl");
  EXPECT_EQ(read.text(), text + "gemm int32 7 = b 2\n");
  EXPECT_EQ(read.find({"gemm", "float32", {1, 2, 3, 0, 4}}).value_or(Winner{}).splits, 3);
  EXPECT_EQ(Winners("version=2\ngemm float32 1 = 64x64 3\n").text(), "version=1\n");
}

}  // namespace
}  // namespace paddle_opencl::compute
