// Copying and converting tensors. Paddle calls several of these directly, with no fallback.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "plugin/core/kernel_group.h"
#include "plugin/runtime/callbacks.h"

namespace paddle_opencl::plugin {
namespace {

void assign(const Context& ctx, In x, Out out) {
  if (x.has_allocation() || x.numel() == 0) ctx.assign(out, x);  // static graphs pass placeholders around
}

void assign_raw(const Context& ctx, Maybe x, Out out) {
  if (x) assign(ctx, *x, out);
}

// Paddle calls this on every custom device when it loads an old model, and our passes copy outputs by it.
void npu_identity(const Context& ctx, In x, int /*format*/, Out out) { assign(ctx, x, out); }

void cast(const Context& ctx, In x, DataType dtype, Out out) {
  const View from = ctx.view(x);
  // In place, a result of another type would overwrite whatever else shares the storage.
  if (from.dtype != dtype_of(dtype)) ctx.separate(out, x);
  compute::cast(ctx, from, ctx.output(out, dtype, from.shape));
}

void contiguous(const Context& ctx, In x, Out out) {
  const View from = ctx.strided(x);
  ctx.separate(out, x);
  phi::DenseTensorMeta meta = x.meta();
  meta.strides = phi::DenseTensorMeta::calc_strides(meta.dims);
  meta.offset = 0;
  out->set_meta(meta);
  compute::copy(ctx, from, ctx.output(out, meta.dtype));
}

void strided_copy(const Context& ctx, In x, Longs dims, Longs strides, int64_t offset, Out out) {
  // An op in place has changed a view's dtype, so the result no longer fits into the view's parent.
  if (out->has_allocation() && out->dtype() != x.dtype()) {
    out->clear();
    contiguous(ctx, x, out);
    return;
  }
  const View from = ctx.strided(x);
  phi::DenseTensorMeta meta = x.meta();
  meta.dims = common::make_ddim(dims);
  meta.strides = common::make_ddim(strides);
  meta.offset = offset;
  out->set_meta(meta);
  const View to = ctx.strided(*out);
  if (!to.empty()) compute::copy(ctx, from.size() == to.size() && from.dense() ? from.reshaped(to.shape) : from, to);
}

// A predictor's written inputs come through this as the caller has them, which may be on the host or with strides.
void share_data(const Context& ctx, In x, Out out) {
  if (!x.has_allocation() || (on_device(x) && x.meta().is_contiguous())) {
    out->ShareDataWith(x);
    return;
  }
  DenseTensor placed;
  ctx.assign(&placed, x);
  out->ShareDataWith(placed);
}

// Lays tensors end to end in one, of which the outputs become parts.
void coalesce_tensor(const Context& ctx, Ins inputs, DataType dtype, bool copy_data, bool set_constant,
                     bool persist_output, float constant, bool use_align, int align_size, int size_of_dtype,
                     Longs shapes, Longs ranks, Outs outputs, Out fused) {
  require(inputs.size() == outputs.size(), "{} inputs have {} outputs", inputs.size(), outputs.size());
  const int64_t element = size_of_dtype > 0 ? size_of_dtype : size_of(dtype_of(dtype));
  const int64_t alignment = use_align ? (align_size > 0 ? align_size : kPoolAlignment) : element;
  std::vector<Dims> parts;
  std::vector<int64_t> starts{0};
  for (size_t i = 0, used = 0; i < inputs.size(); ++i) {
    parts.push_back(shape_of(*inputs[i]));
    if (i < ranks.size()) {
      if (!inputs[i]->has_allocation()) parts[i] = to_dims(std::span(shapes).subspan(used, ranks[i]));
      used += ranks[i];
    }
    starts.push_back(starts[i] + compute::round_up(compute::product(parts[i]) * element, alignment) / element);
  }
  const View whole = ctx.output(fused, dtype, {starts.back()});
  fill_with(ctx, whole, set_constant && !copy_data ? constant : 0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t size = compute::product(parts[i]);
    In source = copy_data ? *inputs[i] : *outputs[i];
    if (copy_data || (persist_output && !set_constant && source.has_allocation())) {
      DenseTensor part = fused->Slice(starts[i], starts[i] + size);
      ctx.assign(&part, source);
    }
    outputs[i]->ShareDataWith(fused->Slice(starts[i], starts[i] + size)).Resize({parts[i].begin(), parts[i].size()});
  }
}

// In place, x becomes a view of the source's storage. From an empty source x keeps its own, if it has any.
void set(const Context& ctx, In x, In source, Longs shape, Longs strides, int64_t offset, Out out) {
  const View layout{.shape = to_dims(shape), .strides = to_dims(strides)};
  require(layout.shape.size() == layout.strides.size(), "shape {} and stride {} differ in length", shape, strides);
  DenseTensor storage = source.numel() > 0 || !x.has_allocation() ? source : x;
  const auto element = static_cast<int64_t>(phi::SizeOf(x.dtype()));
  const int64_t needed = layout.empty() ? 0 : offset + (layout.highest() + 1) * element;
  const auto room = static_cast<int64_t>(storage.has_allocation() ? storage.Holder()->size() : 0);
  if (source.numel() == 0 && (needed > room || !storage.has_allocation())) {
    storage = DenseTensor();
    compute::zero(ctx, ctx.output(&storage, x.dtype(), {needed / element}));
  } else {
    require(layout.empty() || (offset + layout.lowest() * element >= 0 && needed <= room),
            "shape {} with stride {} and offset {} leaves the source's {} bytes", shape, strides, offset, room);
  }
  phi::DenseTensorMeta meta(x.dtype(), common::make_ddim(shape), common::make_ddim(strides));
  meta.offset = offset;
  DenseTensor result(storage.Holder(), meta);
  *out = result.ShareInplaceVersionCounterWith(x);
}

const KernelGroup kAssignKernels([](Registry& registry) {
  registry.add<"assign", assign>(kAllTypes);
  registry.add<"assign_raw", assign_raw>(kAllTypes);
  registry.add<"npu_identity", npu_identity>(kAllTypes);
  registry.add_for_direct_calls<"cast", cast>(kAllTypes);
  registry.add<"contiguous", contiguous>(kAllTypes);
  registry.add<"strided_copy", strided_copy>(kAllTypes);
  registry.add<"share_data", share_data>(kAllTypes);
  registry.add<"coalesce_tensor", coalesce_tensor>(kReals);
  registry.add<"set", set>(kAllTypes);
});

}  // namespace
}  // namespace paddle_opencl::plugin
