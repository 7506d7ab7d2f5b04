#pragma once

#include <algorithm>
#include <array>
#include <mutex>

#include "device/device.h"
#include "device/process.h"
#include "device/stream/stream.h"
#include "paddle/phi/backends/device_ext.h"
#include "plugin/core/boundary.h"

namespace paddle_opencl::plugin {

inline Device& device_of(C_Device device) { return device_at(device->id); }
inline Event& event_of(C_Event event) { return *reinterpret_cast<Event*>(event); }
inline Stream& stream_of(C_Device device, C_Stream stream) {
  Device& owner = device_of(device);
  return stream != nullptr ? *reinterpret_cast<Stream*>(stream) : owner.transfer_stream();
}

// A predictor uploads its weights from several threads. If the drivers have locks of their own, this holds nothing.
inline std::unique_lock<std::recursive_mutex> serialize_driver_calls() {
  static std::recursive_mutex mutex;
  static const bool needed =
      std::ranges::any_of(visible_devices(), [](const Device* each) { return each->info().quirks.lacks_locks; });
  return needed ? std::unique_lock(mutex) : std::unique_lock<std::recursive_mutex>();
}

// Runs a callback's body. One that returns false reports "not yet".
template <class Body>
C_Status guarded(Body body) {
  try {
    const auto lock = serialize_driver_calls();
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return C_SUCCESS;
    } else {
      return body() ? C_SUCCESS : C_FAILED;
    }
  } catch (...) {
    rethrow_for_paddle("opencl");
  }
}

// Paddle aborts if freeing fails, and a forked child would hang in the driver; there, all is left to the parent.
template <class Body>
C_Status releasing(Body body) {
  if (in_forked_child()) return C_SUCCESS;
  const auto lock = serialize_driver_calls();
  body();
  return C_SUCCESS;
}

}  // namespace paddle_opencl::plugin
