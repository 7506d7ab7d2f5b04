#pragma once

#include <functional>

#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace paddle_opencl::plugin {

// Graphs call a kernel with its arguments in a KernelContext, but eager mode calls it as a plain function. This makes
// such a function for a signature that is known only at run time; it packs its arguments and passes them to `body`.
// It lasts as long as the process. Null if the signature has a type that is not known here.
void* make_typed_call(const phi::KernelArgsDef& signature, std::function<void(phi::KernelContext*)> body);

}  // namespace paddle_opencl::plugin
