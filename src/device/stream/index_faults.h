#pragma once

#include <CL/opencl.hpp>
#include <list>
#include <memory>
#include <mutex>

#include "device/stream/fault_params.cl.h"

namespace paddle_opencl {

class Device;
class Queue;

// Where the kernels of one stream report bad indices (check_index.cl). Each thread has a record of its own, and hears
// only of its own faults and of those that have no thread left to hear them.
class IndexFaults {
 public:
  explicit IndexFaults(Device& device) : device_(device) {}

  cl_mem record();
  // After a kernel with that record is queued.
  void expect();
  // Queues the reading of what may hold a fault, so that the caller's own wait covers it.
  void start_reading(Queue& queue);
  // Waits for the queue if there may be a fault that has not been read.
  void raise(Queue& queue);

 private:
  struct Record {
    std::weak_ptr<void> thread;
    cl::Buffer buffer;
    bool expected = false;
    cl::Event reading;
    IndexFault found{};

    bool is_pending() const { return expected || reading() != nullptr; }
  };

  Record& own();
  std::vector<Record*> audible();
  static void start_reading(Queue& queue, Record& record);
  void raise(Queue& queue, Record& record);

  Device& device_;
  std::mutex mutex_;
  Record for_anyone_;
  std::list<Record> by_thread_;
};

// For a thread that works for others: whoever waits next hears of its faults.
void pass_on_faults_of_this_thread();

}  // namespace paddle_opencl
