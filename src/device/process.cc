#include "device/process.h"

#include <pthread.h>

#include "device/error.h"

namespace paddle_opencl {
namespace {

bool forked = false;
[[maybe_unused]] const int kWatching = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

bool in_forked_child() { return forked; }

void require_original_process() {
  if (forked) {
    fail(ErrorKind::kUnavailable,
         "OpenCL cannot be used after a fork: start the process with multiprocessing's 'spawn' method, or call "
         "paddle.set_device('cpu') in it");
  }
}

}  // namespace paddle_opencl
