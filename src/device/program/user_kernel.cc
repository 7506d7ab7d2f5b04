#include "device/program/user_kernel.h"

#include <map>

#include "device/device.h"
#include "device/diagnostics/order.h"
#include "device/program/compiler_process.h"

namespace paddle_opencl {

UserKernel::UserKernel(Device& device, const std::string& source, const std::string& name) {
  constexpr const char* kOptions = "-cl-std=CL1.2 -cl-kernel-arg-info";
  if (device.info().quirks.compiler_may_crash) {
    const std::string crash = compile_apart(device.info(), {.kernel_name = name, .text = source}, kOptions).crash;
    if (!crash.empty()) throw BuildError(crash);
  }
  const cl::Device id(device.info().id, true);
  cl_int status = CL_SUCCESS;
  const cl::Program program(device.context(), source, false, &status);
  check(status, "create a program");
  status = build_from_source(program(), id(), kOptions);
  require(status != CL_BUILD_PROGRAM_FAILURE, "{} could not build the source:\n{}", device.info().name,
          program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(id));
  check(status, "build a program");
  kernel_ = cl::Kernel(program, name.c_str(), &status);
  require(status != CL_INVALID_KERNEL_NAME, "the source has no kernel '{}', only '{}'", name,
          program.getInfo<CL_PROGRAM_KERNEL_NAMES>());
  check(status, "create a kernel");
  for (cl_uint i = 0; i < kernel_.getInfo<CL_KERNEL_NUM_ARGS>(); ++i) {
    parameters_.push_back(
        {.name = kernel_.getArgInfo<CL_KERNEL_ARG_NAME>(i),
         .type = kernel_.getArgInfo<CL_KERNEL_ARG_TYPE_NAME>(i),
         .space = kernel_.getArgInfo<CL_KERNEL_ARG_ADDRESS_QUALIFIER>(i),
         .read_only = (kernel_.getArgInfo<CL_KERNEL_ARG_TYPE_QUALIFIER>(i) & CL_KERNEL_ARG_TYPE_CONST) != 0});
  }
}

void UserKernel::launch(Stream& stream, std::span<const Argument> arguments, std::span<const size_t> global,
                        const size_t* local) {
  Device& device = stream.device();
  const int64_t alignment = cl::Device(device.info().id, true).getInfo<CL_DEVICE_MEM_BASE_ADDR_ALIGN>() / 8;
  // A tensor is a sub-buffer if it starts where one may, and otherwise goes through a buffer of its own.
  std::map<std::pair<const void*, int64_t>, cl::Buffer> buffers;
  const auto buffer_for = [&](const Argument& tensor) {
    cl::Buffer& buffer = buffers[{tensor.address, tensor.bytes}];
    if (buffer() != nullptr || tensor.bytes == 0) return buffer();
    const Location place = locate(tensor.address, tensor.bytes);
    const cl_buffer_region region{.origin = static_cast<size_t>(place.offset),
                                  .size = static_cast<size_t>(tensor.bytes)};
    cl_int status = CL_SUCCESS;
    buffer = place.offset % alignment == 0
                 ? cl::Buffer(place.buffer, true)
                       .createSubBuffer(CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region, &status)
                 : cl::Buffer(device.context(), CL_MEM_READ_WRITE, region.size, nullptr, &status);
    check(status, "allocate a buffer");
    if (place.offset % alignment != 0) stream.copy({.buffer = buffer(), .device = place.device}, place, tensor.bytes);
    return buffer();
  };
  const auto is_tensor = [&](size_t i) {
    return parameters_.at(i).space == CL_KERNEL_ARG_ADDRESS_GLOBAL ||
           parameters_[i].space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
  };

  const std::scoped_lock lock(mutex_);
  for (cl_uint i = 0; i < arguments.size(); ++i) {
    check(is_tensor(i) ? kernel_.setArg(i, cl::Buffer(buffer_for(arguments[i]), true))
                       : kernel_.setArg(i, arguments[i].bytes, arguments[i].address),
          "set a kernel argument");
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [address, bytes] = arguments[i];
    if (order::is_checked() && is_tensor(i) && bytes > 0)
      order::note_command(stream, {(parameters_[i].read_only ? reading : writing)(locate(address, bytes), bytes)});
  }
  stream.enqueue(kernel_(), global, local);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [address, bytes] = arguments[i];
    if (!is_tensor(i) || parameters_[i].read_only || bytes == 0) continue;
    if (const Location place = locate(address, bytes); place.offset % alignment != 0) {
      stream.copy(place, {.buffer = buffer_for(arguments[i]), .device = place.device}, bytes);
    }
  }
}

}  // namespace paddle_opencl
