// Preloaded, this stands between the plugin and OpenCL, and makes chosen calls fail. tests/test_faults.py drives it.

#include <CL/cl.h>
#include <dlfcn.h>

#include <mutex>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

struct Plan {
  std::mutex mutex;
  std::string function;  // or "*" for all
  cl_int status = CL_SUCCESS;
  int spared = 0;
  int failures = 0;
};

Plan& plan() {
  static auto* only = new Plan;
  return *only;
}

cl_int planned_status(std::string_view function) {
  const std::scoped_lock lock(plan().mutex);
  if ((plan().function != function && plan().function != "*") || plan().failures == 0) return CL_SUCCESS;
  if (plan().spared-- > 0) return CL_SUCCESS;
  --plan().failures;
  return plan().status;
}

// The plugin opens OpenCL privately, so RTLD_NEXT would not find it.
template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name));
}

}  // namespace

// After `spared` more calls of a function, the next `failures` return `status`. Returns how many of the last plan's
// failures did not happen.
EXPORT int opencl_faults_plan(const char* function, cl_int status, int spared, int failures) {
  const std::scoped_lock lock(plan().mutex);
  const int left = plan().failures;
  plan().function = function;
  plan().status = status;
  plan().spared = spared;
  plan().failures = failures;
  return left;
}

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define RETURNS_STATUS(name, parameters, arguments)                              \
  EXPORT cl_int name parameters {                                                \
    static auto* const kReal = real<decltype(name)>(#name);                      \
    if (const cl_int status = planned_status(#name); status != 0) return status; \
    return kReal arguments;                                                      \
  }
#define CREATES(type, name, parameters, arguments)          \
  EXPORT type name parameters {                             \
    static auto* const kReal = real<decltype(name)>(#name); \
    const cl_int planned = planned_status(#name);           \
    if (planned == CL_SUCCESS) return kReal arguments;      \
    if (status != nullptr) *status = planned;               \
    return nullptr;                                         \
  }
#define EVENT_PARAMETERS cl_uint count, const cl_event *awaited, cl_event *event
#define EVENTS count, awaited, event

CREATES(cl_mem, clCreateBuffer, (cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* status),
        (context, flags, bytes, host, status))
CREATES(cl_command_queue, clCreateCommandQueue,
        (cl_context context, cl_device_id device, cl_command_queue_properties properties, cl_int* status),
        (context, device, properties, status))
CREATES(cl_kernel, clCreateKernel, (cl_program program, const char* name, cl_int* status), (program, name, status))
RETURNS_STATUS(clBuildProgram,
               (cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                void (*notify)(cl_program, void*), void* data),
               (program, count, devices, options, notify, data))
RETURNS_STATUS(clEnqueueNDRangeKernel,
               (cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset, const size_t* items,
                const size_t* group, EVENT_PARAMETERS),
               (queue, kernel, rank, offset, items, group, EVENTS))
RETURNS_STATUS(clEnqueueReadBuffer,
               (cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset, size_t bytes, void* to,
                EVENT_PARAMETERS),
               (queue, from, blocks, offset, bytes, to, EVENTS))
RETURNS_STATUS(clEnqueueWriteBuffer,
               (cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset, size_t bytes, const void* from,
                EVENT_PARAMETERS),
               (queue, to, blocks, offset, bytes, from, EVENTS))
RETURNS_STATUS(clEnqueueCopyBuffer,
               (cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t bytes,
                EVENT_PARAMETERS),
               (queue, from, to, from_offset, to_offset, bytes, EVENTS))
RETURNS_STATUS(clEnqueueMigrateMemObjects,
               (cl_command_queue queue, cl_uint buffer_count, const cl_mem* buffers, cl_mem_migration_flags flags,
                EVENT_PARAMETERS),
               (queue, buffer_count, buffers, flags, EVENTS))
RETURNS_STATUS(clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENT_PARAMETERS), (queue, EVENTS))
RETURNS_STATUS(clEnqueueBarrierWithWaitList, (cl_command_queue queue, EVENT_PARAMETERS), (queue, EVENTS))
RETURNS_STATUS(clWaitForEvents, (cl_uint count, const cl_event* events), (count, events))
RETURNS_STATUS(clGetEventInfo, (cl_event event, cl_event_info what, size_t room, void* value, size_t* size),
               (event, what, room, value, size))
RETURNS_STATUS(clFlush, (cl_command_queue queue), (queue))
RETURNS_STATUS(clFinish, (cl_command_queue queue), (queue))
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
