// Preloaded, this stands between the plugin and OpenCL, and makes chosen calls fail. tests/faults/test_faults.py drives
// it.

#include "shim.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

namespace {

struct Plan {
  std::mutex mutex;
  std::string function;  // or several with spaces between, or "*" for all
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
  const bool named = plan().function.find(function) != std::string::npos || plan().function == "*";
  if (!named || plan().failures == 0) return CL_SUCCESS;
  if (plan().spared-- > 0) return CL_SUCCESS;
  --plan().failures;
  return plan().status;
}

std::atomic<size_t> largest_group = SIZE_MAX;
std::atomic<size_t> longest_launch = SIZE_MAX;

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

// Kernels have registers for only so many work-items in a group, and a watchdog ends a launch of more than so many.
EXPORT void opencl_faults_limit(size_t group, size_t launch) {
  largest_group = group;
  longest_launch = launch;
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

CREATES(cl_mem, clCreateBuffer, (cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* status),
        (context, flags, bytes, host, status))
CREATES(cl_context, clCreateContext,
        (const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
         void (*notify)(const char*, const void*, size_t, void*), void* data, cl_int* status),
        (properties, count, devices, notify, data, status))
CREATES(cl_kernel, clCreateKernel, (cl_program program, const char* name, cl_int* status), (program, name, status))
RETURNS_STATUS(clBuildProgram,
               (cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                void (*notify)(cl_program, void*), void* data),
               (program, count, devices, options, notify, data))
FOR_EACH_TRANSFER(RETURNS_STATUS)
RETURNS_STATUS(clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENT_PARAMETERS), (queue, EVENTS))
RETURNS_STATUS(clEnqueueBarrierWithWaitList, (cl_command_queue queue, EVENT_PARAMETERS), (queue, EVENTS))
RETURNS_STATUS(clWaitForEvents, (cl_uint count, const cl_event* events), (count, events))
RETURNS_STATUS(clFlush, (cl_command_queue queue), (queue))
RETURNS_STATUS(clFinish, (cl_command_queue queue), (queue))

// A plan for "timestamps" is for the queues that profile.
EXPORT cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                             cl_command_queue_properties properties, cl_int* status) {
  static auto* const kReal = real<decltype(clCreateCommandQueue)>("clCreateCommandQueue");
  const bool profiles = (properties & CL_QUEUE_PROFILING_ENABLE) != 0;
  const cl_int planned = planned_status(profiles ? "timestamps" : "clCreateCommandQueue");
  if (planned == CL_SUCCESS) return kReal(context, device, properties, status);
  if (status != nullptr) *status = planned;
  return nullptr;
}

EXPORT cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                                     const size_t* items, const size_t* group, EVENT_PARAMETERS) {
  static auto* const kReal = real<decltype(clEnqueueNDRangeKernel)>("clEnqueueNDRangeKernel");
  if (const cl_int status = planned_status("clEnqueueNDRangeKernel"); status != 0) return status;
  if ((group != nullptr && *group > largest_group) || *items > longest_launch) return CL_OUT_OF_RESOURCES;
  return kReal(queue, kernel, rank, offset, items, group, EVENTS);
}

EXPORT cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what,
                                       size_t room, void* value, size_t* size) {
  static auto* const kReal = real<decltype(clGetKernelWorkGroupInfo)>("clGetKernelWorkGroupInfo");
  const cl_int status = kReal(kernel, device, what, room, value, size);
  if (status == CL_SUCCESS && what == CL_KERNEL_WORK_GROUP_SIZE && value != nullptr)
    *static_cast<size_t*>(value) = std::min<size_t>(*static_cast<size_t*>(value), largest_group);
  return status;
}

// OPENCL_FAULTS_LOG stands in for the log of each build.
EXPORT cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info what, size_t room,
                                    void* value, size_t* size) {
  static auto* const kReal = real<decltype(clGetProgramBuildInfo)>("clGetProgramBuildInfo");
  const char* log = std::getenv("OPENCL_FAULTS_LOG");
  if (log == nullptr || what != CL_PROGRAM_BUILD_LOG) return kReal(program, device, what, room, value, size);
  if (size != nullptr) *size = std::strlen(log) + 1;
  if (value != nullptr) std::strncpy(static_cast<char*>(value), log, room);
  return CL_SUCCESS;
}

// With a plan for "event", the call succeeds and tells that the event's command failed.
EXPORT cl_int clGetEventInfo(cl_event event, cl_event_info what, size_t room, void* value, size_t* size) {
  static auto* const kReal = real<decltype(clGetEventInfo)>("clGetEventInfo");
  const cl_int status = kReal(event, what, room, value, size);
  if (status != CL_SUCCESS || what != CL_EVENT_COMMAND_EXECUTION_STATUS) return status;
  if (const cl_int failure = planned_status("event"); failure != 0) *static_cast<cl_int*>(value) = failure;
  return status;
}
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
