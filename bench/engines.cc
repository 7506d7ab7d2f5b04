// Times the engines on the first visible device. On a CPU device, GEMM also times OpenBLAS, turn and turn about.
// bench/run.py sets PyTorch's cuBLAS, cuDNN and elementwise kernels beside the same cases on an NVIDIA card.

#include <benchmark/benchmark.h>
#include <cblas.h>

#include <chrono>
#include <map>
#include <thread>

#include "compute/copy/copy.h"
#include "compute/gemm/convolution.h"
#include "compute/gemm/matmul.h"
#include "compute/map/cast.h"
#include "compute/random/random.h"
#include "compute/reduce/sum_to.h"
#include "compute/row/softmax.h"
#include "plain_target.h"

namespace paddle_opencl::compute {
namespace {

// Reuses scratch memory, as Paddle's pool does.
class PooledTarget final : public PlainTarget {
 public:
  Temporary random(const Dims& shape, DType dtype = DType::kFloat32) const {
    Temporary result = temporary(dtype, shape);
    uniform(*this, {.seed = 1}, -1, 1, result);
    return result;
  }

 private:
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    for (auto [block, end] = pool_.equal_range(bytes); block != end; ++block) {
      if (block->second.use_count() == 1) return block->second;
    }
    return pool_.emplace(bytes, PlainTarget::allocate(bytes))->second;
  }

