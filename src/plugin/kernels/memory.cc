// Making, copying and converting tensors. Paddle calls several of these directly, with no fallback.

#include "compute/copy/copy.h"
#include "compute/map/cast.h"
#include "plugin/kernels/groups.h"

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

void fill_view(const Context& ctx, const View& out, DataType dtype, const Scalar& value) {
  if (host_type(dtype) != dtype) {
    compute::fill_rounded(ctx, out, value.to<double>());
    return;
  }
  Bytes element;
  append(value, dtype, element);
  compute::fill(ctx, out, element);
}

void full(const Context& ctx, const IntArray& shape, const Scalar& value, DataType dtype, DenseTensor* out) {
  fill_view(ctx, ctx.output(out, dtype, to_dims(shape.GetData())), dtype, value);
}

void full_like(const Context& ctx, const DenseTensor& x, const Scalar& value, DataType dtype, DenseTensor* out) {
  const DataType type = dtype == DataType::UNDEFINED ? x.dtype() : dtype;
  fill_view(ctx, ctx.output(out, type, shape_of(x)), type, value);
}

void fill(const Context& ctx, const DenseTensor& x, const Scalar& value, DenseTensor* out) {
  fill_view(ctx, out->IsSharedBufferWith(x) ? ctx.strided(*out) : ctx.output(out, x.dtype()), x.dtype(), value);
}

void fill_grad(const Context& ctx, const DenseTensor& dout, const Scalar& /*value*/, DenseTensor* dx) {
  if (const Output gradient = ctx.output_like(dx, dout)) compute::zero(ctx, *gradient);
}

void assign(const Context& ctx, const DenseTensor& x, DenseTensor* out) {
  if (!x.has_allocation() && x.numel() != 0) return;  // static graphs pass placeholders around
  const Dims shape = shape_of(x);
  if (x.numel() > 0 && x.place().GetType() != phi::AllocationType::CUSTOM) {
    const DenseTensor source = x;  // `out` may be x itself
    const View to = ctx.output(out, x.dtype(), shape);
    ctx.stream().upload(locate(out->data()), source.data(), to.size() * size_of(to.dtype));
    return;
  }
  const View from = ctx.strided(x);
  compute::copy(ctx, from, ctx.output(out, x.dtype(), shape));
}

void assign_raw(const Context& ctx, const OptionalTensor& x, DenseTensor* out) {
  if (x) assign(ctx, *x, out);
}

void assign_value(const Context& ctx, const std::vector<int>& shape, DataType dtype, const std::vector<Scalar>& values,
                  DenseTensor* out) {
  const View result = ctx.output(out, dtype, to_dims(shape));
  require(result.size() == std::ssize(values), "{} values do not fill shape {}", values.size(), shape);
  if (result.empty()) return;
  Bytes bytes;
  for (const Scalar& value : values) append(value, host_type(dtype), bytes);
  const compute::Temporary staged = ctx.temporary(dtype_of(host_type(dtype)), result.shape);
  ctx.stream().upload(locate(staged.owner.get()), bytes.data(), std::ssize(bytes));
  compute::cast(ctx, staged, result);
}

void cast(const Context& ctx, const DenseTensor& x, DataType dtype, DenseTensor* out) {
  const View from = ctx.view(x);
  // In place, a result of another type would overwrite whatever else shares the storage.
  if (from.dtype != dtype_of(dtype)) ctx.separate(out, x);
  compute::cast(ctx, from, ctx.output(out, dtype, from.shape));
}

void contiguous(const Context& ctx, const DenseTensor& x, DenseTensor* out) {
  const View from = ctx.strided(x);
  ctx.separate(out, x);
  phi::DenseTensorMeta meta = x.meta();
  meta.strides = phi::DenseTensorMeta::calc_strides(meta.dims);
  meta.offset = 0;
  out->set_meta(meta);
  compute::copy(ctx, from, ctx.output(out, meta.dtype));
}

void strided_copy(const Context& ctx, const DenseTensor& x, const std::vector<int64_t>& dims,
                  const std::vector<int64_t>& strides, int64_t offset, DenseTensor* out) {
  const View from = ctx.strided(x);
  phi::DenseTensorMeta meta = x.meta();
  meta.dims = common::make_ddim(dims);
  meta.strides = common::make_ddim(strides);
  meta.offset = offset;
  out->set_meta(meta);
  const View to = ctx.strided(*out);
  if (!to.empty()) compute::copy(ctx, from.size() == to.size() && from.dense() ? from.reshaped(to.shape) : from, to);
}

void share_data(const Context& /*ctx*/, const DenseTensor& x, DenseTensor* out) { out->ShareDataWith(x); }

}  // namespace

void add_memory_kernels(Registry& registry) {
  registry.add<"full", full>(kAllTypes);
  registry.add<"full_like", full_like>(kAllTypes);
  registry.add<"fill", fill>(kAllTypes);
  registry.add<"fill_grad", fill_grad>(kAllTypes);
  registry.add<"assign", assign>(kAllTypes);
  registry.add<"assign_raw", assign_raw>(kAllTypes);
  registry.add<"assign_value", assign_value>(kAllTypes);
  registry.add<"cast", cast>(kAllTypes);
  registry.add<"contiguous", contiguous>(kAllTypes);
  registry.add<"strided_copy", strided_copy>(kAllTypes);
  registry.add<"share_data", share_data>(kAllTypes);
}

}  // namespace paddle_opencl::plugin
