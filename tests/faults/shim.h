#pragma once

#include <CL/cl.h>
#include <dlfcn.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

// The plugin opens OpenCL privately, so RTLD_NEXT would not find it.
template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name));
}
