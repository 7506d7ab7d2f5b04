#pragma once

namespace paddle_opencl::plugin {

// For each copy and each event, Paddle wraps the stream in an object that starts a thread for callbacks and joins it,
// which takes longer than a small copy does. From now on, our streams share one such thread.
void share_callback_thread();

// Paddle waits for the stream before a read-back and after it. From now on, the copy itself is the only wait.
void read_back_in_one_wait();

}  // namespace paddle_opencl::plugin
