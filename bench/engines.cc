// Times the engines on the first visible device. On a CPU device, GEMM also times OpenBLAS, alternately.
// On a GPU, bench/run.py sets PyTorch beside the same cases.

#include <benchmark/benchmark.h>
#include <cblas.h>

#include <chrono>
#include <map>
#include <thread>

#include "compute/attention/attention.h"
#include "compute/convolution/convolution.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/contract.h"
#include "compute/gemm/matmul.h"
#include "compute/index/scatter.h"
#include "compute/moe/routing.h"
#include "compute/normalization/norm.h"
#include "compute/normalization/softmax.h"
#include "compute/random/random.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/sum_to.h"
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

struct Rival {
  std::function<void()> work;
  int64_t amount = 0;
  bool spins = false;  // whether its threads keep the cores busy for a while afterwards
};

// A shared machine changes speed from one moment to the next, so a rival's round follows each of ours at once, and the
// speed is the median of those pairs. Reports the median round, and `amount` per second under the name `rate`.
void measure(benchmark::State& state, const Target& target, const char* rate, int64_t amount,
             const std::function<void()>& work, const Rival& rival = {}) {
  const auto wait = [&] { target.stream().synchronize(); };
  work();
  wait();
  for ([[maybe_unused]] const auto once : state) {
    std::vector<double> ours;
    std::vector<double> speeds;
    for (int round = 0; round < kRounds; ++round) {
      ours.push_back(round_of(work, wait));
      if (!rival.work) continue;
      rival.work();
      wait();
      speeds.push_back(round_of(rival.work, wait) / ours.back() * static_cast<double>(amount) /
                       static_cast<double>(rival.amount));
      if (!rival.spins) continue;
      std::this_thread::sleep_for(std::chrono::milliseconds(150));
      work();  // wakes the cores and fills the caches
      wait();
    }
    state.SetIterationTime(median(ours));
    state.counters[rate] = static_cast<double>(amount) / median(ours) / 1e9;
    if (rival.work) state.counters["speed"] = median(speeds);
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
  measure(state, target, "GFLOP/s", 2 * n * n * n,
          [&] { matmul(target, a.swapped(0, transpose_a ? 1 : 0), b.swapped(0, transpose_b ? 1 : 0), c); },
          {openblas, 2 * n * n * n, true});
}

void half_gemm(benchmark::State& state) {
  const PooledTarget target;
  const int64_t n = state.range(0);
  const Temporary all = target.random({3, n, n}, DType::kFloat16);
  measure(state, target, "GFLOP/s", 2 * n * n * n, [&] { matmul(target, all.at(0, 0), all.at(0, 1), all.at(0, 2)); });
}

enum class Pass : uint8_t { kForward, kInputGrad, kFilterGrad };

template <Pass Which>
void convolution(benchmark::State& state) {
  const PooledTarget target;
  const auto [batch, in, side, out, taps, stride, groups] = std::array{
      state.range(0), state.range(1), state.range(2), state.range(3), state.range(4), state.range(5), state.range(6)};
  const WindowAxis along{.taps = taps, .stride = stride, .origin = -(taps / 2)};
  const Convolution form{.window = {along, along}, .groups = groups};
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

// Of 64 MB each.
struct Matrices {
  const Target& target;
  View x, y, out;
  View shuffled;  // a permutation of the rows of 256 bytes

  static View rows(const View& matrix) { return matrix.reshaped({matrix.size() / 64, 64}); }
};

// `work` moves `bytes` for each element. Its rival is the driver's own copy of as many bytes.
void streaming(benchmark::State& state, DType out_dtype, int64_t bytes, void (*work)(const Matrices&)) {
  const PooledTarget target;
  const Temporary x = target.random({kSide, kSide});
  const Temporary y = target.random({kSide, kSide});
  const Temporary out = target.random({kSide, kSide}, out_dtype);
  const Temporary order = argsort(target, Matrices::rows(x).sliced(1, 0, 1), 0);
  const Matrices matrices{.target = target, .x = x, .y = y, .out = out, .shuffled = order};
  measure(state, target, "GB/s", bytes * x.size(), [&] { work(matrices); },
          {[&] { target.stream().copy({.buffer = y.buffer}, {.buffer = x.buffer}, 4 * x.size()); }, 8 * x.size()});
}

// One row times 64 MB of weights. Floats have as their rival a copy of as many bytes, half read and half written.
void matrix_vector(benchmark::State& state, DType dtype) {
  const PooledTarget target;
  const int64_t columns = kSide * 4 / size_of(dtype);
  const Temporary x = target.random({1, kSide}, dtype);
  const Temporary weights = target.random({kSide, columns}, dtype);
  const Temporary spare = target.random(weights.shape, dtype);
  const Temporary y = target.random({1, columns}, dtype);
  const View matrix = state.range(0) != 0 ? weights.reshaped({columns, kSide}).swapped(0, 1) : View(weights);
  const int64_t bytes = weights.size() * size_of(dtype);
  measure(state, target, "GB/s", bytes, [&] { matmul(target, x, matrix, y); },
          {[&] { copy(target, weights, spare); }, 2 * bytes});
}

// Its rival is the float32 product of the same shape.
void quantized_matrix_vector(benchmark::State& state, int bits) {
  const PooledTarget target;
  const int64_t group = state.range(0);
  const Temporary x = target.random({1, kSide});
  const Temporary weights = target.random({kSide, kSide});
  const Temporary y = target.random({1, kSide});
  const Temporary values = target.temporary(DType::kInt8, {kSide * bits / 8, kSide});
  const Temporary scales = target.temporary(DType::kFloat32, {kSide / group, kSide});
  const Quantized packed{.values = values, .scales = scales, .bits = bits, .group = group};
  quantize(target, weights, packed);
  measure(state, target, "GFLOP/s", 2 * weights.size(), [&] { contract(target, x, packed, y); },
          {[&] { matmul(target, x, weights.swapped(0, 1), y); }, 2 * weights.size()});
}

// bfloat16 tokens, of which a random half are text. The rival is a plain copy of them.
void routing(benchmark::State& state, bool outwards) {
  const PooledTarget target;
  const Dims shape{32768, 2560};
  const Temporary tokens = target.random(shape, DType::kBFloat16);
  const Temporary rows = target.random({2, shape[0], shape[1]}, DType::kBFloat16);
  const Temporary integers = target.temporary(DType::kInt32, {3, shape[0]});
  uniform_integers(target, {}, 0, 2, integers);
  rank_tokens(target, integers.at(0, 0), integers.at(0, 1), integers.at(0, 2));
  const Route text{.index = integers.at(0, 1), .rows = rows.at(0, 0)};
  const Route image{.index = integers.at(0, 2), .rows = rows.at(0, 1)};
  measure(state, target, "GB/s", 4 * tokens.size(),
          [&] { route_tokens(target, integers.at(0, 0), tokens, text, image, outwards); },
          {[&] { copy(target, tokens, rows.at(0, 0)); }, 4 * tokens.size()});
}

// Causal, with 16 heads of 64.
void attention(benchmark::State& state, bool backward) {
  const PooledTarget target;
  const int64_t length = state.range(0);
  const Temporary all = target.random({8, 1, length, 16, 64});
  const auto tensor = [&](int which) { return all.at(0, which).swapped(1, 2); };
  const Temporary log_sums = target.temporary(DType::kFloat32, {1, 16, length});
  const Attention form{.q = tensor(0), .k = tensor(1), .v = tensor(2), .scale = 0.125, .causal = true};
  attend(target, form, tensor(3), log_sums);
  measure(state, target, "GFLOP/s", (backward ? 5 : 2) * length * length * 16 * 64, [&] {
    backward ? attend_grad(target, form, tensor(3), log_sums, {tensor(4), tensor(5), tensor(6), tensor(7)})
             : attend(target, form, tensor(3), log_sums);
  });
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
  add_case("gemm_float16", half_gemm)->ArgName("n")->Arg(4096);

  for (auto* cases :
       {add_case("conv", convolution<Pass::kForward>), add_case("conv_input_grad", convolution<Pass::kInputGrad>),
        add_case("conv_filter_grad", convolution<Pass::kFilterGrad>)}) {
    cases->ArgNames({"batch", "in", "side", "out", "taps", "stride", "groups"});
    cases->Args({4, 3, 224, 64, 7, 2, 1})->Args({4, 64, 56, 64, 3, 1, 1})->Args({4, 64, 56, 256, 1, 1, 1});
    cases->Args({4, 128, 56, 128, 3, 2, 1})->Args({4, 256, 14, 256, 3, 1, 1})->Args({4, 1024, 14, 256, 1, 1, 1});
    cases->Args({8, 512, 3, 512, 3, 1, 1})->Args({1, 96, 200, 24, 3, 1, 1});
    cases->Args({6, 240, 48, 240, 5, 1, 240})->Args({4, 64, 112, 64, 3, 2, 64});
  }

  add_case("matvec_float32", matrix_vector, DType::kFloat32)->ArgName("transposed")->DenseRange(0, 1);
  add_case("matvec_bfloat16", matrix_vector, DType::kBFloat16)->ArgName("transposed")->DenseRange(0, 1);
  add_case("matvec_int8", quantized_matrix_vector, 8)->ArgName("group")->Arg(64)->Arg(kSide);
  add_case("matvec_int4", quantized_matrix_vector, 4)->ArgName("group")->Arg(64)->Arg(kSide);
  add_case("route_out", routing, true);
  add_case("route_back", routing, false);
  add_case("attention", attention, false)->ArgName("length")->Arg(4096);
  add_case("attention_grad", attention, true)->ArgName("length")->Arg(1024);

  const auto add_stream = [](const char* name, int64_t bytes, void (*work)(const Matrices&),
                             DType out = DType::kFloat32) { add_case(name, streaming, out, bytes, work); };
  using M = const Matrices&;
  add_stream("copy", 8, [](M m) { copy(m.target, m.x, m.out); });
  add_stream("add", 12, [](M m) { add(m.target, m.x, m.y, m.out); });
  add_stream("cast", 6, [](M m) { cast(m.target, m.x, m.out); }, DType::kFloat16);
  add_stream("tril", 8, [](M m) { keep_triangle(m.target, m.x, m.out, Triangle::kLower, 0); });
  add_stream("transpose", 8, [](M m) { copy(m.target, m.x.swapped(0, 1), m.out); });
  add_stream("concat", 8, [](M m) {
    for (const int half : {0, 1})
      copy(m.target, m.x.reshaped({2, kSide, kSide / 2}).at(0, half), m.out.split(1, 2).at(1, half));
  });
  add_stream("gather", 8, [](M m) {
    gather(m.target, select_along(m.target, Matrices::rows(m.x), 0, m.shuffled), Matrices::rows(m.out));
  });
  add_stream("scatter", 8, [](M m) {
    scatter(m.target, select_along(m.target, Matrices::rows(m.out), 0, m.shuffled), Matrices::rows(m.x));
  });
  add_stream("sum_all", 4, [](M m) { sum_to(m.target, m.x, m.out.at(0, 0).at(0, 0)); });
  add_stream("sum_rows", 4, [](M m) { sum_to(m.target, m.x, m.out.sliced(1, 0, 1)); });
  add_stream("sum_columns", 4, [](M m) { sum_to(m.target, m.x, m.out.sliced(0, 0, 1)); });
  add_stream("softmax", 8, [](M m) { softmax(m.target, m.x, 1, m.out); });
  add_stream("layer_norm", 8, [](M m) {
    const Norm norm{.x = m.x, .axes = only_axis(1), .scale = m.y.at(0, 0), .bias = m.y.at(0, 1), .epsilon = 1e-5};
    layer_norm(m.target, norm, m.out, {}, {});
  });
  add_stream("uniform", 4, [](M m) { uniform(m.target, {}, 0, 1, m.out); });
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
