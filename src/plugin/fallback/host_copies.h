#pragma once

#include <map>
#include <memory>
#include <vector>

#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/core/dense_tensor.h"

namespace paddle_opencl::plugin {

// The tensors of one call of a CPU kernel, on the host. What is one tensor or shares storage on the device does so
// there too, and outputs bring their data along, so the kernel sees just what it would on the CPU.
class HostCopies {
 public:
  explicit HostCopies(const phi::CustomContext& device) : device_(device) {}

  // Dense, row-sparse, COO and CSR tensors, and arrays of tensors. Null stays null.
  phi::TensorBase* of(const phi::TensorBase* tensor);
  // After the kernel. With `may_stay`, a tensor that was on the host is left there.
  void write_back(phi::TensorBase* output, bool may_stay);

 private:
  using Storage = std::shared_ptr<phi::Allocation>;

  // A stretch of device memory, and its copy.
  struct Mirror {
    Storage device;
    size_t offset;
    size_t bytes;
    Storage host;
    bool written_back = false;
  };

  void move_to_host(phi::DenseTensor& tensor);
  void move_to_device(phi::DenseTensor& tensor);
  void upload(const phi::Allocation& to, size_t offset, const void* from, size_t bytes) const;

  const phi::CustomContext& device_;
  std::map<const phi::TensorBase*, std::unique_ptr<phi::TensorBase>> copies_;
  std::vector<Mirror> mirrors_;
};

}  // namespace paddle_opencl::plugin
