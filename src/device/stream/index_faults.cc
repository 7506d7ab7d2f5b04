#include "device/stream/index_faults.h"

#include <algorithm>

#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/error.h"
#include "device/stream/fault_params.cl.h"

namespace paddle_opencl {
namespace {

// A token that ends with the thread.
std::shared_ptr<void>& this_thread() {
  thread_local std::shared_ptr<void> token = std::make_shared<char>();
  return token;
}

}  // namespace

void pass_on_faults_of_this_thread() { this_thread().reset(); }

IndexFaults::Record& IndexFaults::own() {
  if (!this_thread()) return for_anyone_;
  const auto found =
      std::ranges::find(by_thread_, this_thread(), [](const Record& each) { return each.thread.lock(); });
  return found != by_thread_.end() ? *found : by_thread_.emplace_back(Record{.thread = this_thread()});
}

cl_mem IndexFaults::record() {
  const std::scoped_lock lock(mutex_);
  cl::Buffer& buffer = own().buffer;
  if (buffer() == nullptr) {
    IndexFault none{};
    cl_int status = CL_SUCCESS;
    buffer = cl::Buffer(device_.context(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof(none), &none, &status);
    device_.health().check_call(status, "allocate a buffer");
  }
  return buffer();
}

void IndexFaults::expect() {
  const std::scoped_lock lock(mutex_);
  own().expected = true;
}

void IndexFaults::raise(const cl::CommandQueue& queue, Record& record) {
  if (!record.expected) return;
  IndexFault found{};
  device_.health().check_wait(queue.enqueueReadBuffer(record.buffer, CL_TRUE, 0, sizeof(found), &found),
                              "read the index check", queue());
  record.expected = false;
  if (found.raised == 0) return;
  const IndexFault none{};
  device_.health().check_wait(queue.enqueueWriteBuffer(record.buffer, CL_TRUE, 0, sizeof(none), &none),
                              "clear the index check", queue());
  fail(ErrorKind::kOutOfRange, "[{}] index {} is out of range for an axis of size {}",
       found.operation < 0 ? "opencl" : operations().at(found.operation)->name, found.index, found.size);
}

void IndexFaults::raise(const cl::CommandQueue& queue) {
  const std::scoped_lock lock(mutex_);
  for (Record& each : by_thread_) {
    const std::shared_ptr<void> thread = each.thread.lock();
    if (!thread || thread == this_thread()) raise(queue, each);
  }
  by_thread_.remove_if([](const Record& each) { return each.thread.expired() && !each.expected; });
  raise(queue, for_anyone_);
}

}  // namespace paddle_opencl
