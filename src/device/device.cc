#include "device/device.h"

#include <utility>

#include "device/error.h"
#include "device/process.h"
#include "device/settings.h"
#include "device/stream/stream.h"

namespace paddle_opencl {

namespace {

// Devices of one model share a file, and so what is in it. They are all made by one thread.
Winners& winners_of(const DeviceInfo& info) {
  static auto& models = *new std::map<std::string, Winners>;
  return models.try_emplace(info.model(), read_text(info.saved_file(".winners"))).first->second;
}

}  // namespace

Device::Device(int index, DeviceInfo info) : index_(index), info_(std::move(info)), winners_(&winners_of(info_)) {}

const cl::Context& Device::context() {
  std::call_once(context_made_, [&] {
    cl_int status = CL_SUCCESS;
    context_ = cl::Context(cl::Device(info_.id, true), nullptr, nullptr, nullptr, &status);
    check(status, "create a context");
    health_.emplace(index_, context_, info_.id);
  });
  return context_;
}

Health& Device::health() {
  context();
  return *health_;
}

const CompilerQuirks& Device::compiler_quirks() {
  const cl::Context& probed = context();
  std::call_once(compiler_probed_, [&] { compiler_quirks_ = compiler_quirks_of(probed(), info_.platform_id); });
  return compiler_quirks_;
}

Stream* Device::create_stream() {
  auto stream = std::make_shared<Stream>(*this);
  const std::scoped_lock lock(mutex_);
  return streams_.emplace_back(std::move(stream)).get();
}

void Device::destroy_stream(const Stream* stream) {
  stream->drain();
  const auto others = streams();  // so that it ends outside the lock, which its thread may need
  const std::scoped_lock lock(mutex_);
  std::erase_if(streams_, [&](const auto& each) { return each.get() == stream; });
}

Stream& Device::transfer_stream() {
  std::call_once(transfer_stream_made_, [&] { transfer_stream_ = create_stream(); });
  return *transfer_stream_;
}

std::vector<std::shared_ptr<Stream>> Device::streams() {
  const std::scoped_lock lock(mutex_);
  return streams_;
}

void Device::synchronize() {
  for (const auto& stream : streams()) stream->synchronize();
}

void Device::drain() {
  for (const auto& stream : streams()) stream->drain();
}

void Device::defer(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (!deferred_) deferred_ = std::move(error);
}

void Device::raise_deferred() {
  const std::scoped_lock lock(mutex_);
  if (deferred_) std::rethrow_exception(std::exchange(deferred_, nullptr));
}

const std::vector<Device*>& visible_devices() {
  static const auto* devices = [] {
    const std::vector<DeviceInfo> all = discover_devices();
    std::vector<Device*> visible;
    for (const size_t i : select_devices(all, setting(kVisibleDevicesVariable))) {
      visible.push_back(new Device(static_cast<int>(visible.size()), all[i]));
    }
    return new std::vector(std::move(visible));
  }();
  return *devices;
}

Device& device_at(int index) {
  require_original_process();
  const auto& devices = visible_devices();
  require(index >= 0 && std::cmp_less(index, devices.size()), "there is no opencl:{}; {} devices are visible", index,
          devices.size());
  return *devices[index];
}

}  // namespace paddle_opencl
