#include "compute/random/random.h"

#include "compute/copy/cast.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/random/distributions.formula.h"
#include "compute/ranking/argsort.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

void uniform(const Context& ctx, const IntArray& shape, DataType dtype, const Scalar& low, const Scalar& high, int seed,
             Out out) {
  compute::uniform(ctx, next_state(ctx, seed), low.to<double>(), high.to<double>(),
                   ctx.output(out, dtype, to_dims(shape)).parts());
}

void gaussian(const Context& ctx, const IntArray& shape, float mean, float deviation, int seed, DataType dtype,
              Out out) {
  compute::normal(ctx, next_state(ctx, seed), mean, deviation, ctx.output(out, dtype, to_dims(shape)));
}

void randint(const Context& ctx, int low, int high, const IntArray& shape, DataType dtype, Out out) {
  require(low < high, "low ({}) must be below high ({})", low, high);
  compute::uniform_integers(ctx, next_state(ctx), low, high, ctx.output(out, dtype, to_dims(shape)));
}

void randint_inplace(const Context& ctx, In x, int64_t low, int64_t high, Out out) {
  require(low < high, "from ({}) must be below to ({})", low, high);
  compute::uniform_integers(ctx, next_state(ctx), low, high, *ctx.output_like(out, x));
}

// The first `count` of every (step + 1)th element then get `value`.
void uniform_inplace(const Context& ctx, In x, float low, float high, int seed, int count, int step, float value,
                     Out out) {
  const View to = ctx.output_like(out, x)->flat();
  compute::uniform(ctx, next_state(ctx, seed), low, high, to);
  if (count > 0) fill_with(ctx, to.sliced(0, 0, count, step + 1L), value);
}

void gaussian_inplace(const Context& ctx, In x, float mean, float deviation, int seed, Out out) {
  compute::normal(ctx, next_state(ctx, seed), mean, deviation, *ctx.output_like(out, x));
}

template <class... Attributes>
void no_gradient(const Context& ctx, In dout, Attributes... /*attributes*/, Out dx) {
  if (dx != nullptr) ctx.zeros(dx, dout.dtype(), dout);
}

void truncated_gaussian(const Context& ctx, Ints shape, float mean, float deviation, int seed, float low, float high,
                        DataType dtype, Out out) {
  require(low < high && deviation > 0, "needs a < b and std > 0, but got {}, {} and {}", low, high, deviation);
  compute::truncated_normal(ctx, next_state(ctx, seed), mean, deviation, low, high,
                            ctx.output(out, dtype, to_dims(shape)));
}

void exponential(const Context& ctx, In x, float rate, Out out) {
  require(rate > 0, "lam must be positive, not {}", rate);
  compute::exponential(ctx, next_state(ctx), rate, *ctx.output_like(out, x));
}

void bernoulli(const Context& ctx, In x, Out out) {
  const View probabilities = ctx.view(x);
  compute::bernoulli(ctx, next_state(ctx), probabilities, *ctx.output_like(out, x));
}

void poisson(const Context& ctx, In means, Out out) {
  compute::poisson(ctx, next_state(ctx), ctx.view(means), *ctx.output_like(out, means));
}

void binomial(const Context& ctx, In trials, In probabilities, Out out) {
  compute::binomial(ctx, next_state(ctx), ctx.view(trials), ctx.view(probabilities), ctx.output(out, DataType::INT64));
}

// A Dirichlet draw is gamma variates over their sum. Neither is ever 0, so that it has a logarithm.
template <bool Normalized>
void gamma(const Context& ctx, In shapes, Out out) {
  const View from = ctx.view(shapes), to = *ctx.output_like(out, shapes);
  const Temporary logarithms = ctx.temporary(math_type(from.dtype), from.shape);
  compute::log_gamma(ctx, next_state(ctx), from, logarithms);
  if (Normalized) compute::log_softmax(ctx, logarithms, from.rank() - 1, logarithms);
  const double least = to.dtype == DType::kFloat64 ? 0x1p-1022 : to.dtype == DType::kFloat16 ? 0x1p-14 : 0x1p-126;
  compute::map(ctx, "x, least => larger(exp(x), least)", {logarithms, least}, {to});
}

void uniform_batch_size_like(const Context& ctx, In x, Ints shape, int x_axis, int out_axis, float low, float high,
                             int seed, int count, int step, float value, DataType dtype, Out out) {
  Dims sizes = to_dims(shape);
  sizes[normalize_axis(out_axis, sizes.size())] = x.dims().at(x_axis);
  ctx.output(out, dtype, sizes);
  uniform_inplace(ctx, *out, low, high, seed, count, step, value, out);
}

// `slopes` keeps what each element was multiplied by.
void rrelu(const Context& ctx, In x, float low, float high, bool is_test, Out out, Out slopes) {
  const View from = ctx.view(x);
  const Temporary drawn = ctx.temporary(math_type(from.dtype), from.shape);
  if (!is_test) compute::uniform(ctx, next_state(ctx), low, high, drawn);
  compute::map(ctx, "x, drawn => slope = where(x < 0, drawn, 1); x * slope, slope",
               {from, is_test ? Operand((low + high) / 2) : Operand(drawn)},
               {ctx.output_like(out, x), ctx.output_like(slopes, x)});
}

void rrelu_grad(const Context& ctx, In x, In slopes, In dout, Out dx) {
  compute::map(ctx, compute::elementwise("multiply").formula(), {ctx.view(dout), ctx.view(slopes)},
               {ctx.output_like(dx, x)});
}

