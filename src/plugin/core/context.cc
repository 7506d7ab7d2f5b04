#include "plugin/core/context.h"

#include "compute/copy/copy.h"
#include "compute/core/axes.h"
#include "device/device.h"
#include "device/process.h"
#include "device/stream/index_faults.h"
#include "plugin/capture/capture.h"
#include "plugin/core/side_streams.h"
#include "plugin/paddle_private/executor.h"

namespace paddle_opencl::plugin {
namespace {

// In the order of DType.
constexpr auto kPaddleTypes =
    std::to_array({DataType::BOOL, DataType::UINT8, DataType::INT8, DataType::UINT16, DataType::INT16, DataType::UINT32,
                   DataType::INT32, DataType::UINT64, DataType::INT64, DataType::FLOAT8_E4M3FN, DataType::FLOAT8_E5M2,
                   DataType::FLOAT16, DataType::BFLOAT16, DataType::FLOAT32, DataType::FLOAT64, DataType::COMPLEX64,
                   DataType::COMPLEX128});
static_assert(kPaddleTypes.size() == compute::kDTypes.size());

Dims from_paddle(const phi::DDim& dims) { return {dims.Get(), dims.Get() + std::max(dims.size(), 0)}; }

constexpr int kMostStridedAxes = 5;

// Whether its strides give each element a place of its own in its storage. Those of a tensor passed as `out=` may be
// left from another shape.
bool can_be_written(In tensor) {
  if (!tensor.has_allocation() || !on_device(tensor) || tensor.strides().size() != tensor.dims().size()) return false;
  const View view{.shape = from_paddle(tensor.dims()), .strides = from_paddle(tensor.strides())};
  compute::Axes axes;
  for (int axis = 0; axis < view.rank(); ++axis)
    axes.push_back({.size = view.shape[axis], .strides = {view.strides[axis]}});
  int64_t extent = 1;
  for (const compute::Axis& axis : compute::simplified(axes, 0)) {
    if (std::abs(axis.strides[0]) < extent) return false;
    extent += (axis.size - 1) * std::abs(axis.strides[0]);
  }
  return tensor.offset() + (view.highest() + 1) * phi::SizeOf(tensor.dtype()) <= tensor.Holder()->size();
}

}  // namespace

DType dtype_of(DataType dtype) {
  const auto* found = std::ranges::find(kPaddleTypes, dtype);
  if (found == kPaddleTypes.end()) fail(ErrorKind::kUnsupported, "{} is not supported", phi::DataTypeToString(dtype));
  return static_cast<DType>(found - kPaddleTypes.begin());
}

DataType paddle_type(DType dtype) { return kPaddleTypes.at(static_cast<size_t>(dtype)); }

DataType wide_type(DataType dtype) { return paddle_type(math_type(dtype_of(dtype))); }

Dims shape_of(In tensor) { return from_paddle(tensor.dims()); }

bool on_device(In tensor) { return tensor.place().GetType() == phi::AllocationType::CUSTOM; }

Operand number(const Scalar& value, DataType dtype) {
  return !is_integral(dtype_of(dtype)) ? Operand(value.to<double>()) : Operand(value.to<int64_t>());
}

Stream& stream_of(const phi::CustomContext& context) {
  require_original_process();

  thread_local bool met = false;
  if (!std::exchange(met, true) && is_executor_thread()) pass_on_faults_of_this_thread();
  auto* stream = static_cast<Stream*>(context.stream());
  return stream != nullptr ? *stream : device_at(context.GetPlace().GetDeviceId()).transfer_stream();
}

Context::Context(const phi::CustomContext& paddle, bool takes_views, const Capabilities* lowered)
    : Target(stream_of(paddle), lowered != nullptr ? *lowered : stream_of(paddle).capabilities()),
      paddle_(paddle),
      takes_views_(takes_views),
      capture_(Capture::active(stream().device())) {
  note_op_on(stream());
}

View Context::located(In tensor, const Dims& strides) const {
  View result{.dtype = dtype_of(tensor.dtype()), .shape = shape_of(tensor), .strides = strides};
  if (result.empty()) return result;
  require(tensor.has_allocation(), "a tensor of shape {} has no data", result.shape);
  if (capture_) capture_->note_use(tensor.Holder());
  note_use_on(stream(), tensor.Holder()->ptr());
  const char* first = static_cast<const char*>(tensor.Holder()->ptr()) + tensor.offset();
  const int64_t element = size_of(result.dtype);
  const Location location =
      locate(first + result.lowest() * element, (result.highest() - result.lowest() + 1) * element);
  require(location.device == stream().device().index(), "a tensor is on opencl:{}, but the op runs on opencl:{}",
          location.device, stream().device().index());
  result.buffer = location.buffer;
  result.offset = location.offset - result.lowest() * element;
  return result;
}

View Context::view(In tensor) const {
  if (!takes_views_) return located(tensor, compute::dense_strides(shape_of(tensor)));
  View result = strided(tensor);
  if (result.rank() <= kMostStridedAxes || result.dense()) return result;
  const Temporary compact = compute::cloned(*this, result);
  retained_.push_back(compact.owner);
  return static_cast<const View&>(compact);
}

View Context::strided(In tensor) const {
  return tensor.strides().size() == tensor.dims().size() ? located(tensor, from_paddle(tensor.strides()))
                                                         : located(tensor, compute::dense_strides(shape_of(tensor)));
}

Operand Context::view_or(Maybe tensor, const Dims& shape, double fallback) const {
  return tensor ? Operand(view(*tensor).reshaped(shape)) : Operand(fallback);
}

View Context::output(Out out, DataType dtype) const {
  const Dims shape = shape_of(*out);
  require(std::ranges::none_of(shape, [](int64_t size) { return size < 0; }), "the output would have shape {}", shape);
  compute::product(shape);  // before Paddle counts its bytes
  if (takes_views_) {
    if (out->dtype() == dtype && can_be_written(*out)) return strided(*out);
    if (out->has_allocation()) separate(out, *out);
    out->set_strides(phi::DenseTensorMeta::calc_strides(out->dims()));
  }
  allocate(out, dtype);
  return located(*out, compute::dense_strides(shape));
}

View Context::output(Out out, DataType dtype, const Dims& shape) const {
  if (!takes_views_ || shape != shape_of(*out)) {
    if (takes_views_) out->set_strides(phi::DenseTensorMeta::calc_strides(out->dims()));
    out->Resize(phi::DDim(shape.begin(), shape.size()));
  }
  return output(out, dtype);
}

Output Context::output_like(Out out, In model) const {
  return out != nullptr ? Output(output(out, model.dtype(), shape_of(model))) : std::nullopt;
}

View Context::output_from(Out out, In source) const {
  assign(out, source);
  return view(*out);
}

View Context::zeros(Out out, DataType dtype, In model) const {
  const View result = output(out, dtype, shape_of(model));
  compute::zero(*this, result);
  return result;
}

void Context::separate(Out out, In input) const {
  if (out == nullptr || !out->IsSharedBufferWith(input)) return;
  retained_.push_back(out->Holder());
  out->clear();
}

void Context::assign(Out out, In source) const {
  if (source.numel() == 0 || on_device(source)) {
    const View from = strided(source);
    compute::copy(*this, from, output(out, source.dtype(), from.shape));
    return;
  }
  if (capture_) capture_->note_upload();
  const DenseTensor held = source;  // NOLINT(performance-unnecessary-copy-initialization): `out` may be the source
  if (held.meta().is_contiguous()) {
    const View to = output(out, held.dtype(), shape_of(held));
    stream().upload(locate(out->data()), held.data(), to.size() * size_of(to.dtype));
    return;
  }
  // A view goes up with its gaps.
  View from{.dtype = dtype_of(held.dtype()), .shape = shape_of(held), .strides = from_paddle(held.strides())};
  const Temporary span = temporary(from.dtype, {from.highest() - from.lowest() + 1});
  const int64_t before = -from.lowest() * size_of(from.dtype);
  stream().upload({span.buffer, span.offset}, static_cast<const char*>(held.data()) - before,
                  span.size() * size_of(from.dtype));
  from.buffer = span.buffer;
  from.offset = span.offset + before;
  compute::copy(*this, from, output(out, held.dtype(), from.shape));
}

void* Context::allocate(Out out, DataType dtype) const {
  if (capture_ && !out->has_allocation() && out->numel() > 0)
    out->ResetHolder(capture_->allocate(out->numel() * static_cast<int64_t>(phi::SizeOf(dtype))));
  return paddle_.Alloc(out, dtype);
}

std::shared_ptr<void> Context::allocate(int64_t bytes) const {
  DenseTensor scratch;
  scratch.Resize({bytes});
  void* address = allocate(&scratch, DataType::UINT8);
  if (capture_) capture_->note_use(scratch.Holder());
  note_use_on(stream(), address);
  return {scratch.Holder(), address};
}

}  // namespace paddle_opencl::plugin
