#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// A target for work on many tensors. Its maps and reductions wait in the stream until something depends on them, and
// those with one program then run as one launch, across ops too. No two of one such target write the same element.
class Batching final : public Target {
 public:
  explicit Batching(const Target& inner);

  void submit(const Launch& launch) const override { inner_.submit(launch); }

 private:
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    return inner_.temporary(DType::kUInt8, {bytes}).owner;
  }

  const Target& inner_;
};

// Beside larger tensors, a launch costs nothing.
inline int64_t largest_batched(const Capabilities& device) { return device.cpu_style() ? 1 << 20 : 1 << 22; }

}  // namespace paddle_opencl::compute
