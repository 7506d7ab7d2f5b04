#include "device/error.h"

#include <CL/cl.h>

namespace paddle_opencl {
namespace {

const char* status_name(cl_int status) {
#define STATUS(name) \
  case name:         \
    return #name
  switch (status) {
    STATUS(CL_DEVICE_NOT_AVAILABLE);
    STATUS(CL_COMPILER_NOT_AVAILABLE);
    STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    STATUS(CL_OUT_OF_RESOURCES);
    STATUS(CL_OUT_OF_HOST_MEMORY);
    STATUS(CL_MEM_COPY_OVERLAP);
    STATUS(CL_BUILD_PROGRAM_FAILURE);
    STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    STATUS(CL_INVALID_VALUE);
    STATUS(CL_INVALID_CONTEXT);
    STATUS(CL_INVALID_COMMAND_QUEUE);
    STATUS(CL_INVALID_MEM_OBJECT);
    STATUS(CL_INVALID_KERNEL_NAME);
    STATUS(CL_INVALID_ARG_INDEX);
    STATUS(CL_INVALID_ARG_SIZE);
    STATUS(CL_INVALID_KERNEL_ARGS);
    STATUS(CL_INVALID_WORK_GROUP_SIZE);
    STATUS(CL_INVALID_GLOBAL_WORK_SIZE);
    STATUS(CL_INVALID_BUFFER_SIZE);
    default:
      return "an OpenCL error";
  }
#undef STATUS
}

}  // namespace

bool is_out_of_memory(int32_t status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
}

std::string failure_text(int32_t status, const char* action) {
  return fmt::format("could not {}: the driver returned {} ({})", action, status_name(status), status);
}

void check(int32_t status, const char* action) {
  if (status == CL_SUCCESS) return;
  throw Error(is_out_of_memory(status) ? ErrorKind::kOutOfMemory : ErrorKind::kDriver, failure_text(status, action));
}

}  // namespace paddle_opencl
