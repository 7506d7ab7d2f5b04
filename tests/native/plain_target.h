#pragma once

#include <vector>

#include "compute/core/target.h"
#include "device/device.h"

namespace paddle_opencl {

// Runs engines on the first visible device without Paddle. Each temporary is a buffer of its own, so that Oclgrind
// sees any overrun, and starts as NaN, so that reading it too early shows.
class PlainTarget : public compute::Target {
 public:
  PlainTarget() : Target(device_at(0).transfer_stream()) {}

  // `values` are the elements as the dtype stores them.
  template <class Element>
  compute::Temporary upload(compute::DType dtype, const compute::Dims& shape,
                            const std::vector<Element>& values) const {
    compute::Temporary result = temporary(dtype, shape);
    if (!result.empty()) stream().upload(locate(result.owner.get()), values.data(), result.size() * size_of(dtype));
    return result;
  }

  // Of a dense view.
  template <class Element>
  std::vector<Element> download(const compute::View& view) const {
    const int64_t bytes = view.size() * size_of(view.dtype);
    std::vector<Element> values(bytes / sizeof(Element));
    if (bytes > 0) stream().download(values.data(), {.buffer = view.buffer, .offset = view.offset}, bytes);
    return values;
  }

 protected:
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    std::shared_ptr<void> block(paddle_opencl::allocate(stream().device(), bytes), deallocate);
    stream().fill(locate(block.get()), UINT8_MAX, bytes);
    return block;
  }
};

}  // namespace paddle_opencl
