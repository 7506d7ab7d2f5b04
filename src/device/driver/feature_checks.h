#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "device/program/kernel.h"

namespace paddle_opencl {

// A vendor's instructions, which are used only once they have given right answers on the device.
enum class Feature : uint8_t { kSubGroups, kMatrixUnits, kInt8Units, kDots };

// A check is a kernel with one work-group of this size, and one argument: an int for each work-item, which sets it to 1
// if all was right.
inline constexpr int kCheckGroup = 64;

// Which features work on one device. Any thread may ask.
class FeatureChecks {
 public:
  using Checks = std::function<std::vector<Source>()>;

  explicit FeatureChecks(Device& device) : device_(device) {}

  // The first call runs the checks, unless the program cache has their verdict. A failure warns, once in a process.
  bool works(Feature feature, const Checks& checks);
  bool has_failed(Feature feature) const { return states_.at(static_cast<size_t>(feature)) == State::kFails; }
  // For a feature that passed, but with which the driver cannot build a kernel.
  void revoke(Feature feature, std::string_view reason);

 private:
  enum class State : uint8_t { kUnknown, kWorks, kFails };

  Device& device_;
  std::mutex mutex_;
  std::array<std::atomic<State>, 4> states_{};
};

}  // namespace paddle_opencl
