// The kernels that only Paddle's old IR asks for. Each is a newer kernel with its arguments in an older form.
// It never asks a device for unique_raw or einsum_infer.

#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

const phi::Kernel& our_kernel(std::string_view name) {
  const phi::Backend ours = paddle::experimental::StringToBackend(kDeviceType);
  return std::ranges::find_if(phi::KernelFactory::Instance().kernels().at(std::string(name)),
                              [&](const auto& each) {
                                return each.first.backend() == ours && each.first.layout() != phi::DataLayout::STRIDED;
                              })
      ->second;
}

// Calls our kernel of that name, whose one function serves every dtype. `Args` must be exactly its arguments.
template <Name Op, class... Args>
void call(const Context& ctx, std::type_identity_t<Args>... args) {
  static const auto kFunction =
      our_kernel(Op.view()).template GetVariadicKernelFn<void (*)(const phi::DeviceContext&, Args...)>();
  kFunction(ctx.paddle(), args...);
}

DenseTensor with_shape(In x, const Dims& shape) {
  DenseTensor shared = x;
  return shared.Resize(common::DDim(shape.begin(), shape.size()));
}

// `axis` says where the shorter shape starts within the longer; -1 aligns their ends.
template <Name Op>
void along_axis(const Context& ctx, In x, In y, int axis, Out out) {
  const int rank = std::max(x.dims().size(), y.dims().size());
  const auto aligned = [&](In tensor) {
    Dims shape = shape_of(tensor);
    while (axis >= 0 && shape.size() + axis < rank) shape.push_back(1);
    return with_shape(tensor, shape);
  };
  call<Op, In, In, Out>(ctx, aligned(x), aligned(y), out);
}

// No axes means all.
template <Name Op, class Axes, class... Rest>
void reduce(const Context& ctx, In x, const Axes& axes, bool keep, bool all, Rest... rest, Out out) {
  // Paddle infers the shapes of amax and amin from the axes alone.
  if (all) out->Resize(common::make_ddim(std::vector<int64_t>(keep ? x.dims().size() : 0, 1)));
  call<Op, In, const Axes&, Rest..., bool, Out>(ctx, x, all ? Axes() : axes, rest..., keep, out);
}

void prod(const Context& ctx, In x, const IntArray& axes, bool keep, Out out) {
  call<"prod", In, const IntArray&, bool, bool, Out>(ctx, x, axes, keep, false, out);
}

void batch_norm(const Context& ctx, In x, In mean, In variance, In scale, In bias, float momentum, float epsilon,
                Text format, Out out, Out mean_out, Out variance_out) {
  DenseTensor saved_mean, saved_spread;
  call<"batch_norm", In, In, In, Maybe, Maybe, bool, float, float, Text, bool, bool, Out, Out, Out, Out, Out, Out>(
      ctx, x, mean, variance, scale, bias, true, momentum, epsilon, format, false, false, out, mean_out, variance_out,
      &saved_mean, &saved_spread, nullptr);
}

// To the shape that Paddle inferred. The second result is only a shape, which it has inferred too.
template <class Attribute>
void relabel(const Context& ctx, In x, Attribute /*attribute*/, Out out, Out /*shape*/) {
  call<"squeeze", In, const IntArray&, Out>(ctx, x, {}, out);
}

void strided_slice(const Context& ctx, In x, Ints axes, const IntArray& starts, const IntArray& ends,
                   const IntArray& steps, Ints /*infer_flags*/, Ints dropped, Out out) {
  // x[i] arrives as i:i+1, which for an i of -1 is -1:0.
  std::vector<int64_t> stops = ends.GetData();
  for (size_t i = 0; i < std::min({axes.size(), starts.size(), stops.size()}); ++i) {
    if (starts[i] == -1 && stops[i] == 0 && std::ranges::count(dropped, axes[i]) > 0) stops[i] = INT64_MAX;
  }
  call<"strided_slice", In, Ints, const IntArray&, const IntArray&, const IntArray&, Out>(ctx, x, axes, starts, stops,
                                                                                          steps, out);
  Dims kept;
  for (int axis = 0; axis < out->dims().size(); ++axis) {
    if (std::ranges::count(dropped, axis) == 0) kept.push_back(out->dims()[axis]);
  }
  require(product(kept) == out->numel(), "axes {} of the slice {} are not of size 1", dropped, shape_of(*out));
  *out = with_shape(*out, kept);
}

void expand(const Context& ctx, In x, const IntArray& repeats, Out out) {
  call<"tile", In, const IntArray&, Out>(ctx, x, repeats, out);
}

void reverse(const Context& ctx, In x, const IntArray& axes, Out out) {
  call<"flip", In, Ints, Out>(ctx, x, {axes.GetData().begin(), axes.GetData().end()}, out);
}

void shuffle_channel(const Context& ctx, In x, int groups, Out out) {
  call<"channel_shuffle", In, int, Text, Out>(ctx, x, groups, "NCHW", out);
}

