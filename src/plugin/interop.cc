// Users' own kernels: the public C functions, and what paddle_opencl.kernel() calls.

#include "device/device.h"
#include "device/program/user_kernel.h"
#include "paddle_opencl.h"
#include "plugin/core/exports.h"
#include "plugin/core/registry.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {
namespace {

Stream& current_stream(int device) {
  return Context(context_at(phi::CustomPlace(kDeviceType, device_at(device).index()))).stream();
}

}  // namespace

// The first line is the kernel's address, and each other a parameter. It lasts as long as the process.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_build(int device, const char* source, const char* name) {
  return reply([&] {
    const auto* kernel = new UserKernel(device_at(device), source, name);
    std::string table = fmt::format("{}\n", fmt::ptr(kernel));
    for (const UserKernel::Parameter& each : kernel->parameters()) {
      table += fmt::format("{}\t{}\t{:d}\n", each.name, each.type, each.space == CL_KERNEL_ARG_ADDRESS_LOCAL);
    }
    return table;
  });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_launch(UserKernel* kernel, int device,
                                                         const UserKernel::Argument* arguments, int axes,
                                                         const size_t* global, const size_t* local) {
  static Operation& counted = operation("kernel");
  return reply([&] {
    const OperationScope scope(counted);
    kernel->launch(current_stream(device), {arguments, kernel->parameters().size()},
                   {global, static_cast<size_t>(axes)}, local);
    return "";
  });
}

}  // namespace paddle_opencl::plugin

PADDLE_OPENCL_EXPORT const char* paddle_opencl_stream(int index, cl_context* context, cl_device_id* device,
                                                      cl_command_queue* queue) {
  return paddle_opencl::plugin::error_of([&] {
    paddle_opencl::Stream& stream = paddle_opencl::plugin::current_stream(index);
    if (context != nullptr) *context = stream.device().context().get();
    if (device != nullptr) *device = stream.device().info().id;
    if (queue != nullptr) *queue = stream.shared_queue();
  });
}

PADDLE_OPENCL_EXPORT const char* paddle_opencl_memory(const void* data, cl_mem* buffer, size_t* offset) {
  return paddle_opencl::plugin::error_of([&] {
    const auto location = data != nullptr ? paddle_opencl::locate(data) : paddle_opencl::Location{};
    *buffer = location.buffer;
    *offset = location.offset;
  });
}
