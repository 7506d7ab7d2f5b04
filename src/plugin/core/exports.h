#pragma once

#include <exception>
#include <string>

#define PADDLE_OPENCL_EXPORT extern "C" __attribute__((visibility("default")))

namespace paddle_opencl::plugin {

// What an internal function returns, as _native.py declares it. The text lasts until the thread's next call of it.
struct Reply {
  const char* text;
  bool failed;  // the text is then the error's message
};

template <class Body>
Reply reply(Body body) {
  thread_local std::string text;
  try {
    text = body();
    return {.text = text.c_str(), .failed = false};
  } catch (const std::exception& error) {
    text = error.what();
    return {.text = text.c_str(), .failed = true};
  }
}

// For callers in C: null, or the error's message.
template <class Body>
const char* error_of(Body body) {
  const Reply result = reply([&] {
    body();
    return "";
  });
  return result.failed ? result.text : nullptr;
}

}  // namespace paddle_opencl::plugin
