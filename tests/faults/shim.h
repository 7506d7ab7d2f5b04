#pragma once

#include <CL/cl.h>
#include <dlfcn.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

// The plugin opens OpenCL privately, so RTLD_NEXT would not find it.
template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name));
}

#define EVENT_PARAMETERS cl_uint count, const cl_event *awaited, cl_event *event
#define EVENTS count, awaited, event

// Calls DEFINE(name, parameters, arguments) for each command that copies or fills.
#define FOR_EACH_TRANSFER(DEFINE)                                                                                     \
  DEFINE(                                                                                                             \
      clEnqueueReadBuffer,                                                                                            \
      (cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset, size_t bytes, void* to, EVENT_PARAMETERS), \
      (queue, from, blocks, offset, bytes, to, EVENTS))                                                               \
  DEFINE(clEnqueueWriteBuffer,                                                                                        \
         (cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset, size_t bytes, const void* from,           \
          EVENT_PARAMETERS),                                                                                          \
         (queue, to, blocks, offset, bytes, from, EVENTS))                                                            \
  DEFINE(clEnqueueCopyBuffer,                                                                                         \
         (cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t bytes,         \
          EVENT_PARAMETERS),                                                                                          \
         (queue, from, to, from_offset, to_offset, bytes, EVENTS))                                                    \
  DEFINE(clEnqueueFillBuffer,                                                                                         \
         (cl_command_queue queue, cl_mem to, const void* pattern, size_t pattern_bytes, size_t offset, size_t bytes,  \
          EVENT_PARAMETERS),                                                                                          \
         (queue, to, pattern, pattern_bytes, offset, bytes, EVENTS))
