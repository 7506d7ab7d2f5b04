#pragma once

#include <functional>
#include <string>

#include "device/driver/discovery.h"
#include "device/program/kernel.h"

// Other processes that run the driver's compiler: src/compiler, which lies beside this library. They start when they
// are needed, and end when they have been idle for a while.

namespace paddle_opencl {

// With neither, the build failed or no process could run.
struct Compiled {
  std::string binary;
  std::string crash;  // a message for the user, if the compiler ended its process
};

// Any thread may call it, and gets a process of its own.
Compiled compile_apart(const DeviceInfo& device, const Source& source, const std::string& options);

struct CompileRequest {
  std::string platform, device, options, kernel, source;
};

// The other side, which returns when this one ends. `open` tells whether it has the device, and `compile` gives the
// binary or nothing.
void serve_compiles(const std::function<bool(const CompileRequest&)>& open,
                    const std::function<std::string(const CompileRequest&)>& compile);

}  // namespace paddle_opencl
