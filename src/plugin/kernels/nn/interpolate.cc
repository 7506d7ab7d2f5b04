#include <cmath>

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "compute/pooling/pool.h"
#include "compute/resize/resize.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/nn/images.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Pooling;

enum class Method : uint8_t { kNearest, kLinear, kCubic, kAntialiased };

// An interpolation's size comes from the first of these that is present.
struct Resize {
  MaybeIns size_list;
  Maybe size_tensor;
  Maybe scale_tensor;
  const std::vector<double>& scales;
  std::array<int, 3> sizes;  // depth, height, width
  bool align_corners;
  Method method;

  // The inputs for each output along the spatial axes, and the output's shape.
  std::pair<std::array<double, 3>, Dims> plan(const Context& ctx, const Dims& image) const {
    const int rank = image.size() - 2;
    std::vector<double> given;
    std::vector<double> factors;
    if (size_list && !size_list->empty()) {
      for (const DenseTensor* size : *size_list) given.push_back(read_doubles(ctx, *size).at(0));
    } else {
      factors = scale_tensor ? read_doubles(ctx, *scale_tensor) : scales;
      if (factors.size() == 1) factors.assign(rank, factors[0]);
      if (size_tensor) given = read_doubles(ctx, *size_tensor);
    }
    require((given.empty() || std::ssize(given) == rank) && (factors.empty() || std::ssize(factors) >= rank),
            "size {} and scale {} do not fit shape {}", given, factors, image);

    std::array<double, 3> ratios{};
    Dims shape = image;
    for (int i = 0; i < rank; ++i) {
      const auto in = static_cast<double>(image[2 + i]);
      const double factor = factors.empty() ? 0 : factors[i];
      double out = factor > 0 ? std::floor(in * factor) : sizes.at(3 - rank + i);
      if (!given.empty()) out = given[i];
      require(out > 0 || in == 0, "the output would have size {} along axis {}", out, 2 + i);
      shape[2 + i] = static_cast<int64_t>(out);
      ratios.at(i) = factor > 0 ? 1 / factor : in / out;
      if (align_corners) ratios.at(i) = out > 1 ? (in - 1) / (out - 1) : 0;
      // Paddle's plain kernels for images take a single output from the start of the axis, and its others from the
      // middle.
      if (out == 1 && rank == 2 && method != Method::kAntialiased) ratios.at(i) = 0;
    }
    if (shape == image) ratios.fill(1);
    return {ratios, shape};
  }
};

// In float32, as Paddle's own kernels, so that the same pixels are picked.
Pooling picking(const std::array<double, 3>& ratios, bool align_corners) {
  Pooling form{.boxes = align_corners ? Pooling::Boxes::kRound : Pooling::Boxes::kFloor};
  std::ranges::copy(ratios, form.ratios.begin());
  return form;
}

// An align_mode of 1 has linear interpolation measure from the pixels' corners, not their centres.
compute::Resizing blending(Method method, Text name, const std::array<double, 3>& ratios, bool align_corners,
                           int align_mode) {
  if (method == Method::kAntialiased) return {.cubic = name == "bicubic", .ratios = ratios, .antialias = true};
  const bool from_centres = !align_corners && (align_mode == 0 || method == Method::kCubic);
  return {.cubic = method == Method::kCubic, .shift = from_centres ? 0.5 : 0, .ratios = ratios};
}

void resize_bytes(const Context& ctx, const compute::Resizing& form, const View& from, const View& to) {
  const Temporary result = ctx.temporary_like(to, DType::kFloat32, to.shape);
  compute::resize(ctx, form, compute::with_dtype(ctx, from, result.dtype), result);
  compute::map(ctx, "x => clip(round(x), 0, 255)", {result}, {to});
}

template <Method How>
void interpolate(const Context& ctx, In x, Maybe size_tensor, MaybeIns size_list, Maybe scale_tensor, Text format,
                 int depth, int height, int width, const std::vector<double>& scales, Text method, bool align_corners,
                 int align_mode, Out out) {
  const View from = channels_first(ctx.view(x), format);
  const auto [ratios, shape] =
      Resize{size_list, size_tensor, scale_tensor, scales, {depth, height, width}, align_corners, How}.plan(ctx,
                                                                                                            from.shape);
  const View to = channels_first(ctx.output(out, x.dtype(), in_format(shape, format)), format);
  if (How == Method::kNearest) {
    compute::pool(ctx, picking(ratios, align_corners), from, to);
  } else if (from.dtype == DType::kUInt8) {
    resize_bytes(ctx, blending(How, method, ratios, align_corners, align_mode), from, to);
  } else {
    compute::resize(ctx, blending(How, method, ratios, align_corners, align_mode), from, to);
  }
}

template <Method How>
void interpolate_grad(const Context& ctx, In x, Maybe size_tensor, MaybeIns size_list, Maybe scale_tensor, In dout,
                      Text format, int depth, int height, int width, const std::vector<double>& scales, Text method,
                      bool align_corners, int align_mode, Out dx) {
  const View to = channels_first(ctx.output(dx, dout.dtype(), shape_of(x)), format);
  const View gradient = channels_first(ctx.view(dout), format);
  const auto ratios = Resize{size_list, size_tensor, scale_tensor, scales, {depth, height, width}, align_corners, How}
                          .plan(ctx, to.shape)
                          .first;
  if (How == Method::kNearest) {  // Paddle has freed the data of x, and a mean's gradient reads only its shape
    compute::pool_grad(ctx, picking(ratios, align_corners), to, gradient, gradient, to);
  } else {
    compute::resize_grad(ctx, blending(How, method, ratios, align_corners, align_mode), gradient, to);
  }
}

template <Name Op, Method How>
void add_method(Registry& registry, DTypes dtypes = kFloats) {
  registry.add<Op, interpolate<How>>(dtypes);
  registry.add<Op + Name("_grad"), interpolate_grad<How>>(kFloats);
}

const KernelGroup kInterpolateKernels([](Registry& registry) {
  add_method<"nearest_interp", Method::kNearest>(registry, kFloats | kIndices | kTypes<DataType::UINT8>);
  add_method<"linear_interp", Method::kLinear>(registry);
  add_method<"bilinear_interp", Method::kLinear>(registry);
  add_method<"trilinear_interp", Method::kLinear>(registry);
  add_method<"bicubic_interp", Method::kCubic>(registry);
  add_method<"interp_antialias", Method::kAntialiased>(registry, kFloats | kTypes<DataType::UINT8>);
});

}  // namespace
}  // namespace paddle_opencl::plugin
