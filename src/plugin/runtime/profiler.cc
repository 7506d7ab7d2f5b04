#include "plugin/runtime/profiler.h"

#include <unistd.h>

#include "device/diagnostics/trace.h"
#include "paddle/phi/api/profiler/trace_event_collector.h"
#include "plugin/runtime/callback_tools.h"

namespace paddle_opencl::plugin {
namespace {

// Paddle shows a device's event only beside the host's call with the same number.
void report(const Activity& activity, uint32_t number, uint64_t stream, phi::TraceEventCollector& collector) {
  constexpr auto kCalls =
      std::to_array({"clEnqueueNDRangeKernel", "clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clEnqueueCopyBuffer"});
  constexpr auto kCopies = std::to_array({"", "MEMCPY_HtoD", "MEMCPY_DtoH", "MEMCPY_DtoD"});
  const auto kind = static_cast<size_t>(activity.kind);
  collector.AddRuntimeEvent(phi::RuntimeTraceEvent(kCalls.at(kind), activity.called, activity.returned, getpid(),
                                                   activity.thread, number, 0));
  if (activity.ended == 0) return;
  const auto add = [&](const std::string& name, phi::TracerEventType type, const auto& details) {
    collector.AddDeviceEvent(phi::DeviceTraceEvent(name, type, activity.started, activity.ended, activity.device, 0,
                                                   stream, number, details));
  };
  if (activity.kind == Activity::Kind::kLaunch) {
    add(activity.name, phi::TracerEventType::Kernel,
        phi::KernelEventInfo{.block_x = static_cast<uint32_t>(activity.group_size),
                             .block_y = 1,
                             .block_z = 1,
                             .grid_x = static_cast<uint32_t>(activity.groups),
                             .grid_y = 1,
                             .grid_z = 1});
  } else {
    add(kCopies.at(kind), phi::TracerEventType::Memcpy,
        phi::MemcpyEventInfo{.num_bytes = static_cast<uint64_t>(activity.bytes)});
  }
}

void collect(phi::TraceEventCollector& collector) {
  for (Device* device : visible_devices()) device->drain();
  static uint32_t number = 0;
  std::map<cl_command_queue, uint64_t> streams;
  const std::vector<Activity> trace = take_trace();
  if (const auto untimed = std::ranges::find(trace, 0, &Activity::ended); untimed != trace.end()) {
    fmt::print(
        stderr,
        "paddle-opencl: warning: the driver of opencl:{} has no timestamps, so the profile shows only the host.\n",
        untimed->device);
  }
  for (const Activity& activity : trace) {
    report(activity, ++number, streams.emplace(activity.queue, streams.size()).first->second, collector);
  }
}

}  // namespace

void set_profiler_callbacks(C_DeviceInterface& table) {
  table.profiler_initialize = [](C_Profiler, void**) { return C_SUCCESS; };
  table.profiler_finalize = table.profiler_prepare_tracing = [](C_Profiler, void*) { return C_SUCCESS; };
  table.profiler_start_tracing = [](C_Profiler, void*) { return guarded([] { set_tracing(Tracing::kTimes); }); };
  table.profiler_stop_tracing = [](C_Profiler, void*) { return guarded([] { set_tracing(Tracing::kOff); }); };
  table.profiler_collect_trace_data = [](C_Profiler profiler, uint64_t, void*) {
    return guarded([&] { collect(*reinterpret_cast<phi::TraceEventCollector*>(profiler)); });
  };
}

}  // namespace paddle_opencl::plugin