  mutable std::multimap<int64_t, std::shared_ptr<void>> pool_;
};

constexpr int kRounds = 21;
constexpr std::chrono::duration<double> kRoundTime(0.02);

// The seconds per call of one round.
template <class Work, class Wait>
double round_of(const Work& work, const Wait& wait) {
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> elapsed{};
  int64_t calls = 0;
  for (int64_t batch = 1; elapsed < kRoundTime; batch = calls) {
    for (int64_t i = 0; i < batch; ++i) work();
    wait();
    calls += batch;
    elapsed = std::chrono::steady_clock::now() - start;
  }
  return elapsed.count() / static_cast<double>(calls);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// A shared machine changes speed from one moment to the next, so a rival's round follows each of ours at once, and the
// speed is the median of those pairs. Reports the median round, and `amount` per second under the name `rate`.
void measure(benchmark::State& state, const Target& target, const char* rate, int64_t amount,
             const std::function<void()>& work, const std::function<void()>& rival = nullptr) {
  const auto wait = [&] { target.stream().synchronize(); };
  work();
  wait();
  for ([[maybe_unused]] const auto once : state) {
    std::vector<double> ours;
    std::vector<double> speeds;
    for (int round = 0; round < kRounds; ++round) {
      ours.push_back(round_of(work, wait));
      if (!rival) continue;
      rival();
      speeds.push_back(round_of(rival, [] {}) / ours.back());
      std::this_thread::sleep_for(std::chrono::milliseconds(150));  // until OpenBLAS's threads stop spinning
      work();                                                       // wakes the cores and fills the caches
      wait();
    }
    state.SetIterationTime(median(ours));
    state.counters[rate] = static_cast<double>(amount) / median(ours) / 1e9;
    if (rival) state.counters["speed"] = median(speeds);
  }
}

void gemm(benchmark::State& state) {
  const PooledTarget target;
  const int64_t n = state.range(0);
  const bool transpose_a = state.range(1) != 0;
  const bool transpose_b = state.range(2) != 0;
  const Temporary a = target.random({n, n});
  const Temporary b = target.random({n, n});
  const Temporary c = target.random({n, n});
  const auto host_a = target.download<float>(a);
  const auto host_b = target.download<float>(b);
  auto host_c = target.download<float>(c);
  const auto side = static_cast<int>(n);
  std::function<void()> openblas = [&] {
    cblas_sgemm(CblasRowMajor, transpose_a ? CblasTrans : CblasNoTrans, transpose_b ? CblasTrans : CblasNoTrans, side,
                side, side, 1, host_a.data(), side, host_b.data(), side, 0, host_c.data(), side);
  };
  if (target.stream().device().info().kind != DeviceKind::kCpu) openblas = nullptr;
  measure(
      state, target, "GFLOP/s", 2 * n * n * n,
      [&] { matmul(target, a.swapped(0, transpose_a ? 1 : 0), b.swapped(0, transpose_b ? 1 : 0), c); }, openblas);
}

enum class Pass : uint8_t { kForward, kInputGrad, kFilterGrad };

template <Pass Which>
void convolution(benchmark::State& state) {
  const PooledTarget target;
  const auto [batch, in, side, out, taps, stride, groups] = std::array{
      state.range(0), state.range(1), state.range(2), state.range(3), state.range(4), state.range(5), state.range(6)};
  const Slide slide{.taps = taps, .stride = stride, .origin = -(taps / 2)};
  const Convolution form{.window = {slide, slide}, .groups = groups};
  const Temporary x = target.random({batch, in, side, side});
  const Temporary filter = target.random({out, in / groups, taps, taps});
  const Temporary y = target.random({batch, out, ceil_div(side, stride), ceil_div(side, stride)});
  measure(state, target, "GFLOP/s", 2 * y.size() * filter.size() / filter.shape[0], [&] {
    if (Which == Pass::kForward) convolve(target, form, x, filter, y);
    if (Which == Pass::kInputGrad) convolve_transposed(target, form, y, filter, x);
    if (Which == Pass::kFilterGrad) convolve_filter_grad(target, form, x, y, filter);
  });
}

constexpr int64_t kSide = 4096;

// `work` gets square matrices x, y and out, and moves `bytes` for each element.
void streaming(benchmark::State& state, DType out_dtype, int64_t bytes,
               void (*work)(const Target&, const View&, const View&, const View&)) {
  const PooledTarget target;
  const Temporary x = target.random({kSide, kSide});
  const Temporary y = target.random({kSide, kSide});
  const Temporary out = target.random({kSide, kSide}, out_dtype);
  measure(state, target, "GB/s", bytes * x.size(), [&] { work(target, x, y, out); });
}

template <class... Args>
benchmark::internal::Benchmark* add_case(const char* name, Args... args) {
  return benchmark::RegisterBenchmark(name, args...)->Iterations(1)->UseManualTime()->Unit(benchmark::kMillisecond);
}

void add_cases() {
  add_case("gemm", gemm)
      ->ArgNames({"n", "ta", "tb"})
      ->ArgsProduct({{512, 768, 1000, 1024, 1536, 2048}, {0, 1}, {0, 1}});
  add_case("gemm", gemm)->ArgNames({"n", "ta", "tb"})->Args({4096, 0, 0});

  for (auto* cases :
       {add_case("conv", convolution<Pass::kForward>), add_case("conv_input_grad", convolution<Pass::kInputGrad>),
        add_case("conv_filter_grad", convolution<Pass::kFilterGrad>)}) {
    cases->ArgNames({"batch", "in", "side", "out", "taps", "stride", "groups"});
    cases->Args({4, 3, 224, 64, 7, 2, 1})->Args({4, 64, 56, 64, 3, 1, 1})->Args({4, 64, 56, 256, 1, 1, 1});
    cases->Args({4, 128, 56, 128, 3, 2, 1})->Args({4, 256, 14, 256, 3, 1, 1})->Args({4, 1024, 14, 256, 1, 1, 1});
    cases->Args({8, 512, 3, 512, 3, 1, 1})->Args({1, 96, 200, 24, 3, 1, 1});
    cases->Args({6, 240, 48, 240, 5, 1, 240})->Args({4, 64, 112, 64, 3, 2, 64});
  }

  using V = const View&;
  constexpr DType kFloat = DType::kFloat32;
  add_case("copy", streaming, kFloat, 8, [](const Target& t, V x, V, V out) { copy(t, x, out); });
  add_case("add", streaming, kFloat, 12, [](const Target& t, V x, V y, V out) { add(t, x, y, out); });
  add_case("cast", streaming, DType::kFloat16, 6, [](const Target& t, V x, V, V out) { cast(t, x, out); });
  add_case("tril", streaming, kFloat, 8,
           [](const Target& t, V x, V, V out) { keep_triangle(t, x, out, Triangle::kLower, 0); });
  add_case("transpose", streaming, kFloat, 8, [](const Target& t, V x, V, V out) { copy(t, x.swapped(0, 1), out); });
  add_case("sum_rows", streaming, kFloat, 4, [](const Target& t, V x, V, V out) { sum_to(t, x, out.sliced(1, 0, 1)); });
  add_case("sum_columns", streaming, kFloat, 4,
           [](const Target& t, V x, V, V out) { sum_to(t, x, out.sliced(0, 0, 1)); });
  add_case("softmax", streaming, kFloat, 8, [](const Target& t, V x, V, V out) { softmax(t, x, 1, out); });
  add_case("uniform", streaming, kFloat, 4, [](const Target& t, V, V, V out) { uniform(t, {}, 0, 1, out); });
}

}  // namespace
}  // namespace paddle_opencl::compute

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("device", paddle_opencl::device_at(0).info().name);
  benchmark::AddCustomContext("openblas", openblas_get_config());
  paddle_opencl::compute::add_cases();
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
