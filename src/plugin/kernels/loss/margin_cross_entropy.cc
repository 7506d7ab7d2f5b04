// Softmax with a margin, on classes that may be sampled.

#include "compute/copy/cast.h"
#include "compute/index/histogram.h"
#include "compute/index/selection.h"
#include "compute/loss/classes.formula.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/scan.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

void refuse_shared_classes(int ranks) {
  if (ranks > 1) fail(ErrorKind::kUnsupported, "classes cannot be shared out among {} ranks; pass group=False", ranks);
}

// ArcFace: the logits are cosines, and the angle of the true class is widened.
void margin_cross_entropy(const Context& ctx, In x, In labels, bool /*wants_softmax*/, int /*ring*/, int /*rank*/,
                          int ranks, float factor, float angle, float gap, float scale, Out probabilities, Out loss) {
  refuse_shared_classes(ranks);
  const View cosines = ctx.view(x), classes = ctx.view(labels).reshaped({cosines.shape[0], 1});
  const Temporary logits = compute::mapped(ctx,
                                           formulas::margin_logits{.cos_theta = cosines,
                                                                   .label = classes,
                                                                   .column = Operand::index_along(cosines.shape, 1),
                                                                   .m1 = factor,
                                                                   .m2 = angle,
                                                                   .m3 = gap,
                                                                   .scale = scale},
                                           math_type(cosines.dtype));
  compute::cross_entropy(ctx, {.axis = 1, .from_logits = true, .soft_labels = false, .ignored = INT64_MIN}, logits,
                         classes, *ctx.output_like(probabilities, x), ctx.output(loss, x.dtype(), classes.shape));
}

void margin_cross_entropy_grad(const Context& ctx, In x, In labels, In probabilities, In dloss, bool /*wants_softmax*/,
                               int /*ring*/, int /*rank*/, int /*ranks*/, float factor, float angle, float /*gap*/,
                               float scale, Out dx) {
  const View cosines = ctx.view(x);
  const Dims rows{cosines.shape[0], 1};
  compute::map(ctx,
               formulas::margin_cross_entropy_grad{.cos_theta = cosines,
                                                   .p = ctx.view(probabilities),
                                                   .dloss = ctx.view(dloss).reshaped(rows),
                                                   .label = ctx.view(labels).reshaped(rows),
                                                   .column = Operand::index_along(cosines.shape, 1),
                                                   .m1 = factor,
                                                   .m2 = angle,
                                                   .scale = scale},
               {.dx = ctx.output_like(dx, x)});
}

// All classes that have a sample, in order, and then others at random.
void class_center_sample(const Context& ctx, In labels, int classes, int wanted, int /*ring*/, int /*rank*/, int ranks,
                         bool fix_seed, int seed, Out new_labels, Out sampled) {
  refuse_shared_classes(ranks);
  require(wanted > 0 && wanted <= classes, "cannot sample {} of {} classes", wanted, classes);
  const View given = ctx.view(labels).flat();
  const Temporary keys = ctx.temporary(DType::kInt64, {classes}), places = ctx.temporary(DType::kInt64, {classes});
  compute::histogram(ctx, compute::unless_ignored(ctx, given, INT64_MIN, classes), std::nullopt, places);
  compute::uniform_integers(ctx, dropout_state(ctx, paddle::none, fix_seed, seed), 0, INT64_MAX, keys);
  compute::map(ctx, "key, uses => where(uses > 0, -1, key)", {keys, places}, {keys});
  compute::scan(ctx, {}, "uses => count = SUM(number(uses > 0)); count - 1", {places}, 0, {places});
  compute::cast(ctx, compute::take_along_last(ctx, places, given), ctx.output_like(new_labels, labels)->flat());
  const int64_t count = std::max<int64_t>(wanted, ctx.read(places.sliced(0, classes - 1, 1)) + 1);
  compute::cast(ctx, compute::first_in_order(ctx, keys, 0, false, count), ctx.output(sampled, labels.dtype(), {count}));
}

const KernelGroup kMarginCrossEntropyKernels([](Registry& registry) {
  registry.add<"margin_cross_entropy", margin_cross_entropy>(kFloats);
  registry.add<"margin_cross_entropy_grad", margin_cross_entropy_grad>(kFloats);
  registry.add<"class_center_sample", class_center_sample>(kIndices);
});

}  // namespace
}  // namespace paddle_opencl::plugin
