#pragma once

namespace paddle_opencl::plugin {

// Paddle's executor copies on streams of its own, and frees a block while another stream still reads it. Its threads
// also let ops on two aliases of a tensor overtake each other. From now on, a graph on one of our devices runs on one
// stream, and in the new IR in the order in which it is written.
void run_graphs_in_order();

// On a plugin's device, though not on CUDA, the executor ends each run with a wait for the stream. Under `to_static`
// that leaves the device idle after each pass, which costs MobileNetV3's step a seventh of its speed.
void drop_executor_waits();
// Whether the wait that this thread now asks for is one of those.
bool is_dropped_wait();

// While it lives, the next run of this thread ends with its wait.
class KeptWait {
 public:
  KeptWait();
  KeptWait(const KeptWait&) = delete;
  KeptWait& operator=(const KeptWait&) = delete;
  ~KeptWait();
};

// Whether the calling thread is one of an executor's own, which only its name tells.
bool is_executor_thread();

}  // namespace paddle_opencl::plugin
