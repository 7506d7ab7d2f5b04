#include "plugin/core/scalars.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"

namespace paddle_opencl::plugin {
namespace {

using Bytes = std::vector<std::byte>;

template <class Element>
void append_as(const Scalar& value, Bytes& bytes) {
  const auto element = value.to<Element>();
  const auto raw = std::as_bytes(std::span(&element, 1));
  bytes.insert(bytes.end(), raw.begin(), raw.end());
}

// Floats narrower than float32 are left to the device, whose rounding is right where Paddle's host types' is not.
DataType host_type(DataType dtype) {
  return is_float(dtype_of(dtype)) && phi::SizeOf(dtype) < sizeof(float) ? DataType::FLOAT64 : dtype;
}

void append(const Scalar& value, DataType dtype, Bytes& bytes) {
  switch (dtype) {
    case DataType::BOOL:
      return append_as<bool>(value, bytes);
    case DataType::FLOAT32:
      return append_as<float>(value, bytes);
    case DataType::FLOAT64:
      return append_as<double>(value, bytes);
    case DataType::COMPLEX64:
      return append_as<phi::dtype::complex<float>>(value, bytes);
    case DataType::COMPLEX128:
      return append_as<phi::dtype::complex<double>>(value, bytes);
    default:
      break;
  }
  // Python hands the largest integers over as doubles, which round up past the range.
  const double real = value.to<double>();
  const bool inexact = is_float(dtype_of(value.dtype()));
  if (inexact && real >= 0x1p63) {
    const bool is_unsigned = dtype == DataType::UINT64;
    const uint64_t largest = is_unsigned ? UINT64_MAX : INT64_MAX;
    append_as<uint64_t>(is_unsigned && real < 0x1p64 ? value : Scalar(largest), bytes);
  } else {
    append_as<int64_t>(value, bytes);
  }
  bytes.resize(bytes.size() - sizeof(int64_t) + phi::SizeOf(dtype));  // keeps the low bytes
}

}  // namespace

void fill_with(const Context& ctx, const View& out, const Scalar& value) {
  const DataType dtype = paddle_type(out.dtype);
  if (host_type(dtype) != dtype) {
    compute::fill_rounded(ctx, out, value.to<double>());
    return;
  }
  Bytes element;
  append(value, dtype, element);
  compute::fill(ctx, out, element);
}

Temporary constant(const Context& ctx, const Scalar& value, DataType dtype) {
  Temporary result = ctx.temporary(dtype_of(dtype), {});
  fill_with(ctx, result, value);
  return result;
}

void fill_with(const Context& ctx, const View& out, const std::vector<Scalar>& values) {
  require(out.size() == std::ssize(values), "{} values do not fill shape {}", values.size(), out.shape);
  if (out.empty()) return;
  const DataType staged_type = host_type(paddle_type(out.dtype));
  Bytes bytes;
  for (const Scalar& value : values) append(value, staged_type, bytes);
  compute::cast(ctx, ctx.upload(dtype_of(staged_type), out.shape, bytes), out);
}

std::vector<Scalar> read_scalars(const Context& ctx, In tensor) {
  const size_t size = phi::SizeOf(tensor.dtype());
  Bytes bytes(tensor.numel() * size);
  if (bytes.empty()) return {};
  if (on_device(tensor)) {
    ctx.stream().download(bytes.data(), locate(tensor.data(), std::ssize(bytes)), std::ssize(bytes));
  } else {
    std::memcpy(bytes.data(), tensor.data(), bytes.size());
  }
  std::vector<Scalar> values;
  for (size_t at = 0; at < bytes.size(); at += size) {
    const auto element = std::make_shared<phi::Allocation>(&bytes[at], size, phi::CPUPlace());
    values.emplace_back(DenseTensor(element, {tensor.dtype(), {1}}));
  }
  return values;
}

std::vector<double> read_doubles(const Context& ctx, In tensor) {
  std::vector<double> values;
  for (const Scalar& value : read_scalars(ctx, tensor)) values.push_back(value.to<double>());
  return values;
}

}  // namespace paddle_opencl::plugin
