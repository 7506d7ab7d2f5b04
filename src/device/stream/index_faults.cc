#include "device/stream/index_faults.h"

#include <algorithm>
#include <utility>

#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/error.h"
#include "device/stream/event_state.h"
#include "device/stream/queue.h"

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

std::vector<IndexFaults::Record*> IndexFaults::audible() {
  std::vector<Record*> records;
  for (Record& each : by_thread_) {
    const std::shared_ptr<void> thread = each.thread.lock();
    if ((!thread || thread == this_thread()) && each.is_pending()) records.push_back(&each);
  }
  if (for_anyone_.is_pending()) records.push_back(&for_anyone_);
  return records;
}

void IndexFaults::start_reading(Queue& queue, Record& record) {
  if (!std::exchange(record.expected, false)) return;
  queue.check(queue.open()->enqueueReadBuffer(record.buffer, CL_FALSE, 0, sizeof(IndexFault), &record.found, nullptr,
                                              &record.reading),
              "read the index check");
}

void IndexFaults::start_reading(Queue& queue) {
  const std::scoped_lock lock(mutex_);
  for (Record* each : audible()) start_reading(queue, *each);
}

void IndexFaults::raise(Queue& queue, Record& record) {
  start_reading(queue, record);
  if (const cl::Event reading = std::exchange(record.reading, {}); !complete(device_, reading))
    wait_for(device_, reading);
  const IndexFault found = std::exchange(record.found, {});
  if (found.raised == 0) return;
  queue.check_wait(queue.open()->enqueueWriteBuffer(record.buffer, CL_TRUE, 0, sizeof(IndexFault), &record.found),
                   "clear the index check");
  fail(ErrorKind::kOutOfRange, "[{}] index {} is out of range for an axis of size {}",
       found.operation < 0 ? "opencl" : operations().at(found.operation)->name, found.index, found.size);
}

void IndexFaults::raise(Queue& queue) {
  const std::scoped_lock lock(mutex_);
  for (Record* each : audible()) raise(queue, *each);
  by_thread_.remove_if([](const Record& each) { return each.thread.expired() && !each.is_pending(); });
}

}  // namespace paddle_opencl
