#pragma once

namespace paddle_opencl::plugin {

// A static graph runs a collective in its group's own device context. Paddle makes none for a custom device, and then
// crashes; so this gives each connected group one, on the default stream.
void complete_graph_contexts();

}  // namespace paddle_opencl::plugin
