#include "plugin/fallback/host_copies.h"

#include "paddle/phi/common/memory_utils.h"
#include "paddle/phi/core/selected_rows.h"
#include "paddle/phi/core/sparse_coo_tensor.h"
#include "paddle/phi/core/sparse_csr_tensor.h"
#include "paddle/phi/core/tensor_array.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {
namespace {

using phi::SelectedRows;
using phi::SparseCooTensor;
using phi::SparseCsrTensor;
using phi::TensorArray;

// Calls `visit` with the tensor as what it is.
template <class... Kinds>
void visit_as(const phi::TensorBase& tensor, const auto& visit) {
  const bool known = ((Kinds::classof(&tensor) && (visit(static_cast<const Kinds&>(tensor)), true)) || ...);
  if (!known) fail(ErrorKind::kUnsupported, "a {} cannot be copied to the host", tensor.type_info().name());
}
void visit_kind(const phi::TensorBase& tensor, const auto& visit) {
  visit_as<DenseTensor, SelectedRows, SparseCooTensor, SparseCsrTensor, TensorArray>(tensor, visit);
}

// `to` shares the storage of `from`, and nothing else.
template <class Tensor>
void share(const Tensor& from, Tensor& to) {
  to = from;
}
void share(const SelectedRows& from, SelectedRows& to) {
  to.set_rows(from.rows());
  to.set_height(from.height());
  *to.mutable_value() = from.value();
}
void share(const SparseCooTensor& from, SparseCooTensor& to) {
  to = from;
  to.SetIndicesDict(from.GetIndicesDict());
}

Outs parts_of(DenseTensor& tensor) { return {&tensor}; }
Outs parts_of(SelectedRows& tensor) { return {tensor.mutable_value()}; }
Outs parts_of(SparseCooTensor& tensor) { return {tensor.mutable_indices(), tensor.mutable_values()}; }
Outs parts_of(SparseCsrTensor& tensor) {
  return {tensor.mutable_crows(), tensor.mutable_cols(), tensor.mutable_values()};
}
Outs parts_of(TensorArray& tensors) {
  Outs parts;
  for (DenseTensor& each : tensors) parts.push_back(&each);
  return parts;
}

// The bytes of its storage from a tensor's lowest element to its highest. There are none if its data was freed, or if
// it is an output that has outgrown its storage.
struct Extent {
  size_t offset = 0;
  size_t bytes = 0;
};
Extent extent_of(In tensor) {
  View view{.shape = shape_of(tensor)};
  if (!tensor.initialized() || std::ranges::any_of(view.shape, [](int64_t size) { return size <= 0; })) return {};
  const phi::DDim& strides = tensor.strides();
  view.strides = strides.size() == view.rank() ? Dims(strides.Get(), strides.Get() + view.rank())
                                               : compute::dense_strides(view.shape);
  const size_t element = phi::SizeOf(tensor.dtype());
  const Extent extent{.offset = tensor.offset() + view.lowest() * element,
                      .bytes = (view.highest() - view.lowest() + 1) * element};
  return extent.offset + extent.bytes <= tensor.Holder()->size() ? extent : Extent{};
}

void set_storage(DenseTensor& tensor, const std::shared_ptr<phi::Allocation>& storage, size_t offset) {
  tensor.clear();
  tensor.ResetHolder(storage);
  tensor.set_offset(offset);
}

std::shared_ptr<phi::Allocation> allocate(const phi::CustomContext& context, size_t bytes, bool on_host) {
  DenseTensor block;
  block.Resize({static_cast<int64_t>(bytes)});
  if (on_host) {
    context.HostAlloc(&block, DataType::UINT8);
  } else {
    context.Alloc(&block, DataType::UINT8);
  }
  return block.Holder();
}

}  // namespace

// Copies go through Paddle, since other plugins' devices fall back by these kernels too.
void HostCopies::move_to_host(DenseTensor& tensor) {
  if (!tensor.has_allocation() || !on_device(tensor)) return;
  const Extent extent = extent_of(tensor);
  auto mirror = std::ranges::find_if(mirrors_, [&](const Mirror& each) {
    return each.device == tensor.Holder() && each.offset == extent.offset && each.bytes == extent.bytes;
  });
  if (mirror == mirrors_.end()) {
    mirror = mirrors_.insert(mirror, {.device = tensor.Holder(),
                                      .offset = extent.offset,
                                      .bytes = extent.bytes,
                                      .host = allocate(device_, extent.bytes, true)});
    if (extent.bytes > 0) {
      phi::memory_utils::Copy(phi::CPUPlace(), mirror->host->ptr(), tensor.place(),
                              static_cast<const char*>(tensor.Holder()->ptr()) + extent.offset, extent.bytes,
                              device_.stream());
    }
  }
  set_storage(tensor, mirror->host, extent.bytes > 0 ? tensor.offset() - extent.offset : 0);
}

void HostCopies::upload(const phi::Allocation& to, size_t offset, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  phi::memory_utils::Copy(to.place(), static_cast<char*>(to.ptr()) + offset, phi::CPUPlace(), from, bytes,
                          device_.stream());
}

void HostCopies::move_to_device(DenseTensor& tensor) {
  if (!tensor.has_allocation() || on_device(tensor)) return;
  if (const auto mirror = std::ranges::find(mirrors_, tensor.Holder(), &Mirror::host); mirror != mirrors_.end()) {
    if (!std::exchange(mirror->written_back, true))
      upload(*mirror->device, mirror->offset, mirror->host->ptr(), mirror->bytes);
    set_storage(tensor, mirror->device, mirror->offset + tensor.offset());
    return;
  }
  const Extent extent = extent_of(tensor);
  const Storage storage = allocate(device_, extent.bytes, false);
  upload(*storage, 0, static_cast<const char*>(tensor.Holder()->ptr()) + extent.offset, extent.bytes);
  set_storage(tensor, storage, extent.bytes > 0 ? tensor.offset() - extent.offset : 0);
}

phi::TensorBase* HostCopies::of(const phi::TensorBase* tensor) {
  if (tensor == nullptr) return nullptr;
  std::unique_ptr<phi::TensorBase>& copy = copies_[tensor];
  if (copy) return copy.get();
  visit_kind(*tensor, [&]<class Tensor>(const Tensor& original) {
    auto made = std::make_unique<Tensor>();
    share(original, *made);
    for (Out part : parts_of(*made)) move_to_host(*part);
    copy = std::move(made);
  });
  return copy.get();
}

void HostCopies::write_back(phi::TensorBase* output, bool may_stay) {
  if (output == nullptr) return;
  const bool stays = may_stay && output->has_allocation() && output->place().GetType() == phi::AllocationType::CPU;
  visit_kind(*output, [&]<class Tensor>(const Tensor& /*kind*/) {
    auto& original = static_cast<Tensor&>(*output);
    share(static_cast<const Tensor&>(*copies_.at(output)), original);
    if (stays) return;
    for (Out part : parts_of(original)) move_to_device(*part);
  });
}

}  // namespace paddle_opencl::plugin
