#include "plugin/runtime/rehearsal.h"

#include "device/program/builders.h"
#include "plugin/capture.h"
#include "plugin/core/context.h"
#include "plugin/core/registry.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {
namespace {

// Its ops allocate as if they ran.
constexpr int64_t kMostElements = 1 << 21;

class Rehearsal final : public Capture {
 public:
  using Capture::Capture;

 private:
  bool is_pooled(const Holder& /*holder*/) const override { return true; }  // nothing runs, so nothing is kept
  void interrupt(std::string_view work) override { fail(ErrorKind::kUnsupported, "a rehearsal cannot hold {}", work); }
};

phi::DDim guessed(std::vector<int64_t> shape, const Guess& guess) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 ? 1 : axis + 1 == shape.size() ? guess.width : guess.height;
  }
  return common::make_ddim(shape);
}

}  // namespace

bool can_rehearse(const Device& device) {
  return !device.info().quirks.lacks_locks && device.capabilities().builders > 1 && !Recorder::active(device);
}

void rehearse(const Guess& guess, const std::vector<DenseTensor*>& inputs,
              const std::vector<std::vector<int64_t>>& declared, const std::function<void()>& run) {
  std::vector<DenseTensor> others(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto dtype = static_cast<DataType>(declared[i][0]);
    others[i].Resize(guessed({declared[i].begin() + 1, declared[i].end()}, guess));
    if (dtype == DataType::UNDEFINED || others[i].numel() > kMostElements) return;
    context_at(phi::CustomPlace(kDeviceType, guess.device)).Alloc(&others[i], dtype);
  }
  const auto swap_inputs = [&] {
    for (size_t i = 0; i < inputs.size(); ++i) std::swap(*inputs[i], others[i]);
  };
  swap_inputs();
  const auto rehearsal = std::make_shared<Rehearsal>(device_at(guess.device));
  const Rehearsing rehearsing;
  rehearsal->start(false);
  try {
    run();
  } catch (...) {
    rehearsal->finish();
    throw;
  }
  rehearsal->finish();
  swap_inputs();
}

}  // namespace paddle_opencl::plugin
