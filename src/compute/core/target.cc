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

int64_t Target::read(const View& integer) const {
  int64_t value = 0;
  stream_.download(&value, {.buffer = integer.buffer, .offset = integer.offset}, sizeof(value));
  return value;
}

Temporary Target::temporary_like(const View& model, DType dtype, const Dims& shape) const {
  Temporary result = temporary(dtype, shape);
  result.strides = dense_strides_like(model, shape);
  return result;
}

}  // namespace paddle_opencl::compute
