#pragma once

namespace paddle_opencl {

// Drivers keep threads and locks that do not survive fork(), so a child that calls one hangs.
bool in_forked_child();
void require_original_process();

}  // namespace paddle_opencl
