#include "device/driver/feature_checks.h"

#include <algorithm>
#include <memory>

#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/program/program_cache.h"
#include "device/settings.h"
#include "device/stream/recording.h"
#include "device/stream/stream.h"

namespace paddle_opencl {
namespace {

// Each with the setting that turns it off.
constexpr auto kFeatures =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"sub-groups", "sub_groups"},
                                                                  {"matrix units", "matrix_units"},
                                                                  {"int8 matrix units", "matrix_units"},
                                                                  {"dot products", "dots"}});

bool passes(Device& device, const Source& check) {
  Kernel& kernel = Kernel::of(device, check);
  try {
    kernel.build();
    if (!kernel.fit().launchable) return false;
  } catch (const BuildError&) {
    return false;
  }
  std::array<cl_int, kCheckGroup> right{};
  const std::unique_ptr<void, decltype(&deallocate)> block(allocate(device, sizeof(right)), deallocate);
  if (block == nullptr) fail(ErrorKind::kOutOfMemory, "{} has no memory left", device.info().name);
  const Location location = locate(block.get());
  const Recorder::Pause pause;
  // The caller's stream may have a long queue.
  Stream& stream = device.transfer_stream();
  stream.fill(location, 0, sizeof(right));
  Launch launch{.kernel = &kernel, .grid = {.group_size = kCheckGroup}};
  launch.arguments.write({.buffer = location.buffer, .bytes = sizeof(right)});
  stream.issue(launch);
  stream.download(right.data(), location, sizeof(right));
  counters().bytes_to_host -= sizeof(right);  // users count only their own tensors
  --counters().read_backs;
  return std::ranges::count(right, 1) == kCheckGroup;
}

// The outcome is stored as a program of one byte, under the driver's version and the checks' source.
bool passes_checks(Device& device, const std::vector<Source>& checks) {
  std::string key = fmt::format("verdict\n{}\n{}\n", device.info().model(), device.info().version);
  for (const Source& check : checks) key += check.text;
  ProgramCache cache(ProgramCache::default_folder());
  if (const auto saved = cache.load(key)) return saved->front() == 1;
  const bool passed = std::ranges::all_of(checks, [&](const Source& check) { return passes(device, check); });
  cache.store(key, {static_cast<unsigned char>(passed)});
  return passed;
}

}  // namespace

bool FeatureChecks::works(Feature feature, const Checks& checks) {
  std::atomic<State>& state = states_.at(static_cast<size_t>(feature));
  if (state == State::kUnknown) {
    const std::scoped_lock lock(mutex_);
    if (state != State::kUnknown) return state == State::kWorks;  // another thread was first
    if (passes_checks(device_, checks())) {
      state = State::kWorks;
    } else {
      revoke(feature, "they failed their check");
    }
  }
  return state == State::kWorks;
}

void FeatureChecks::revoke(Feature feature, std::string_view reason) {
  if (states_.at(static_cast<size_t>(feature)).exchange(State::kFails) == State::kFails) return;
  const auto& [name, knob] = kFeatures.at(static_cast<size_t>(feature));
  fmt::print(stderr,
             "paddle-opencl: warning: the {} of {} are off, as {}. Slower kernels take their place. {}={}=0 silences "
             "this.\n",
             name, device_.info().name, reason, kOverrideVariable, knob);
}

}  // namespace paddle_opencl
