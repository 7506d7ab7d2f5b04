// Pooling and nearest-neighbour resizing.

#include "compute/window/pool.h"
#include "plugin/kernels/groups.h"
#include "plugin/kernels/images.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Pooling;
using In = const DenseTensor&;
using Longs = const std::vector<int64_t>&;
using Text = const std::string&;

Dims taps_of(const IntArray& taps) { return to_dims(taps.GetData()); }
Dims taps_of(Longs taps) { return to_dims(taps); }

Pooling pooling_of(const View& x, const Dims& taps, Longs strides, Longs paddings, bool exclusive, Text type,
                   bool global, bool adaptive, Text algorithm) {
  require(type == "max" || type == "avg", "pooling_type must be 'max' or 'avg', not '{}'", type);
  Pooling form{.combine = type == "max" ? Pooling::Combine::kMax : Pooling::Combine::kMean};
  if (global || adaptive) {
    form.boxes = Pooling::Boxes::kAdaptive;
    return form;
  }
  if (type == "avg" && !exclusive) form.combine = Pooling::Combine::kMeanWithPadding;
  form.window = make_window(x.shape, {.taps = taps,
                                      .strides = to_dims(strides),
                                      .dilations = Dims::filled(taps.size(), 1),
                                      .paddings = to_dims(paddings),
                                      .padding_algorithm = algorithm});
  return form;
}

// ceil_mode only decides the output's shape, which Paddle has inferred.
template <class Taps>
void pool(const Context& ctx, In x, const Taps& taps, Longs strides, Longs paddings, bool /*ceil_mode*/, bool exclusive,
          Text format, Text type, bool global, bool adaptive, Text algorithm, DenseTensor* out) {
  const View input = channels_first(ctx.view(x), format);
  compute::pool(ctx, pooling_of(input, taps_of(taps), strides, paddings, exclusive, type, global, adaptive, algorithm),
                input, channels_first(ctx.output(out, x.dtype()), format));
}

template <class Taps>
void pool_grad(const Context& ctx, In x, In out, In dout, const Taps& taps, Longs strides, Longs paddings,
               bool /*ceil_mode*/, bool exclusive, Text format, Text type, bool global, bool adaptive, Text algorithm,
               DenseTensor* dx) {
  const auto image = [&](In tensor) { return channels_first(ctx.view(tensor), format); };
  const View input = image(x);
  compute::pool_grad(ctx,
                     pooling_of(input, taps_of(taps), strides, paddings, exclusive, type, global, adaptive, algorithm),
                     input, image(out), image(dout), channels_first(ctx.output(dx, x.dtype(), shape_of(x)), format));
}

// An interpolation's size comes from the first of these that is present.
struct Resize {
  const paddle::optional<Tensors>& size_list;
  const OptionalTensor& size_tensor;
  const OptionalTensor& scale_tensor;
  const std::vector<double>& scales;
  std::array<int, 3> sizes;  // depth, height, width
  bool align_corners;

  std::pair<Pooling, Dims> plan(const Context& ctx, const Dims& image) const {
    const int rank = image.size() - 2;
    std::vector<double> given;
    std::vector<double> factors;
    if (size_list && !size_list->empty()) {
      for (const DenseTensor* size : *size_list) given.push_back(ctx.read(*size).at(0));
    } else {
      factors = scale_tensor ? ctx.read(*scale_tensor) : scales;
      if (factors.size() == 1) factors.assign(rank, factors[0]);
      if (size_tensor) given = ctx.read(*size_tensor);
    }
    require((given.empty() || std::ssize(given) == rank) && (factors.empty() || std::ssize(factors) >= rank),
            "size {} and scale {} do not fit shape {}", given, factors, image);

    Pooling form{.boxes = align_corners ? Pooling::Boxes::kRound : Pooling::Boxes::kFloor};
    Dims shape = image;
    for (int i = 0; i < rank; ++i) {
      const auto in = static_cast<double>(image[2 + i]);
      const double factor = factors.empty() ? 0 : factors[i];
      double out = factor > 0 ? std::floor(in * factor) : sizes[3 - rank + i];
      if (!given.empty()) out = given[i];
      require(out > 0 || in == 0, "the output would have size {} along axis {}", out, 2 + i);
      shape[2 + i] = static_cast<int64_t>(out);
      // In float32, as Paddle's own kernels, so that the same pixels are picked.
      const float by_size = align_corners ? static_cast<float>(in - 1) / static_cast<float>(std::max(out - 1, 1.0))
                                          : static_cast<float>(in) / static_cast<float>(out);
      form.ratios[i] = factor > 0 && !align_corners ? static_cast<float>(1 / factor) : by_size;
    }
    if (shape == image) form.ratios.fill(1);
    return {form, shape};
  }
};

// The method is in the op's name, and align_mode concerns linear interpolation alone.
void nearest(const Context& ctx, In x, const OptionalTensor& size_tensor, const paddle::optional<Tensors>& size_list,
             const OptionalTensor& scale_tensor, Text format, int depth, int height, int width,
             const std::vector<double>& scales, Text /*method*/, bool align_corners, int /*align_mode*/,
             DenseTensor* out) {
  const View input = channels_first(ctx.view(x), format);
  auto [form, shape] = Resize{size_list, size_tensor, scale_tensor, scales, {depth, height, width}, align_corners}.plan(
      ctx, input.shape);
  if (format.ends_with('C')) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  compute::pool(ctx, form, input, channels_first(ctx.output(out, x.dtype(), shape), format));
}

void nearest_grad(const Context& ctx, In x, const OptionalTensor& size_tensor,
                  const paddle::optional<Tensors>& size_list, const OptionalTensor& scale_tensor, In dout, Text format,
                  int depth, int height, int width, const std::vector<double>& scales, Text /*method*/,
                  bool align_corners, int /*align_mode*/, DenseTensor* dx) {
  const View to = channels_first(ctx.output(dx, dout.dtype(), shape_of(x)), format);
  const View gradient = channels_first(ctx.view(dout), format);
  const Resize resize{size_list, size_tensor, scale_tensor, scales, {depth, height, width}, align_corners};
  // Paddle has freed the data of x, and a mean's gradient reads only its shape.
  compute::pool_grad(ctx, resize.plan(ctx, to.shape).first, to, gradient, gradient, to);
}

}  // namespace

void add_pooling_kernels(Registry& registry) {
  registry.add<"pool2d", pool<IntArray>>(kFloats);
  registry.add<"pool2d_grad", pool_grad<IntArray>>(kFloats);
  registry.add<"pool3d", pool<std::vector<int64_t>>>(kFloats);
  registry.add<"pool3d_grad", pool_grad<std::vector<int64_t>>>(kFloats);
  registry.add<"nearest_interp", nearest>(kFloats | kTypes<DataType::UINT8, DataType::INT32, DataType::INT64>);
  registry.add<"nearest_interp_grad", nearest_grad>(kFloats);
}

}  // namespace paddle_opencl::plugin
