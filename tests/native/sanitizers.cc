// What the sanitizers leave alone: drivers and their compilers keep memory until exit, and have locks of their own.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) const char* __lsan_default_suppressions() {
  return "leak:libpocl\nleak:libLLVM\nleak:libclang\n";
}

// The leak check can crash on its own record of the thread-local blocks of libraries that were opened later.
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "intercept_tls_get_addr=0";
}

extern "C" __attribute__((visibility("default"))) const char* __tsan_default_suppressions() {
  // The last is for callbacks, which those locks put in order.
  return "called_from_lib:libpocl.so\ncalled_from_lib:libpocl-devices-pthread.so\nrace:libpocl.so\n";
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

#include "device/device.h"

// Any installed driver may leak as it starts, even one that is not used.
[[maybe_unused]] const size_t kDevices = [] {
  const __lsan::ScopedDisabler unwatched;
  return paddle_opencl::visible_devices().size();
}();
#endif
