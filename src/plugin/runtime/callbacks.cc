#include "plugin/runtime/callbacks.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "compute/copy/copy.h"
#include "device/device.h"
#include "device/error.h"
#include "device/process.h"
#include "device/program/builders.h"
#include "device/stream/stream.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/backends/device_base.h"
#include "plugin/capture/capture.h"
#include "plugin/capture/cuda_graph.h"
#include "plugin/core/registry.h"
#include "plugin/core/side_streams.h"
#include "plugin/paddle_private/executor.h"
#include "plugin/runtime/callback_tools.h"
#include "plugin/runtime/collectives.h"
#include "plugin/runtime/current.h"
#include "plugin/runtime/profiler.h"

namespace paddle_opencl::plugin {
namespace {

thread_local int selected_device = 0;
thread_local bool is_reading_back = false;

template <auto Value, class Result>
C_Status constant(C_Device /*device*/, Result* result) {
  *result = Value;
  return C_SUCCESS;
}

// Paddle's own copies use memory as ops do.
Location locate_copied(Stream& stream, const void* address, int64_t bytes) {
  if (const auto capture = Capture::active(stream.device())) capture->note_copy(address, bytes);
  note_use_on(stream, address);
  return locate(address, bytes);
}

// A copy's block may be from any stream's pool, and Paddle orders it only with the current stream.
void wait_for_other_users(C_Device device, Stream& copying) {
  note_op_on(plugin::stream_of(context_at(phi::CustomPlace(kDeviceType, device->id))));
  wait_for_ops(copying);
}

C_Status upload(C_Device device, C_Stream stream, void* to, const void* from, size_t size) {
  const auto bytes = static_cast<int64_t>(size);
  return guarded([&] {
    if (bytes == 0) return;
    if (const auto capture = Capture::active(device_of(device))) capture->note_upload();
    Stream& chosen = stream_of(device, stream);
    wait_for_other_users(device, chosen);
    chosen.upload(locate_copied(chosen, to, bytes), from, bytes);
  });
}

// For engines that need no scratch memory.
class BareTarget final : public compute::Target {
 public:
  using Target::Target;

