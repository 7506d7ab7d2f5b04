// The lists of tensors that loops in static graphs keep.

#include "paddle/phi/core/tensor_array.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/manipulation/concat.h"

namespace paddle_opencl::plugin {
namespace {

using phi::TensorArray;

size_t position_in(const TensorArray& array, int64_t index) {
  const auto size = static_cast<int64_t>(array.size());
  if (index < -size || index >= size)
    fail(ErrorKind::kOutOfRange, "index {} is outside a list of {} tensors", index, size);
  return index < 0 ? index + size : index;
}

// Elements that were never written stay so.
void copy_element(const Context& ctx, In from, Out to) {
  if (!from.has_allocation()) return;
  ctx.assign(to, from);
  to->set_lod(from.lod());
}

void copy_range(const Context& ctx, const TensorArray& array, int64_t begin, int64_t end, TensorArray* out) {
  TensorArray copies(std::max<int64_t>(end - begin, 0));
  for (int64_t i = begin; i < end; ++i) copy_element(ctx, array.at(i), &copies.at(i - begin));
  out->clear();
  for (In tensor : copies) out->push_back(tensor);
}

void create_array(const Context& /*ctx*/, DataType dtype, TensorArray* out) {
  out->clear();
  out->set_type(dtype);
}

void create_array_like(const Context& ctx, const TensorArray& array, float value, TensorArray* out) {
  out->resize(array.size());
  for (size_t i = 0; i < array.size(); ++i) {
    if (array.at(i).has_allocation()) fill_with(ctx, *ctx.output_like(&out->at(i), array.at(i)), value);
  }
}

void array_read(const Context& ctx, const TensorArray& array, const Scalar& index, Out out) {
  copy_element(ctx, array.at(position_in(array, index.to<int64_t>())), out);
}

// These two always run in place.
void array_write(const Context& ctx, const TensorArray& /*array*/, In x, const Scalar& index, TensorArray* out) {
  if (std::cmp_greater_equal(index.to<int64_t>(), out->size())) out->resize(index.to<int64_t>() + 1);
  DenseTensor copy;
  copy_element(ctx, x, &copy);
  out->at(position_in(*out, index.to<int64_t>())) = std::move(copy);
}

void array_pop(const Context& /*ctx*/, const TensorArray& array, int index, TensorArray* rest, Out out) {
  const size_t position = position_in(array, index);
  *out = array.at(position);
  rest->pop(position);
}

void assign_array(const Context& ctx, const TensorArray& array, TensorArray* out) {
  copy_range(ctx, array, 0, static_cast<int64_t>(array.size()), out);
}

void slice_array(const Context& ctx, const TensorArray& array, const IntArray& starts, const IntArray& ends,
                 TensorArray* out) {
  const auto size = static_cast<int64_t>(array.size());
  const auto within = [&](int64_t bound) { return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size); };
  const bool last = starts[0] == -1 && ends[0] == 0;
  copy_range(ctx, array, within(starts[0]), last ? size : within(ends[0]), out);
}

void slice_array_dense(const Context& ctx, const TensorArray& array, const IntArray& starts, Out out) {
  array_read(ctx, array, starts[0], out);
}

void array_to_tensor(const Context& ctx, const TensorArray& array, int axis, bool use_stack, Out out, Out sizes) {
  require(!array.empty(), "the list is empty");
  std::vector<const DenseTensor*> tensors;
  std::vector<Scalar> lengths;
  for (In tensor : array) {
    tensors.push_back(&tensor);
    const int rank = tensor.dims().size();
    lengths.emplace_back(axis < rank && rank > 0 ? tensor.dims()[normalize_axis(axis, rank)] : 1);
  }
  if (use_stack) {
    stack(ctx, tensors, axis, out);
  } else {
    concat(ctx, tensors, axis, out);
  }
  fill_with(ctx, ctx.output(sizes, DataType::INT32, {std::ssize(lengths)}), lengths);
}

// Paddle's loops read it on the host.
void array_length(const Context& ctx, const TensorArray& array, Out out) {
  out->Resize({1});
  *ctx.paddle().HostAlloc<int64_t>(out) = static_cast<int64_t>(array.size());
}

void add_n_array(const Context& ctx, const std::vector<const TensorArray*>& arrays, TensorArray* out) {
  TensorArray sums;
  for (const TensorArray* array : arrays) {
    sums.resize(std::max(sums.size(), array->size()));
    for (size_t i = 0; i < array->size(); ++i) {
      if (!sums.at(i).has_allocation()) {
        copy_element(ctx, array->at(i), &sums.at(i));
      } else if (array->at(i).has_allocation()) {
        compute::add(ctx, ctx.view(sums.at(i)), ctx.view(array->at(i)), ctx.view(sums.at(i)));
      }
    }
  }
  out->clear();
  for (In tensor : sums) out->push_back(tensor);
}

// The gradient of array_to_tensor.
void tensor_to_array(const Context& ctx, const TensorArray& array, In dout, int axis, bool use_stack,
                     TensorArray* out) {
  const View whole = ctx.view(dout);
  axis = normalize_axis(axis, whole.rank());
  out->resize(array.size());
  int64_t start = 0;
  for (size_t i = 0; i < array.size(); ++i) {
    const View to = ctx.output(&out->at(i), dout.dtype(), shape_of(array.at(i)));
    compute::copy(ctx, use_stack ? whole.at(axis, start) : whole.sliced(axis, start, to.shape[axis]), to);
    start += use_stack ? 1 : to.shape[axis];
  }
}

const KernelGroup kTensorArrayKernels([](Registry& registry) {
  registry.add<"create_array", create_array>(kAllTypes);
  registry.add<"create_array_like", create_array_like>(kAllTypes);
  registry.add<"array_read", array_read>(kAllTypes);
  registry.add<"array_write", array_write>(kAllTypes);
  registry.add<"array_pop", array_pop>(kAllTypes);
  registry.add<"assign_array", assign_array>(kAllTypes);
  registry.add<"slice_array", slice_array>(kAllTypes);
  registry.add<"slice_array_dense", slice_array_dense>(kAllTypes);
  registry.add<"array_to_tensor", array_to_tensor>(kAllTypes);
  registry.add<"tensor_to_array", tensor_to_array>(kAllTypes);
  registry.add<"add_n_array", add_n_array>(kNumbers | kComplex);
  registry.add<"array_length", array_length>(kAllTypes, {.host_outputs = {0}});
});

}  // namespace
}  // namespace paddle_opencl::plugin
