#include "compute/core/target.h"

namespace paddle_opencl::compute {

Temporary Target::temporary(DType dtype, const Dims& shape) const {
  Temporary result{{.dtype = dtype, .shape = shape, .strides = dense_strides(shape)}, nullptr};
  if (result.empty()) return result;
  result.owner = allocate(result.size() * size_of(dtype));
  const Location location = locate(result.owner.get());
  result.buffer = location.buffer;
  result.offset = location.offset;
  return result;
}

Temporary Target::upload_bytes(DType dtype, const Dims& shape, std::span<const std::byte> bytes) const {
  Temporary result = temporary(dtype, shape);
  require(result.size() * size_of(dtype) == std::ssize(bytes), "{} bytes do not fill shape {}", bytes.size(), shape);
  if (!result.empty())
    stream_.upload({.buffer = result.buffer, .offset = result.offset}, bytes.data(), std::ssize(bytes));
  return result;
}

void Target::download_bytes(const View& view, void* to) const {
  if (!view.empty())
    stream_.download(to, {.buffer = view.buffer, .offset = view.offset}, view.size() * size_of(view.dtype));
}

Temporary Target::temporary_like(const View& model, DType dtype, const Dims& shape) const {
  Temporary result = temporary(dtype, shape);
  result.strides = dense_strides_like(model, shape);
  return result;
}

}  // namespace paddle_opencl::compute
