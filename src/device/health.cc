#include "device/health.h"

#include "device/device.h"
#include "device/error.h"

namespace paddle_opencl {
namespace {

// Runs one command in a queue of its own, so that it waits for no other work.
template <class Enqueue>
cl_int run_aside(Device& device, const Enqueue& enqueue) {
  cl_int status = CL_SUCCESS;
  const cl::CommandQueue queue(device.context(), cl::Device(device.info().id, true), 0, &status);
  if (status == CL_SUCCESS) status = enqueue(queue);
  return status == CL_SUCCESS ? queue.finish() : status;
}

}  // namespace

void check_work(Device& device, cl_int status, const char* action) {
  if (status == CL_SUCCESS) return;
  const cl_int probe =
      run_aside(device, [](const cl::CommandQueue& queue) { return queue.enqueueMarkerWithWaitList(); });
  if (probe != CL_SUCCESS && !is_out_of_memory(probe)) {
    fail(ErrorKind::kDriver, "opencl:{} is lost, and its tensors with it; only a new process can use it again: {}",
         device.index(), failure_text(status, action));
  }
  if (status == CL_OUT_OF_RESOURCES || is_out_of_memory(status)) {
    fail(ErrorKind::kOutOfMemory, "opencl:{} is out of memory: {}", device.index(), failure_text(status, action));
  }
  check(status, action);
}

cl_int commit(Device& device, cl_mem buffer) {
  return run_aside(device, [&](const cl::CommandQueue& queue) {
    return clEnqueueMigrateMemObjects(queue(), 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr,
                                      nullptr);
  });
}

}  // namespace paddle_opencl
