#pragma once

#include "device/program/kernel.h"

// Threads that build programs side by side. They keep no errors: whoever needs a kernel that failed builds it again.

namespace paddle_opencl {

void start_building(Kernel& kernel);
// Helps with the programs that have been started, until all are done.
void finish_building();

// While this lives, the thread's launches only start their programs building. A Recorder must take its other commands.
class Rehearsing {
 public:
  Rehearsing();
  Rehearsing(const Rehearsing&) = delete;
  Rehearsing& operator=(const Rehearsing&) = delete;
  ~Rehearsing();

  static bool now();
};

}  // namespace paddle_opencl
