#pragma once

#include <CL/opencl.hpp>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "device/driver/discovery.h"
#include "device/driver/feature_checks.h"
#include "device/driver/health.h"
#include "device/tuning/winners.h"

namespace paddle_opencl {

class Stream;

// One visible device. Devices are never destroyed: drivers may be gone before static destructors run.
class Device {
 public:
  Device(int index, DeviceInfo info);

  int index() const { return index_; }
  const DeviceInfo& info() const { return info_; }
  const Capabilities& capabilities() const { return info_.capabilities; }

  Winners& winners() { return *winners_; }
  FeatureChecks& feature_checks() { return feature_checks_; }
  const cl::Context& context();  // made on first use, as it costs GPU memory
  Health& health();
  const CompilerQuirks& compiler_quirks();

  Stream* create_stream();
  void destroy_stream(const Stream* stream);
  // For copies that belong to no stream.
  Stream& transfer_stream();
  // Waits for every stream, and raises their deferred errors.
  void synchronize();
  // Waits for every stream and ignores errors, for shutting down.
  void drain();

  // Keeps an error of work in the background, unless it has one, for the next wait to raise.
  void defer(std::exception_ptr error);
  void raise_deferred();

 private:
  std::vector<std::shared_ptr<Stream>> streams();

  int index_;
  DeviceInfo info_;
  std::once_flag context_made_;
  cl::Context context_;
  std::optional<Health> health_;
  std::once_flag compiler_probed_;
  CompilerQuirks compiler_quirks_;
  std::once_flag transfer_stream_made_;
  Stream* transfer_stream_ = nullptr;
  std::mutex mutex_;
  std::exception_ptr deferred_;
  std::vector<std::shared_ptr<Stream>> streams_;
  Winners* winners_;
  FeatureChecks feature_checks_{*this};
};

// The devices that OPENCL_VISIBLE_DEVICES selects. Throws if a setting is wrong.
const std::vector<Device*>& visible_devices();
Device& device_at(int index);

}  // namespace paddle_opencl
