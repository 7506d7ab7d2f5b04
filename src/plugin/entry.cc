// What the loader and the Python package call. None of it is public. Tables are lines of tab-separated fields.

#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/diagnostics/order.h"
#include "device/diagnostics/trace.h"
#include "device/program/program_cache.h"
#include "device/settings.h"
#include "paddle/phi/backends/device_ext.h"
#include "plugin/capture/predictor_replay.h"
#include "plugin/core/exports.h"
#include "plugin/core/kernel_group.h"
#include "plugin/fallback/fallback.h"
#include "plugin/fusion/passes/passes.h"
#include "plugin/paddle_private/accumulation.h"
#include "plugin/paddle_private/autograd_rules.h"
#include "plugin/paddle_private/copies.h"
#include "plugin/paddle_private/custom_ops.h"
#include "plugin/paddle_private/executor.h"
#include "plugin/paddle_private/pins.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/runtime/callbacks.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {
namespace {

Registry& registry() {
  static auto* kernels = new Registry;
  return *kernels;
}

std::string& fallback_table() {
  static auto* table = new std::string;
  return *table;
}

void start(CustomRuntimeParams& parameters) {
  if (visible_devices().empty()) {
    if (discover_devices().empty()) fail(ErrorKind::kUnavailable, "no OpenCL driver offers a device");
    fail(ErrorKind::kUnavailable, "{} hides every device", kVisibleDevicesVariable);
  }

  order::is_checked();  // so that a bad value is named now
  KernelGroup::add_all(registry());
  fallback_table() = add_fallbacks();
  redirect_row_sparse_accumulation();
  correct_higher_derivatives();
  register_custom_ops();
  replay_predictors();
  run_graphs_in_order();
  drop_executor_waits();
  share_callback_thread();
  read_back_in_one_wait();

  guard_freed_blocks();
  set_callbacks(*parameters.interface);
  parameters.version = {.major = PADDLE_CUSTOM_RUNTIME_MAJOR_VERSION,
                        .minor = PADDLE_CUSTOM_RUNTIME_MINOR_VERSION,
                        .patch = PADDLE_CUSTOM_RUNTIME_PATCH_VERSION};
  static std::string device_type = kDeviceType;
  static std::string sub_device_type = "1.2";
  static std::vector<std::string> passes = register_passes();
  parameters.pir_default_passes = &passes;
  parameters.device_type = device_type.data();
  parameters.sub_device_type = sub_device_type.data();
}

std::string device_table() {
  constexpr auto kKinds = std::to_array({"discrete GPU", "integrated GPU", "accelerator", "CPU"});
  const std::vector<DeviceInfo> all = discover_devices();
  const std::vector<size_t> visible = select_devices(all, setting(kVisibleDevicesVariable));
  std::string table;
  for (size_t i = 0; i < all.size(); ++i) {
    const auto position = std::ranges::find(visible, i);
    const Capabilities& has = all[i].capabilities;
    table += fmt::format("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{:d}\n", all[i].name,
                         kKinds.at(static_cast<size_t>(all[i].kind)), all[i].platform, all[i].version,
                         has.cpu_style() ? "cpu" : "gpu", position == visible.end() ? -1 : position - visible.begin(),
                         has.compute_units, has.memory, has.buffer, has.local_memory, has.work_group, has.float64);
  }
  return table;
}

std::string counter_table() {
  const Counters& totals = counters();
  std::string table = fmt::format("{}\t{}\t{}\t{}\t{}\n", totals.program_builds.load(), totals.program_loads.load(),
                                  totals.bytes_to_device.load(), totals.bytes_to_host.load(), totals.read_backs.load());
  for (const Operation* op : operations()) {
    if (op->launches > 0 || op->fallbacks > 0)
      table += fmt::format("{}\t{}\t{}\n", op->name, op->launches.load(), op->fallbacks.load());
  }
  return table;
}

std::string trace_table() {
  constexpr auto kCopies = std::to_array({"", "host/upload", "host/download", "device/copy"});
  std::string table;
  for (const Activity& each : take_trace()) {
    table += fmt::format("{}{}\t{}\t{}\t{}\t{}\n", each.name, kCopies.at(static_cast<size_t>(each.kind)),
                         each.first_group, each.groups, each.group_size, each.bytes);
  }
  return table;
}

}  // namespace

// Starts or stops counting launches and copies, and returns those so far.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_count_costs(int counts) {
  return reply([&] {
    set_tracing(counts != 0 ? Tracing::kCounts : Tracing::kOff);
    return trace_table();
  });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_keep_time(Event* event) {
  return reply([&] {
    event->keep_time();
    return "";
  });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_elapsed(const Event* start, const Event* end) {
  return reply([&] { return fmt::format("{}\n", start->milliseconds_until(*end)); });
}

PADDLE_OPENCL_EXPORT void paddle_opencl_internal_reading_back(int reads) { set_reading_back(reads != 0); }

// Returns why the plugin is off, or null.
PADDLE_OPENCL_EXPORT const char* paddle_opencl_internal_start(CustomRuntimeParams* parameters) {
  return error_of([&] { start(*parameters); });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_devices() { return reply(device_table); }

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_cache_folder() {
  return reply([] { return ProgramCache::default_folder().string(); });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_counters() { return reply(counter_table); }

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_patches() { return reply(patch_table); }

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_fallbacks() { return reply(fallback_table); }

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_kernels() {
  return reply([] { return registry().table(); });
}

}  // namespace paddle_opencl::plugin