 private:
  std::shared_ptr<void> allocate(int64_t /*bytes*/) const override {
    fail(ErrorKind::kUnsupported, "there is no pool");
  }
};

// A CPU's driver reads on one core. So a kernel fills a buffer that is the caller's memory, and the read only waits.
void download_on_all_cores(Stream& stream, void* to, Location from, int64_t bytes) {
  cl_int status = CL_SUCCESS;
  const cl::Buffer callers(stream.device().context(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, to, &status);
  stream.device().health().check_call(status, "allocate a buffer");
  const Location filled{.buffer = callers(), .device = from.device};
  compute::copy_bytes(BareTarget(stream), filled, from, bytes);
  stream.download(to, filled, bytes);
}

C_Status download(C_Device device, C_Stream stream, void* to, const void* from, size_t size) {
  const auto bytes = static_cast<int64_t>(size);
  return guarded([&] {
    constexpr int64_t kWorthAllCores = 4 << 20;
    if (bytes == 0) return;
    Stream& chosen = stream_of(device, stream);
    if (bytes >= kWorthAllCores && chosen.device().info().quirks.reads_on_one_core && !Capture::active(chosen.device()))
      return download_on_all_cores(chosen, to, locate(from, bytes), bytes);
    chosen.download(to, locate(from, bytes), bytes);
  });
}

C_Status copy(C_Device device, C_Stream stream, void* to, const void* from, size_t size) {
  const auto bytes = static_cast<int64_t>(size);
  return guarded([&] {
    if (bytes == 0) return;
    Stream& chosen = stream_of(device, stream);
    compute::copy_bytes(BareTarget(chosen), locate_copied(chosen, to, bytes), locate_copied(chosen, from, bytes),
                        bytes);
  });
}

// The stream may be either device's, so this waits for both.
C_Status copy_between(C_Device to_device, C_Device from_device, void* to, const void* from, size_t size) {
  return guarded([&] {
    device_of(from_device).synchronize();
    device_of(to_device).synchronize();
    copy(to_device, nullptr, to, from, size);
    device_of(to_device).transfer_stream().synchronize();
  });
}

template <auto Transfer>
C_Status blocking(C_Device device, void* to, const void* from, size_t size) {
  guarded([&] { wait_for_other_users(device, stream_of(device, nullptr)); });
  Transfer(device, nullptr, to, from, size);
  return guarded([&] { stream_of(device, nullptr).synchronize(); });
}

void set_device_callbacks(C_DeviceInterface& table) {
  table.initialize = [] { return C_SUCCESS; };
  table.finalize = [] {
    return releasing([] {
      std::ranges::for_each(visible_devices(), &Device::drain);
      finish_building();
      leave_groups();
    });
  };
  table.init_device = table.deinit_device = [](C_Device) { return C_SUCCESS; };
  table.set_device = [](C_Device device) {
    selected_device = device->id;
    return C_SUCCESS;
  };
  table.get_device = [](C_Device device) {
    device->id = selected_device;
    return C_SUCCESS;
  };
  table.get_device_count = [](size_t* count) { return guarded([&] { *count = visible_devices().size(); }); };
  table.get_device_list = [](size_t* ids) {
    return guarded([&] { std::iota(ids, ids + visible_devices().size(), 0); });
  };
  table.synchronize_device = [](C_Device device) { return guarded([&] { device_of(device).synchronize(); }); };
  table.get_device_properties = [](C_Device device, void* properties) {
    return guarded([&] {
      const DeviceInfo& info = visible_devices().at(device->id)->info();
      *static_cast<phi::DeviceProp*>(properties) = {info.name,
                                                    1,
                                                    2,
                                                    static_cast<size_t>(info.capabilities.memory),
                                                    static_cast<int>(info.capabilities.compute_units),
                                                    false,
                                                    info.kind == DeviceKind::kIntegratedGpu};
    });
  };
  table.is_float16_supported = table.is_bfloat16_supported = constant<true>;
}

void set_stream_callbacks(C_DeviceInterface& table) {
  table.create_stream = [](C_Device device, C_Stream* stream) {
    return guarded([&] { *stream = reinterpret_cast<C_Stream>(device_of(device).create_stream()); });
  };
  table.destroy_stream = [](C_Device device, C_Stream stream) {
    return releasing([&] {
      auto* ending = reinterpret_cast<Stream*>(stream);
      if (ending == nullptr) return;  // it could not be made
      ending->drain();
      forget_stream(ending);
      device_of(device).destroy_stream(ending);
    });
  };
  table.query_stream = [](C_Device device, C_Stream stream) {
    return guarded([&] { return stream_of(device, stream).idle(); });
  };
  table.synchronize_stream = [](C_Device device, C_Stream stream) {
    if (is_dropped_wait() || is_reading_back) return C_SUCCESS;
    return guarded([&] { stream_of(device, stream).synchronize(); });
  };
  // Paddle expects callbacks to have run once the stream is synchronised, which OpenCL's own do not promise.
  table.stream_add_callback = [](C_Device device, C_Stream stream, C_Callback callback, void* data) {
    C_Status status = guarded([&] { stream_of(device, stream).synchronize(); });
    callback(device, stream, data, &status);
    return status;
  };
  table.stream_wait_event = [](C_Device device, C_Stream stream, C_Event event) {
    return guarded([&] { stream_of(device, stream).wait(event_of(event)); });
  };

  table.create_event = [](C_Device, C_Event* event) {
    return guarded([&] { *event = reinterpret_cast<C_Event>(new Event); });
  };
  table.destroy_event = [](C_Device, C_Event event) { return releasing([&] { delete &event_of(event); }); };
  table.record_event = [](C_Device device, C_Stream stream, C_Event event) {
    return guarded([&] { stream_of(device, stream).record(event_of(event)); });
  };
  // The pool asks this while it frees memory, and aborts if that throws.
  table.query_event = [](C_Device, C_Event event) {
    try {
      return in_forked_child() || event_of(event).reached() ? C_SUCCESS : C_FAILED;
    } catch (const Error&) {
      return C_SUCCESS;  // the next wait reports it
    }
  };
  table.synchronize_event = [](C_Device, C_Event event) { return guarded([&] { event_of(event).synchronize(); }); };
}

void set_memory_callbacks(C_DeviceInterface& table) {
  table.device_memory_allocate = [](C_Device device, void** address, size_t size) {
    return guarded([&] { *address = allocate(device_of(device), static_cast<int64_t>(size)); });
  };
  table.device_memory_deallocate = [](C_Device, void* address, size_t) {
    return releasing([&] { deallocate(address); });
  };
  table.device_memory_set = [](C_Device device, void* address, unsigned char value, size_t size) {
    const auto bytes = static_cast<int64_t>(size);
    return guarded([&] {
      if (bytes == 0) return;
      device_of(device).synchronize();
      Stream& stream = stream_of(device, nullptr);
      stream.fill(locate_copied(stream, address, bytes), value, bytes);
      stream.synchronize();
    });
  };
  table.async_memory_copy_h2d = upload;
  table.async_memory_copy_d2h = download;
  table.async_memory_copy_d2d = copy;
  table.memory_copy_h2d = blocking<upload>;
  table.memory_copy_d2h = blocking<download>;
  table.memory_copy_d2d = blocking<copy>;
  table.memory_copy_p2p = copy_between;
  table.async_memory_copy_p2p = [](C_Device to_device, C_Device from_device, C_Stream, void* to, const void* from,
                                   size_t size) { return copy_between(to_device, from_device, to, from, size); };

  table.device_memory_stats = [](C_Device device, size_t* total, size_t* available) {
    return guarded([&] {
      *total = device_of(device).capabilities().memory;
      *available = *total - allocated_bytes(device_of(device));
    });
  };
  table.device_max_alloc_size = [](C_Device device, size_t* bytes) {
    return guarded([&] { *bytes = visible_devices().at(device->id)->capabilities().buffer; });
  };
  table.device_min_chunk_size = constant<kPoolAlignment>;
  table.device_extra_padding_size = constant<0>;
}

}  // namespace

phi::Place current_place() { return phi::CustomPlace(kDeviceType, selected_device); }

const phi::CustomContext& context_at(const phi::Place& place) {
  return *static_cast<phi::CustomContext*>(phi::DeviceContextPool::Instance().Get(place));
}

void* stream_after_ops(const phi::Place& place) {
  Stream* current = nullptr;
  guarded([&] {
    current = &plugin::stream_of(context_at(place));
    note_op_on(*current);
    wait_for_ops(*current);
  });
  return current;
}

void set_reading_back(bool reads) { is_reading_back = reads; }

phi::Place place_of(const void* address) {
  int device = 0;
  guarded([&] { device = locate(address, 1).device; });
  return phi::CustomPlace(kDeviceType, device);
}

bool is_ours(const phi::Place& place) {
  return place.GetType() == phi::AllocationType::CUSTOM && place.GetDeviceType() == kDeviceType;
}

void set_callbacks(C_DeviceInterface& table) {
  set_device_callbacks(table);
  set_stream_callbacks(table);
  set_memory_callbacks(table);
  set_graph_callbacks(table);
  set_profiler_callbacks(table);
  set_collective_callbacks(table);
}

}  // namespace paddle_opencl::plugin