void randperm(const Context& ctx, int count, DataType dtype, Out out) {
  const Temporary keys = ctx.temporary(DType::kInt64, {count});
  compute::uniform_integers(ctx, next_state(ctx), 0, INT64_MAX, keys);
  compute::cast(ctx, compute::argsort(ctx, keys, 0), ctx.output(out, dtype, keys.shape));
}

void multinomial(const Context& ctx, In weights, const Scalar& count, bool replacement, Out out) {
  Dims shape = shape_of(weights);
  shape.back() = count.to<int64_t>();
  compute::multinomial(ctx, next_state(ctx), ctx.view(weights).with_rank(2), replacement,
                       ctx.output(out, DataType::INT64, shape).with_rank(2));
}

void dropout(const Context& ctx, In x, Maybe seed_tensor, const Scalar& p, bool is_test, Text mode, int seed,
             bool fix_seed, Out out, Out mask) {
  const double scale = dropout_scale(p, is_test, mode);
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype(), from.shape);
  if (is_test) {
    compute::map(ctx, compute::elementwise("multiply").formula(), {from, scale}, {to});
    return;
  }
  compute::dropout(ctx, dropout_state(ctx, seed_tensor, fix_seed, seed), p.to<double>(), scale, from, to,
                   mask != nullptr ? Output(ctx.output(mask, DataType::UINT8, from.shape)) : std::nullopt);
}

void dropout_grad(const Context& ctx, In mask, In dout, const Scalar& p, bool is_test, Text mode, Out dx) {
  compute::map(ctx, compute::elementwise("dropout").gradient(),
               {ctx.view(dout), is_test ? Operand(1) : Operand(ctx.view(mask)), dropout_scale(p, is_test, mode)},
               {ctx.output_like(dx, dout)});
}

// No mask is kept, as the gradient draws the same numbers again.
void add_dropped(const Context& ctx, const View& state, const Scalar& p, bool is_test, Text mode, const View& x,
                 const Operand& y, const Output& out) {
  compute::map(ctx,
               formulas::dropout_add{.x = x,
                                     .addend = y,
                                     .seed = state.at(0, 0),
                                     .offset = state.at(0, 1),
                                     .i = Operand::position(x.shape, compute::dense_strides(x.shape)),
                                     .p = is_test ? 0 : p.to<double>(),
                                     .scale = dropout_scale(p, is_test, mode)},
               {.y = out});
}

void fused_dropout_add(const Context& ctx, In x, In y, Maybe seed_tensor, const Scalar& p, bool is_test, Text mode,
                       int seed, bool fix_seed, Out out, Out random_state) {
  const View state = ctx.output(random_state, DataType::INT64, {2});
  compute::store_state(ctx, dropout_state(ctx, seed_tensor, fix_seed || is_test, seed), state);
  add_dropped(ctx, state, p, is_test, mode, ctx.view(x), ctx.view(y), ctx.output_like(out, x));
}

void fused_dropout_add_grad(const Context& ctx, In random_state, In dout, const Scalar& p, bool is_test, Text mode,
                            bool /*fix_seed*/, Out dx, Out dy) {
  add_dropped(ctx, ctx.view(random_state), p, is_test, mode, ctx.view(dout), 0.0, ctx.output_like(dx, dout));
  if (dy != nullptr) ctx.assign(dy, dout);
}

const KernelGroup kRandomKernels([](Registry& registry) {
  registry.add<"uniform", uniform>(kFloats | kComplex);
  registry.add<"gaussian", gaussian>(kFloats | kComplex);
  registry.add<"randint", randint>(kIndices);
  registry.add<"random", randint_inplace>(kReals);
  registry.add<"uniform_inplace", uniform_inplace>(kFloats);
  registry.add<"uniform_inplace_grad", no_gradient<float, float, int, int, int, float>>(kFloats);
  registry.add<"gaussian_inplace", gaussian_inplace>(kFloats | kComplex);
  registry.add<"gaussian_inplace_grad", no_gradient<float, float, int>>(kFloats | kComplex);
  registry.add<"truncated_gaussian_random", truncated_gaussian>(kFloats);
  registry.add<"exponential", exponential>(kFloats);
  registry.add<"bernoulli", bernoulli>(kFloats);
  registry.add<"random_grad", no_gradient<int64_t, int64_t>>(kFloats);
  registry.add<"uniform_random_batch_size_like", uniform_batch_size_like>(kFloats);
  registry.add<"poisson", poisson>(kFloats);
  registry.add<"poisson_grad", no_gradient<>>(kFloats);
  registry.add<"binomial", binomial>(kFloats);
  registry.add<"standard_gamma", gamma<false>>(kFloats);
  registry.add<"dirichlet", gamma<true>>(kFloats);
  registry.add<"rrelu", rrelu>(kFloats);
  registry.add<"rrelu_grad", rrelu_grad>(kFloats);
  registry.add<"randperm", randperm>(kNumbers);
  registry.add<"multinomial", multinomial>(kFloats);
  registry.add<"dropout", dropout>(kFloats);
  registry.add<"dropout_grad", dropout_grad>(kFloats);
  registry.add<"fused_dropout_add", fused_dropout_add>(kFloats, {.host_inputs = {2}, .mixed_dtypes = true});
  registry.add<"fused_dropout_add_grad", fused_dropout_add_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
