#pragma once

namespace paddle_opencl::plugin {

// Paddle's executor copies on streams of its own, and frees a block while another stream still reads it. Its threads
// also let ops on two aliases of a tensor overtake each other. From now on, a graph on one of our devices runs on one
// stream, and in the new IR in the order in which it is written.
void run_graphs_in_order();

// Whether the calling thread is one of an executor's own, which only its name tells.
bool is_executor_thread();

}  // namespace paddle_opencl::plugin
