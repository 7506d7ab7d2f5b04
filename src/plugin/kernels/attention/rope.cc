#include "compute/attention/rope.h"

#include "compute/attention/rope.formula.h"
#include "compute/copy/copy.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

struct Rotated {
  const DenseTensor* from;
  Out to;
};

// Tensors are [batch, positions, heads, features], or have their positions first.
void rotate_all(const Context& ctx, std::initializer_list<Rotated> tensors, Maybe sines, Maybe cosines, Maybe positions,
                bool neighbours, bool positions_first, float base, bool transposed) {
  const auto* first = std::ranges::find_if(tensors, [](const Rotated& each) { return each.from != nullptr; });
  if (first == tensors.end()) return;
  const auto arranged = [&](const View& view) {
    require(view.rank() == 4, "needs tensors of 4 axes, but got shape {}", view.shape);
    return view.swapped(0, positions_first ? 1 : 0);
  };
  const Dims shape = arranged(ctx.view(*first->from)).shape;
  require(sines.is_initialized() == cosines.is_initialized() && (sines.is_initialized() || !positions),
          "sin and cos come together, and position_ids needs them");

  Temporary tables;
  const auto table = [&](Maybe given, int which) {
    if (!given) return tables.at(0, which).reshaped({1, shape[1], 1, shape[3]});
    const View view = ctx.view(*given);
    const View rows = view.rank() == 2 ? view.unsqueezed(1).with_rank(4) : view;
    if (!positions) return rows.sliced(1, 0, shape[1]);
    const View index = ctx.view(*positions);
    require(index.rank() == 2, "position_ids must be [batch, length], but is {}", index.shape);
    compute::gather(ctx,
                    compute::select_along(ctx, rows, 1, index.unsqueezed(2).unsqueezed(3), compute::Negative::kIsFault),
                    tables.at(0, which));
    return tables.at(0, which);
  };
  if (!sines)
    tables = compute::rotation_tables(ctx, math_type(dtype_of(first->from->dtype())), shape[1], shape[3], base);
  if (positions) tables = ctx.temporary(dtype_of(sines->dtype()), {2, shape[0], shape[1], 1, shape_of(*sines).back()});
  const compute::Rotation rotation{
      .cosines = table(cosines, 0), .sines = table(sines, 1), .blocks = neighbours ? 0 : 1};

  for (const auto& [from, to] : tensors) {
    if (from == nullptr || to == nullptr) continue;
    compute::rotate(ctx, rotation, arranged(ctx.view(*from)), arranged(*ctx.output_like(to, *from)), transposed);
  }
}

void rope(const Context& ctx, In q, Maybe k, Maybe v, Maybe sines, Maybe cosines, Maybe positions, bool neighbours,
          bool positions_first, float base, Out q_out, Out k_out, Out v_out) {
  rotate_all(ctx, {{&q, q_out}, {k.get_ptr(), k_out}, {v.get_ptr(), v_out}}, sines, cosines, positions, neighbours,
             positions_first, base, false);
}

void rope_grad(const Context& ctx, Maybe sines, Maybe cosines, Maybe positions, In dq_out, Maybe dk_out, Maybe dv_out,
               bool neighbours, bool positions_first, float base, Out dq, Out dk, Out dv) {
  rotate_all(ctx, {{&dq_out, dq}, {dk_out.get_ptr(), dk}, {dv_out.get_ptr(), dv}}, sines, cosines, positions,
             neighbours, positions_first, base, true);
}

// The last features of each head rotate as neighbours, and leave as halves. Returns those of `mixed`, and of `parted`.
std::array<View, 4> pairs_of(const Context& ctx, const View& mixed, const View& parted, In cosines, In sines,
                             bool forwards) {
  const int64_t size = shape_of(cosines).back();
  require(mixed.rank() == 4 && size % 2 == 0 && size <= mixed.shape[3] && shape_of(sines) == shape_of(cosines),
          "cos {} and sin {} do not fit x {}", shape_of(cosines), shape_of(sines), mixed.shape);
  const int64_t rest = mixed.shape[3] - size;
  compute::copy(ctx, (forwards ? mixed : parted).sliced(3, 0, rest), (forwards ? parted : mixed).sliced(3, 0, rest));
  return {mixed.sliced(3, rest, size / 2, 2), mixed.sliced(3, rest + 1, size / 2, 2), parted.sliced(3, rest, size / 2),
          parted.sliced(3, rest + size / 2, size / 2)};
}

View half_of(const Context& ctx, In table, const View& x, int which) {
  return ctx.view(table).with_rank(4).sliced(1, 0, x.shape[1]).split(3, 2).at(3, which);
}

void fused_partial_rope(const Context& ctx, In x, In cosines, In sines, Out out) {
  const auto [a, b, first, second] = pairs_of(ctx, ctx.view(x), *ctx.output_like(out, x), cosines, sines, true);
  compute::map(ctx,
               formulas::partial_rope{.a = a,
                                      .b = b,
                                      .cos_a = half_of(ctx, cosines, a, 0),
                                      .cos_b = half_of(ctx, cosines, a, 1),
                                      .sin_a = half_of(ctx, sines, a, 0),
                                      .sin_b = half_of(ctx, sines, a, 1)},
               {.a = first, .b = second});
}

void fused_partial_rope_grad(const Context& ctx, In cosines, In sines, In dout, Out dx) {
  const auto [da, db, a, b] = pairs_of(ctx, *ctx.output_like(dx, dout), ctx.view(dout), cosines, sines, false);
  compute::map(ctx,
               formulas::partial_rope{.a = a,
                                      .b = b,
                                      .cos_a = half_of(ctx, cosines, a, 0),
                                      .cos_b = half_of(ctx, cosines, a, 1),
                                      .sin_a = half_of(ctx, sines, a, 0),
                                      .sin_b = half_of(ctx, sines, a, 1),
                                      .formula = formulas::partial_rope::grad()},
               {.a = da, .b = db});
}

const KernelGroup kRopeKernels([](Registry& registry) {
  registry.add<"fused_rotary_position_embedding", rope>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_rotary_position_embedding_grad", rope_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_partial_rope", fused_partial_rope>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_partial_rope_grad", fused_partial_rope_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
