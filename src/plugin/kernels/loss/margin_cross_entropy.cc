// Losses for very many classes: by margins on sampled classes, and by a tree of binary choices.

#include <bit>

#include "compute/copy/cast.h"
#include "compute/index/histogram.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/scan.h"
#include "compute/sparse/product.h"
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
  const Temporary logits = ctx.temporary(math_type(cosines.dtype), cosines.shape);
  compute::map(ctx,
               "x, long label, long i, factor, angle, gap, scale => scale * where(mask(i == label),"
               "where((factor == 1) & (angle == 0), x, cosine(factor * acos(x) + angle)) - gap, x)",
               {cosines, classes, Operand::index_along(cosines.shape, 1), factor, angle, gap, scale}, {logits});
  compute::cross_entropy(ctx, {.axis = 1, .from_logits = true, .soft_labels = false, .ignored = INT64_MIN}, logits,
                         classes, *ctx.output_like(probabilities, x), ctx.output(loss, x.dtype(), classes.shape));
}

void margin_cross_entropy_grad(const Context& ctx, In x, In labels, In probabilities, In dloss, bool /*wants_softmax*/,
                               int /*ring*/, int /*rank*/, int /*ranks*/, float factor, float angle, float /*gap*/,
                               float scale, Out dx) {
  const View cosines = ctx.view(x);
  const Dims rows{cosines.shape[0], 1};
  compute::map(ctx,
               "x, p, d, long label, long i, factor, angle, scale =>"
               "slope = where((factor == 1) & (angle == 0), 1, factor * sine(factor * acos(x) + angle) / sqrt((1 - x) "
               "* (1 + x)));"
               "d * scale * where(mask(i == label), (p - 1) * slope, p)",
               {cosines, ctx.view(probabilities), ctx.view(dloss).reshaped(rows), ctx.view(labels).reshaped(rows),
                Operand::index_along(cosines.shape, 1), factor, angle, scale},
               {ctx.output_like(dx, x)});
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

// Each sample's way through the tree, as [batch, depth]: the node of each choice, or -1, and which way it went. The
// default tree is complete, and numbers its nodes as a heap does.
struct Paths {
  Temporary samples, nodes, turns;

  Paths(const Context& ctx, In labels, In weight, Maybe table, Maybe codes, int classes) {
    require(table ? codes && codes->dims() == table->dims() : classes >= 2,
            "needs at least two classes, or a path_code of the shape of path_table");
    const Dims shape =
        table ? shape_of(*table) : Dims{labels.numel(), static_cast<int64_t>(std::bit_width<unsigned>(classes - 1))};
    for (Temporary* each : {&samples, &nodes, &turns}) *each = ctx.temporary(DType::kInt64, shape);
    compute::map(ctx, "i => i", {Operand::index_along(shape, 0)}, {samples});
    if (table) {
      compute::scan(ctx, {},
                    "node, turn => least = MIN(node); where(least < 0, -1, node), number((least >= 0) & (turn != 0))",
                    {ctx.view(*table), ctx.view(*codes)}, 1, {nodes, turns}, DType::kInt64);
    } else {
      compute::map(ctx,
                   "label, level, classes => code = (label + classes) >> level; where(label < 0, -1, larger((code >> "
                   "1) - 1, C(-1))), where(code > 1, code & 1, 0)",
                   {compute::unless_ignored(ctx, ctx.view(labels).flat(), INT64_MIN, classes).unsqueezed(1),
                    Operand::index_along(shape, 1), classes},
                   {nodes, turns});
    }
    nodes = compute::unless_ignored(ctx, nodes, -1, weight.dims()[0]);
  }

  compute::Entries with(const View& values) const {
    return {.rows = samples.flat(), .columns = nodes.flat(), .values = values.flat()};
  }
};

// As in Paddle, a path that is shorter than the deepest adds log 2 for each choice that it lacks.
void hsigmoid_loss(const Context& ctx, In x, In labels, In weight, Maybe bias, Maybe table, Maybe codes, int classes,
                   bool /*is_sparse*/, Out out, Out softplus, Out weight_out) {
  const Paths paths(ctx, labels, weight, table, codes, classes);
  require(paths.nodes.shape[0] == x.dims()[0] && weight.dims()[1] == x.dims()[1],
          "x of shape {} does not fit {} paths and a weight of shape {}", shape_of(x), paths.nodes.shape[0],
          shape_of(weight));
  const Temporary logits = ctx.temporary(math_type(dtype_of(x.dtype())), paths.nodes.shape);
  compute::multiply_sampled(ctx, ctx.view(x), ctx.view(weight), paths.with(logits));
  if (bias) {
    const Temporary shifts = ctx.temporary(dtype_of(bias->dtype()), {logits.size()});
    compute::gather(
        ctx,
        compute::select_along(ctx, ctx.view(*bias).flat(), 0, paths.nodes.flat(), compute::Negative::kSelectsNothing),
        shifts);
    compute::add(ctx, logits.flat(), shifts, logits.flat());
  }
  compute::reduce(ctx,
                  "x, turn => total = SUM(softplus(clip(x, C(-40), C(40))) - turn * clip(x, C(-40), C(40))); "
                  "softplus(clip(x, C(-40), C(40))), total",
                  {logits, paths.turns}, compute::only_axis(1),
                  {.per_element = {ctx.output(softplus, x.dtype(), logits.shape)},
                   .per_row = {ctx.output(out, x.dtype(), {logits.shape[0], 1})}});
  if (weight_out != nullptr) weight_out->ShareDataWith(weight);
}

void hsigmoid_loss_grad(const Context& ctx, In x, In weight, In labels, Maybe table, Maybe codes, Maybe bias,
                        In softplus, In dout, int classes, bool /*is_sparse*/, Out dx, Out dweight, Out dbias) {
  const Paths paths(ctx, labels, weight, table, codes, classes);
  const Temporary dlogits = ctx.temporary(math_type(dtype_of(x.dtype())), paths.nodes.shape);
  compute::map(ctx, "y, turn, d => d * (-expm1(-y) - turn)", {ctx.view(softplus), paths.turns, ctx.view(dout)},
               {dlogits});
  if (const Output to = ctx.output_like(dx, x))
    compute::multiply_sparse(ctx, paths.with(dlogits), ctx.view(weight), *to);
  if (const Output to = ctx.output_like(dweight, weight))
    compute::multiply_sparse(ctx, paths.with(dlogits).transposed(), ctx.view(x), *to);
  if (!bias || dbias == nullptr) return;
  const Temporary sums = ctx.temporary(dlogits.dtype, {bias->numel()});
  compute::histogram(ctx, paths.nodes.flat(), dlogits.flat(), sums);
  compute::cast(ctx, sums, ctx.output_like(dbias, *bias)->flat());
}

const KernelGroup kMarginCrossEntropyKernels([](Registry& registry) {
  registry.add<"margin_cross_entropy", margin_cross_entropy>(kFloats);
  registry.add<"margin_cross_entropy_grad", margin_cross_entropy_grad>(kFloats);
  registry.add<"class_center_sample", class_center_sample>(kIndices);
  registry.add<"hsigmoid_loss", hsigmoid_loss>(kFloats);
  registry.add<"hsigmoid_loss_grad", hsigmoid_loss_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
