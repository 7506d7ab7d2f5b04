// A cast from float32 to float16 in SYCL, on the plugin's own queue and buffers. Nothing is copied.

#include <paddle_opencl.h>

#include <stdexcept>
#include <string>
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

namespace {

constexpr auto kOpenCl = sycl::backend::opencl;

void check(const char* message) {
  if (message != nullptr) throw std::runtime_error(message);
}

// The buffer that holds a tensor, and its first element there.
template <class Element>
std::pair<sycl::buffer<Element>, size_t> borrow(const void* data, const sycl::context& context) {
  cl_mem buffer = nullptr;
  size_t offset = 0;
  check(paddle_opencl_memory(data, &buffer, &offset));
  return {sycl::make_buffer<kOpenCl, Element>(buffer, context), offset / sizeof(Element)};
}

}  // namespace

// Returns null, or a message.
extern "C" const char* cast_to_half(int device, const void* from, void* to, size_t count) try {
  cl_context native_context = nullptr;
  cl_command_queue native_queue = nullptr;
  check(paddle_opencl_stream(device, &native_context, nullptr, &native_queue));
  const sycl::context context = sycl::make_context<kOpenCl>(native_context);
  sycl::queue queue = sycl::make_queue<kOpenCl>(native_queue, context);
  auto source = borrow<float>(from, context);
  auto target = borrow<sycl::half>(to, context);
  queue.submit([&](sycl::handler& handler) {
    const sycl::accessor x(source.first, handler, sycl::range(count), sycl::id(source.second), sycl::read_only);
    const sycl::accessor y(target.first, handler, sycl::range(count), sycl::id(target.second), sycl::read_write);
    handler.parallel_for(count, [=](sycl::id<1> i) { y[i] = sycl::half(x[i]); });
  });
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::string message;
  message = error.what();
  return message.c_str();
}