void top_k(const Context& ctx, In x, const Scalar& k, Out out, Out indices) {
  call<"topk", In, const Scalar&, int, bool, bool, Out, Out>(ctx, x, k, -1, true, true, out, indices);
}

void one_hot(const Context& ctx, In x, const Scalar& classes, DataType dtype, bool /*allow_out_of_range*/, Out out) {
  call<"one_hot", In, const Scalar&, Out>(ctx, x, classes, out);
  if (dtype != out->dtype()) call<"cast", In, DataType, Out>(ctx, DenseTensor(*out), dtype, out);
}

void sequence_mask(const Context& ctx, In x, Maybe longest_tensor, int longest, DataType dtype, Out out) {
  call<"sequence_mask_scalar", In, const Scalar&, DataType, Out>(
      ctx, x, longest_tensor ? read_scalars(ctx, *longest_tensor).at(0) : Scalar(longest), dtype, out);
}

void uniform(const Context& ctx, const IntArray& shape, DataType dtype, const Scalar& low, const Scalar& high, int seed,
             int count, int step, float value, Out out) {
  ctx.output(out, dtype, to_dims(shape));
  call<"uniform_inplace", In, float, float, int, int, int, float, Out>(ctx, *out, low.to<float>(), high.to<float>(),
                                                                       seed, count, step, value, out);
}

// The ids have a last axis of size 1. The other attributes are for a parameter server.
void lookup_table(const Context& ctx, In table, In ids, bool /*is_sparse*/, bool /*is_distributed*/, int64_t padding,
                  bool /*remote_prefetch*/, Text /*entry_config*/, bool /*is_test*/, Text /*entry*/,
                  Text /*table_class*/, const std::vector<std::string>& /*table_names*/, int /*trainer_id*/,
                  bool /*grad_inplace*/, const std::vector<std::string>& /*epmap*/, Longs /*height_sections*/,
                  Out out) {
  const Dims shape = shape_of(ids);
  require(!shape.empty() && shape.back() == 1, "the ids {} need a last axis of size 1", shape);
  call<"embedding", In, In, int64_t, Out>(ctx, with_shape(ids, {shape.begin(), shape.end() - 1}), table, padding, out);
}

template <Name Op>
void interpolate(const Context& ctx, In x, Maybe size, MaybeIns size_list, Maybe scale_tensor, Text format, int depth,
                 int height, int width, float scale, Text method, bool align_corners, int align_mode, Out out) {
  using Scales = std::vector<std::conditional_t<form_of(Op.view()).narrower, float, double>>;
  call<Op, In, Maybe, MaybeIns, Maybe, Text, int, int, int, const Scales&, Text, bool, int, Out>(
      ctx, x, size, size_list, scale_tensor, format, depth, height, width, Scales(scale > 0 ? 1 : 0, scale), method,
      align_corners, align_mode, out);
}

template <Name... Ops>
void add_along_axis(Registry& registry, DTypes dtypes) {
  (registry.add<Ops + Name("_raw"), along_axis<Ops>>(dtypes), ...);
}

template <class Axes, Name... Ops>
void add_reductions(Registry& registry) {
  (registry.add<Ops + Name("_raw"), reduce<Ops, Axes>>(kReals), ...);
}

const KernelGroup kOldIrKernels([](Registry& registry) {
  add_along_axis<"add", "subtract", "multiply", "divide">(registry, kNumbers | kComplex);
  add_along_axis<"floor_divide", "remainder", "elementwise_pow", "maximum", "minimum">(registry, kNumbers);
  add_along_axis<"equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal">(registry, kReals);
  add_reductions<IntArray, "mean", "max", "min">(registry);
  add_reductions<std::vector<int64_t>, "amax", "amin", "all", "any">(registry);
  registry.add<"sum_raw", reduce<"sum", IntArray, DataType>>(kReals | kComplex);
  registry.add<"prod_infer", prod>(kNumbers);
  registry.add<"batch_norm_infer", batch_norm>(kFloats, {.mixed_dtypes = true});
  registry.add<"squeeze_with_xshape", relabel<const IntArray&>>(kAllTypes);
  registry.add<"unsqueeze_with_xshape", relabel<const IntArray&>>(kAllTypes);
  registry.add<"flatten2", relabel<int>>(kAllTypes);
  registry.add<"strided_slice_raw", strided_slice>(kAllTypes);
  registry.add<"legacy_expand", expand>(kAllTypes);
  registry.add<"reverse", reverse>(kAllTypes);
  registry.add<"shuffle_channel", shuffle_channel>(kFloats);
  registry.add<"topk_v1", top_k>(kNumbers);
  registry.add<"one_hot_raw", one_hot>(kIndices);
  registry.add<"sequence_mask", sequence_mask>(kNumbers, {.host_inputs = {1}});
  registry.add<"uniform_raw", uniform>(kFloats);
  registry.add<"lookup_table", lookup_table>(kFloats);
  registry.add<"legacy_nearest_interp", interpolate<"nearest_interp">>(kFloats);
  registry.add<"legacy_bilinear_interp", interpolate<"bilinear_interp">>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
