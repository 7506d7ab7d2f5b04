#include "device/driver/health.h"

#include "device/error.h"

namespace paddle_opencl {
namespace {

constexpr const char* kLost = "is lost, and its tensors with it; only a new process can use it again";

}  // namespace

cl_int progress(const cl::Event& event) {
  cl_int status = CL_SUCCESS;
  const cl_int state = event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>(&status);
  return status != CL_SUCCESS ? status : state;
}

// Rusticl and ROCm report a failure only in events. Rusticl 22.3 also waits only for commands that it has not flushed.
cl_int finish(const cl::CommandQueue& queue) {
  cl::Event marker;
  const cl_int marked = queue.enqueueMarkerWithWaitList(nullptr, &marker);
  const cl_int finished = queue.finish();
  if (marked != CL_SUCCESS) return marked;
  return finished != CL_SUCCESS ? finished : std::min(progress(marker), CL_SUCCESS);
}

// In a queue of its own, so that it waits for no other work. A queue that has failed is not used again.
template <class Command>
cl_int Health::run_aside(const Command& command) {
  const std::scoped_lock lock(mutex_);
  cl_int status = CL_SUCCESS;
  if (aside_() == nullptr) aside_ = cl::CommandQueue(context_, id_, 0, &status);
  if (status == CL_SUCCESS) status = command(aside_);
  if (status != CL_SUCCESS) aside_ = cl::CommandQueue();
  return status;
}

Health::Health(int device, cl::Context context, cl_device_id id)
    : device_(device), context_(std::move(context)), id_(id, true) {
  cl_int status = CL_SUCCESS;
  word_ = cl::Buffer(context_, CL_MEM_READ_WRITE, sizeof(cl_int), nullptr, &status);
  check(status == CL_SUCCESS ? commit(word_()) : status, "allocate a buffer");
}

// Intel's driver never submits a bare marker, and serves blocking copies with the CPU. A fill needs the device.
cl_int Health::probe(cl_command_queue queue) const {
  constexpr cl_int kSent = 0x600dcafe;
  cl_int received = 0;
  cl_int status = clEnqueueFillBuffer(queue, word_(), &kSent, sizeof(kSent), 0, sizeof(kSent), 0, nullptr, nullptr);
  if (status == CL_SUCCESS)
    status = clEnqueueReadBuffer(queue, word_(), CL_TRUE, 0, sizeof(received), &received, 0, nullptr, nullptr);
  return status == CL_SUCCESS && received != kSent ? CL_OUT_OF_RESOURCES : status;
}

bool Health::answers_aside() {
  const cl_int status = run_aside([&](const cl::CommandQueue& queue) { return probe(queue()); });
  return status == CL_SUCCESS || is_out_of_memory(status);
}

void Health::give_up(cl_int status, const char* action) {
  lost_ = true;
  fail(ErrorKind::kDriver, "opencl:{} {}: {}", device_, kLost, failure_text(status, action));
}

void Health::require_device() const {
  if (lost_) fail(ErrorKind::kDriver, "opencl:{} {}", device_, kLost);
}

void Health::check_call(cl_int status, const char* action) {
  if (status == CL_SUCCESS) return;
  if (lost_ || !answers_aside()) give_up(status, action);
  if (status == CL_OUT_OF_RESOURCES || is_out_of_memory(status)) {
    fail(ErrorKind::kOutOfMemory, "opencl:{} is out of memory: {}", device_, failure_text(status, action));
  }
  check(status, action);
}

void Health::check_wait(cl_int status, const char* action, cl_command_queue queue) {
  if (status == CL_SUCCESS) return;
  if (lost_ || (queue != nullptr ? probe(queue) != CL_SUCCESS : !answers_aside())) give_up(status, action);
  const bool full = is_out_of_memory(status);
  fail(full ? ErrorKind::kOutOfMemory : ErrorKind::kDriver,
       "opencl:{} {}, and results since the last read-back may be missing: {}", device_,
       full ? "is out of memory" : "hung, was reset or failed", failure_text(status, action));
}

cl_int Health::commit(cl_mem buffer) {
  return run_aside([&](const cl::CommandQueue& queue) {
    const cl_uchar zero = 0;
    const cl_int status = clEnqueueFillBuffer(queue(), buffer, &zero, 1, 0, 1, 0, nullptr, nullptr);
    return status == CL_SUCCESS ? finish(queue) : status;
  });
}

}  // namespace paddle_opencl
