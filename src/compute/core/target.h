#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/core/view.h"
#include "device/stream/stream.h"

namespace paddle_opencl::compute {

// A view that may own its memory. It can be dropped while work on it is still queued, because the memory is
// reused only by later work on the same stream.
struct Temporary : View {
  std::shared_ptr<void> owner;
};

// Where an engine runs, and where its scratch memory comes from.
class Target {
 public:
  explicit Target(Stream& stream) : Target(stream, stream.capabilities()) {}
  // With less than the device has.
  Target(Stream& stream, const Capabilities& capabilities, int64_t scope = 0)
      : stream_(stream), capabilities_(capabilities), scope_(scope) {}
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  Stream& stream() const { return stream_; }
  const Capabilities& capabilities() const { return capabilities_; }
  // Whether it is a Batching.
  bool batches() const { return scope_ != 0; }

  // Dense and uninitialised.
  Temporary temporary(DType dtype, const Dims& shape) const;
  // The same, with its axes in memory in the order of `model`'s.
  Temporary temporary_like(const View& model, DType dtype, const Dims& shape) const;

  // A dense tensor of these numbers, which have the size and layout of `dtype`.
  template <class Number>
  Temporary upload(DType dtype, const Dims& shape, const std::vector<Number>& numbers) const {
    return upload_bytes(dtype, shape, std::as_bytes(std::span(numbers)));
  }

  // These two wait. The view is dense, and its bytes are those of the numbers.
  template <class Number>
  std::vector<Number> download(const View& view) const {
    std::vector<Number> numbers(view.size() * size_of(view.dtype) / sizeof(Number));
    download_bytes(view, numbers.data());
    return numbers;
  }
  int64_t read(const View& one_int64) const { return download<int64_t>(one_int64).at(0); }

  template <class Variant>
  Kernel& kernel(const Variant& variant) const {
    return kernel_for(stream_.device(), variant);
  }

  template <class Variant>
  void launch(const Variant& variant, Grid grid, const Arguments& arguments) const {
    submit({.kernel = &kernel(variant), .grid = grid, .arguments = arguments});
  }

  // For a variant that has a `batched` form. In a Batching it joins a batch if it `is_small`, and else may overtake
  // one.
  template <class Variant>
  void launch_job(Variant variant, Grid grid, const Arguments& arguments, bool is_small) const {
    Launch job{.kernel = &kernel(variant), .grid = grid, .arguments = arguments, .scope = scope_};
    variant.batched = true;
    if (batches() && is_small && !capabilities_.most_buffers) job.joined = &kernel(variant);
    submit(job);
  }

  // Every launch of every engine comes here. Tests override it, to hold a launch to the ranges that it declares.
  virtual void submit(const Launch& launch) const { stream_.issue(launch); }

 private:
  Temporary upload_bytes(DType dtype, const Dims& shape, std::span<const std::byte> bytes) const;
  void download_bytes(const View& view, void* to) const;

  // The pointer is a device address, and frees the memory when it goes.
  virtual std::shared_ptr<void> allocate(int64_t bytes) const = 0;

  Stream& stream_;
  const Capabilities& capabilities_;
  int64_t scope_;
};

}  // namespace paddle_opencl::compute
