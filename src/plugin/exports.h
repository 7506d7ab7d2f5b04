#pragma once

#include <exception>
#include <string>

#define PADDLE_OPENCL_EXPORT extern "C" __attribute__((visibility("default")))

namespace paddle_opencl::plugin {

// An exception's message, which ends no line, takes the place of the text.
template <class Body>
const char* as_text(Body body) {
  thread_local std::string text;
  try {
    text = body();
  } catch (const std::exception& error) {
    text = error.what();
  }
  return text.c_str();
}

}  // namespace paddle_opencl::plugin
