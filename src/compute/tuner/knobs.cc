#include "compute/tuner/knobs.h"

#include "compute/autotune/race.h"
#include "compute/convolution/convolution.h"
#include "compute/convolution/packed.h"
#include "compute/copy/copy.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/random/random.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

// Another target, as if its device had other capabilities.
class Retuned final : public Target {
 public:
  Retuned(const Target& inner, const Capabilities& capabilities)
      : Target(inner.stream(), capabilities), inner_(inner) {}

 private:
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    return inner_.temporary(DType::kUInt8, {bytes}).owner;
  }

  const Target& inner_;
};

// Engine calls on random numbers, and what they write.
class Workload {
 public:
  explicit Workload(const Target& target) : target_(target) {}

  void add_products(DType dtype) {
    for (const auto& [m, k, n] : {std::array<int64_t, 3>{1024, 1024, 1024}, {256, 2304, 784}, {384, 1536, 512}}) {
      const View a = random(dtype, {m, k}), b = random(dtype, {k, n});
      const View at = a.swapped(0, 1), bt = b.swapped(0, 1);
      for (const auto& sides : {std::pair(a, b), {bt, at}, {a, at}, {bt, b}}) {
        add(dtype, {sides.first.shape[0], sides.second.shape[1]},
            [=](const Target& on, const View& out) { matmul(on, sides.first, sides.second, out); });
      }
    }
    const View x = random(dtype, {kImages, 64, kSide, kSide}), filter = random(dtype, {64, 64, 3, 3});
    add(dtype, x.shape, [=](const Target& on, const View& y) { convolve(on, {.window = same_size(3)}, x, filter, y); });
  }

  // As a predictor runs them.
  void add_packed_convolutions() {
    for (const auto& [in, out, taps] :
         {std::array<int64_t, 3>{64, 64, 3}, {64, 256, 1}, {256, 128, 1}, {128, 128, 3}}) {
      const Dims shape{out, in, taps, taps};
      const FilterLayout layout = taps == 3 ? FilterLayout::kWinograd : FilterLayout::kPanels;
      const HostTensor packed =
          pack_filter(target_.capabilities(), layout, {shape, target_.download<float>(random(DType::kFloat32, shape))});
      const View filter = kept(target_.upload(DType::kFloat32, packed.shape, packed.values));
      const View x = random(DType::kFloat32, {kImages, kSide, kSide, in});
      add(x.dtype, {kImages, kSide, kSide, out}, [=, window = same_size(taps)](const Target& on, const View& y) {
        convolve_packed(on, window, x, layout, filter, y);
      });
    }
  }

  void add_passes_over_memory() {
    const View x = random(DType::kFloat32, {2048, 2048});
    add(x.dtype, x.shape, [=](const Target& on, const View& y) { map(on, "x => x + x", {x}, {y}); });
    add(x.dtype, {1, 2048}, [=](const Target& on, const View& y) { sum_to(on, x, y); });
    add(x.dtype, x.shape, [=](const Target& on, const View& y) { softmax(on, x, 1, y); });
  }

  void run(const Target& on) const {
    for (size_t i = 0; i < calls_.size(); ++i) calls_[i](on, results_[i]);
  }
  const std::vector<View>& results() const { return results_; }

 private:
  using Call = std::function<void(const Target&, const View& result)>;
  static constexpr int64_t kImages = 4, kSide = 56;

  static Window same_size(int64_t taps) { return Window::filled(2, {.taps = taps, .origin = -(taps / 2)}); }

  View kept(const Temporary& tensor) { return static_cast<const View&>(memory_.emplace_back(tensor)); }

  View random(DType dtype, const Dims& shape) {
    const View tensor = kept(target_.temporary(dtype, shape));
    normal(target_, {.offset = memory_.size()}, 0, 1, tensor);
    return tensor;
  }

  void add(DType dtype, const Dims& shape, Call call) {
    results_.push_back(kept(zeros(target_, dtype, shape)));
    calls_.push_back(std::move(call));
  }

  const Target& target_;
  std::vector<Temporary> memory_;
  std::vector<View> results_;
  std::vector<Call> calls_;
};

void fill_for(Workload& work, const Knob& knob) {
  if (knob.member == &Tuning::rows_kib || knob.member == &Tuning::winograd_kib) return work.add_packed_convolutions();
  if (knob.member == &Tuning::matrix_units) {
    work.add_products(DType::kFloat16);
    return work.add_products(DType::kBFloat16);
  }
  if (knob.member == &Tuning::group) work.add_passes_over_memory();
  work.add_products(DType::kFloat32);
}

}  // namespace

std::vector<const Knob*> searched_knobs(const Capabilities& device) {
  std::vector<const Knob*> found;
  for (const Knob& knob : kKnobs) {
    const bool has_units = !device.cpu_style() && device.matrix_units != MatrixUnits::kNone;
    if (knob.searched_on == (device.cpu_style() ? SearchedOn::kCpu : SearchedOn::kGpu) ||
        (knob.searched_on == SearchedOn::kMatrixUnits && has_units))
      found.push_back(&knob);
  }
  return found;
}

int64_t race_knob(const Target& target, const Tuning& tuning, const Knob& knob) {
  std::vector<int64_t> values{tuning.*knob.member};
  for (const int64_t choice : knob.choices) {
    if (std::ranges::count(values, choice) == 0) values.push_back(choice);
  }
  Workload work(target);
  fill_for(work, knob);
  const auto run = [&](int option) {
    Capabilities device = target.capabilities();
    device.tuning = tuning;
    device.tuning.*knob.member = values[option];
    work.run(Retuned(target, device));
  };
  const auto fit = [&](int option) {
    try {
      run(option);
      target.stream().synchronize();
      return Fit{};
    } catch (const Error&) {  // the driver cannot build or launch it
      return Fit{.launchable = false};
    }
  };
  const std::vector<Option> options(values.size());
  return values[race(target, {.options = options, .run = run, .fit = fit}, work.results(), 0)];
}

}  // namespace paddle_opencl::compute
