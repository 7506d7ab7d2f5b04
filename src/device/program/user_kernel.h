#pragma once

#include <CL/opencl.hpp>
#include <mutex>
#include <span>

#include "device/stream/stream.h"

namespace paddle_opencl {

// A kernel from a user's own source. Its pointers start at their tensors, so it needs no offsets.
class UserKernel {
 public:
  struct Parameter {
    std::string name;
    std::string type;
    cl_kernel_arg_address_qualifier space;
    bool read_only;
  };

  // A device address for a pointer, a host one for a value, and null for local memory.
  struct Argument {
    const void* address;
    int64_t bytes;
  };

  UserKernel(Device& device, const std::string& source, const std::string& name);

  const std::vector<Parameter>& parameters() const { return parameters_; }
  // Without `local`, the driver chooses.
  void launch(Stream& stream, std::span<const Argument> arguments, std::span<const size_t> global, const size_t* local);

 private:
  cl::Kernel kernel_;
  std::vector<Parameter> parameters_;
  std::mutex mutex_;
};

}  // namespace paddle_opencl
