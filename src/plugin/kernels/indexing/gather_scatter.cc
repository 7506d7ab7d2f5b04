// Gathering and scattering by an index tensor.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/index/histogram.h"
#include "compute/index/indices.formula.h"
#include "compute/index/scatter_reduce.h"
#include "compute/map/map.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/manipulation/concat.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Merge;
using compute::Negative;
using compute::Selection;

// Whole slices along an axis, as [before, indices, after].
Selection slices(const Context& ctx, const View& x, int64_t axis, const View& index,
                 Negative negative = Negative::kWraps) {
  return compute::select_along(ctx, x.around(normalize_axis(axis, x.rank())), 1, index.flat().around(0), negative);
}

// A dense tensor with an element for each that is selected.
View shaped_as(const Selection& selection, const View& view) { return view.reshaped(selection.shape()); }

void gather_into(const Context& ctx, const Selection& from, const View& to) {
  compute::gather(ctx, from, shaped_as(from, to));
}

void gather_back(const Context& ctx, const Selection& to, In dout) {
  compute::add_to_zeros(ctx, to, shaped_as(to, ctx.view(dout)));
}

void index_select(const Context& ctx, In x, In index, int axis, Out out) {
  Dims shape = shape_of(x);
  shape[normalize_axis(axis, shape.size())] = index.numel();
  gather_into(ctx, slices(ctx, ctx.view(x), axis, ctx.view(index)), ctx.output(out, x.dtype(), shape));
}

void index_select_grad(const Context& ctx, In x, In index, In dout, int axis, Out dx) {
  gather_back(ctx, slices(ctx, ctx.zeros(dx, dout.dtype(), x), axis, ctx.view(index)), dout);
}

// A 0-d index drops the axis.
void gather(const Context& ctx, In x, In index, const Scalar& axis, Out out) {
  index_select(ctx, x, index, axis.to<int>(), out);
  Dims shape = shape_of(*out);
  if (index.dims().size() == 0 && !shape.empty()) shape.erase(normalize_axis(axis.to<int>(), shape.size()));
  ctx.output(out, x.dtype(), shape);
}

void gather_grad(const Context& ctx, In x, In index, In dout, const Scalar& axis, Out dx) {
  index_select_grad(ctx, x, index, dout, axis.to<int>(), dx);
}

// The padding's row is zero, and learns nothing.
Selection rows_for(const Context& ctx, const View& table, In ids, int64_t padding) {
  const View given = ctx.view(ids);
  if (padding < 0) return slices(ctx, table, 0, given, Negative::kIsFault);
  return slices(ctx, table, 0, compute::unless_ignored(ctx, given, padding, table.shape[0]), Negative::kSelectsNothing);
}

void embedding(const Context& ctx, In ids, In table, int64_t padding, Out out) {
  gather_into(ctx, rows_for(ctx, ctx.view(table), ids, padding), ctx.output(out, table.dtype()));
}

void embedding_grad(const Context& ctx, In ids, In table, In dout, int64_t padding, Out dtable) {
  gather_back(ctx, rows_for(ctx, ctx.zeros(dtable, dout.dtype(), table), ids, padding), dout);
}

void index_add(const Context& ctx, In x, In index, In value, int axis, Out out) {
  const Selection to = slices(ctx, ctx.output_from(out, x), axis, ctx.view(index));
  compute::scatter(ctx, to, shaped_as(to, ctx.view(value)), {.merge = Merge::kSum});
}

void index_add_grad(const Context& ctx, In index, In value, In dout, int axis, Out dx, Out dvalue) {
  if (const Output to = ctx.output_like(dvalue, value))
    gather_into(ctx, slices(ctx, ctx.view(dout), axis, ctx.view(index)), *to);
  if (dx != nullptr) ctx.assign(dx, dout);
}

// There may be more updates than indices.
View used_updates(const Selection& selection, const View& updates) {
  const Dims shape = selection.shape();
  return updates.flat().sliced(0, 0, compute::product(shape)).reshaped(shape);
}

// Without `overwrite`, a row's updates add up, but what it held is still lost.
void scatter(const Context& ctx, In x, In index, In updates, bool overwrite, Out out) {
  // A 0-d index may come with a bare row.
  const Dims rows = shape_of(updates), table = shape_of(x);
  const int skipped = index.dims().size() == 0 && rows.size() < table.size() ? 0 : 1;
  require((!table.empty() && rows.size() >= skipped &&
           std::ranges::equal(std::span(rows).subspan(skipped), std::span(table).subspan(1)) &&
           (skipped == 0 || rows[0] >= index.numel())) ||
              index.numel() == 0 || x.numel() == 0,
          "updates of shape {} do not fit {} rows of shape {}", rows, index.numel(), table);
  const Selection to = slices(ctx, ctx.output_from(out, x), 0, ctx.view(index));
  compute::scatter(ctx, to, used_updates(to, ctx.view(updates)),
                   {.merge = overwrite ? Merge::kLast : Merge::kSum, .with_old = false});
}

void scatter_grad(const Context& ctx, In index, In updates, In dout, bool /*overwrite*/, Out dx, Out dupdates) {
  const View gradient = ctx.view(dout);
  const Selection written = slices(ctx, gradient, 0, ctx.view(index));
  if (dupdates != nullptr)
    compute::gather(ctx, written, used_updates(written, ctx.zeros(dupdates, dout.dtype(), updates)));
  if (dx != nullptr) compute::erase(ctx, written.moved(gradient, ctx.output_from(dx, dout)));
}

// The last axis of `index` holds coordinates.
Selection points(const Context& ctx, const View& x, In index) {
  const View given = ctx.view(index).with_rank(1);
  const Temporary all = given.dense() ? Temporary{given, nullptr} : compute::cloned(ctx, given);
  const int64_t count = compute::product({all.shape.begin(), all.shape.end() - 1});
  const View listed = all.reshaped({count, all.shape.back()});
  if (listed.shape[1] == 0) {  // each point is the whole tensor
    Dims shape = Dims::filled(x.rank() + 1, 1);
    shape[0] = count;
    return compute::select_along(ctx, x.unsqueezed(0), 0, Operand::position(shape, Dims::filled(shape.size(), 0)));
  }
  compute::FixedVector<View, compute::kMaxRank> coordinates;
  for (int64_t i = 0; i < listed.shape[1]; ++i) coordinates.push_back(listed.at(1, i));
  return compute::select_block(ctx, x, 0, coordinates);
}

void gather_nd(const Context& ctx, In x, In index, Out out) {
  gather_into(ctx, points(ctx, ctx.view(x), index), ctx.output(out, x.dtype()));
}

void gather_nd_grad(const Context& ctx, In x, In index, In dout, Out dx) {
  gather_back(ctx, points(ctx, ctx.zeros(dx, dout.dtype(), x), index), dout);
}

void scatter_nd_add(const Context& ctx, In x, In index, In updates, Out out) {
  const Selection to = points(ctx, ctx.output_from(out, x), index);
  compute::scatter(ctx, to, shaped_as(to, ctx.view(updates)), {.merge = Merge::kSum});
}

void scatter_nd_add_grad(const Context& ctx, In index, In updates, In dout, Out dx, Out dupdates) {
  if (const Output to = ctx.output_like(dupdates, updates)) gather_into(ctx, points(ctx, ctx.view(dout), index), *to);
  if (dx != nullptr) ctx.assign(dx, dout);
}

// The corner of a tensor that an index covers, on all axes but one.
View corner(View view, const Dims& shape, int except = -1) {
  view = view.with_rank(1);
  require(view.rank() == std::max(shape.size(), 1), "an index of shape {} does not fit shape {}", shape, view.shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis != except) view = view.sliced(axis, 0, shape[axis]);
  }
  return view;
}

Selection elements(const Context& ctx, const View& x, In index, int axis) {
  axis = normalize_axis(axis, x.rank());
  return compute::select_along(ctx, corner(x, shape_of(index), axis), axis, ctx.view(index));
}

void take_along_axis(const Context& ctx, In x, In index, int axis, Out out) {
  gather_into(ctx, elements(ctx, ctx.view(x), index, axis), ctx.output(out, x.dtype(), shape_of(index)));
}

void take_along_axis_grad(const Context& ctx, In x, In index, In dout, int axis, Out dx) {
  gather_back(ctx, elements(ctx, ctx.zeros(dx, dout.dtype(), x), index, axis), dout);
}

void index_sample(const Context& ctx, In x, In index, Out out) { take_along_axis(ctx, x, index, 1, out); }

void index_sample_grad(const Context& ctx, In x, In index, In dout, Out dx) {
  take_along_axis_grad(ctx, x, index, dout, 1, dx);
}

compute::ScatterReduce::Kind reduction_named(Text name) {
  using Kind = compute::ScatterReduce::Kind;
  if (name == "assign") return Kind::kAssign;
  if (name == "add") return Kind::kSum;
  if (name == "mean") return Kind::kMean;
  if (name == "mul" || name == "multiply") return Kind::kProduct;
  require(name == "amax" || name == "amin", "there is no reduction '{}'", name);
  return name == "amax" ? Kind::kMax : Kind::kMin;
}

void put_along_axis(const Context& ctx, In x, In index, In value, int axis, Text reduce, bool include_self, Out out) {
  const View values = corner(ctx.view(value), shape_of(index));
  const View to = ctx.output_from(out, x);
  compute::scatter_reduce(ctx,
                          {reduction_named(reduce), include_self, ctx.view(index), normalize_axis(axis, to.rank())},
                          values, corner(to, shape_of(index), normalize_axis(axis, to.rank())));
}

void put_along_axis_grad(const Context& ctx, In x, In index, In value, In out, In dout, int axis, Text reduce,
                         bool include_self, Out dx, Out dvalue) {
  axis = normalize_axis(axis, x.dims().size());
  const Dims shape = shape_of(index);
  const auto touched = [&](const View& view) { return corner(view, shape, axis); };
  compute::scatter_reduce_grad(
      ctx, {reduction_named(reduce), include_self, ctx.view(index), axis}, touched(ctx.view(x)),
      corner(ctx.view(value), shape), touched(ctx.view(out)), touched(ctx.view(dout)),
      dx != nullptr ? Output(touched(ctx.output_from(dx, dout))) : std::nullopt,
      dvalue != nullptr ? Output(corner(ctx.zeros(dvalue, dout.dtype(), value), shape)) : std::nullopt);
}

// For each slice of the result, which slice it repeats.
Temporary origins(const Context& ctx, In x, In repeats, int axis, int64_t size) {
  const int64_t length = x.dims()[normalize_axis(axis, x.dims().size())];
  require(repeats.numel() == length, "{} repeats do not fit axis {} of shape {}", repeats.numel(), axis, shape_of(x));
  const Temporary ends =
      compute::mapped(ctx, "n, limit, faults => where(check_index(faults, n, limit, -1), n, 0)",
                      {ctx.view(repeats).flat(), INT64_MAX, Operand::faults()}, DType::kInt64, DType::kInt64);
  compute::running_sum(ctx, {}, ends.around(0), ends.around(0));
  const int64_t total = length == 0 ? 0 : ctx.read(ends.at(0, length - 1));
  require(size < 0 || size == total, "output_size is {}, but the repeats make {}", size, total);
  Temporary index = compute::arange(ctx, total);
  compute::search_sorted(ctx, ends, index, true, index);
  return index;
}

void repeat_by_tensor(const Context& ctx, In x, In repeats, int axis, int64_t size, Out out) {
  const Temporary index = origins(ctx, x, repeats, axis, size);
  Dims shape = shape_of(x);
  shape[normalize_axis(axis, shape.size())] = index.size();
  gather_into(ctx, slices(ctx, ctx.view(x), axis, index), ctx.output(out, x.dtype(), shape));
}

void repeat_by_tensor_grad(const Context& ctx, In x, In repeats, In dout, int axis, int64_t size, Out dx) {
  gather_back(ctx, slices(ctx, ctx.zeros(dx, dout.dtype(), x), axis, origins(ctx, x, repeats, axis, size)), dout);
}

// Row i of the result is row i of the tensor that the index names.
Selection chosen_rows(const Context& ctx, const View& stacked, In index) {
  const View rows = stacked.around(1).sliced(1, 0, index.numel());
  return compute::select_along(ctx, rows, 0, ctx.view(index).flat().around(0), Negative::kIsFault);
}

void multiplex(const Context& ctx, Ins tensors, In index, Out out) {
  DenseTensor stacked;
  stack(ctx, tensors, 0, &stacked);
  gather_into(ctx, chosen_rows(ctx, ctx.view(stacked), index), ctx.output(out, stacked.dtype()));
}

void multiplex_grad(const Context& ctx, In index, In dout, Outs gradients) {
  const View gradient = ctx.view(dout).around(0);
  const Temporary chosen = ctx.temporary(DType::kBool, {1, index.numel(), 1});
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] == nullptr) continue;
    compute::map(ctx, "x, y => x == y", {ctx.view(index).reshaped(chosen.shape), i}, {chosen});
    const View to = ctx.output(gradients[i], dout.dtype()).around(0);
    compute::zero(ctx, to);
    compute::choose(ctx, chosen, gradient, constant(ctx, 0, dout.dtype()), to.sliced(1, 0, index.numel()));
  }
}

void one_hot(const Context& ctx, In x, const Scalar& classes, Out out) {
  Dims shape = shape_of(x);
  shape.push_back(classes.to<int64_t>());
  require(shape.back() > 0 || x.numel() == 0, "needs at least one class, but got {}", shape.back());
  const View to = ctx.output(out, DataType::FLOAT32, shape);
  compute::map(ctx, "label, column, size, faults => number(check_index(faults, label, size, -1) & (label == column))",
               {ctx.view(x).unsqueezed(to.rank() - 1), Operand::index_along(shape, to.rank() - 1), shape.back(),
                Operand::faults()},
               {to}, DType::kInt64);
}

void shard_index(const Context& ctx, In x, int count, int shards, int shard, int ignored, Out out) {
  require(count > 0 && shard >= 0 && shard < shards, "there is no shard {} among {} of {} indices", shard, shards,
          count);
  const int64_t size = compute::ceil_div(count, shards);
  compute::map(ctx,
               formulas::shard_index{
                   .index = ctx.view(x), .count = count, .first = shard * size, .size = size, .ignored = ignored},
               {.index = ctx.output_like(out, x)}, DType::kInt64);
}

// A row's gradient is the mean over its uses, not their sum.
void embedding_with_scaled_gradient_grad(const Context& ctx, In ids, In table, In dout, int64_t padding, Out dtable) {
  const View to = *ctx.output_like(dtable, table);
  const Temporary sums = ctx.temporary(working_type(to.dtype), to.shape),
                  uses = ctx.temporary(DType::kInt64, {to.shape[0]});
  compute::zero(ctx, sums);
  const Selection rows = rows_for(ctx, sums, ids, padding);
  compute::add_to_zeros(ctx, rows, shaped_as(rows, compute::with_dtype(ctx, ctx.view(dout), sums.dtype)));
  compute::histogram(ctx, compute::unless_ignored(ctx, ctx.view(ids).flat(), padding, to.shape[0]), std::nullopt, uses);
  compute::map(ctx, "sum, uses => sum / larger(uses, 1)",
               {sums.parts(), is_complex(to.dtype) ? uses.unsqueezed(1).unsqueezed(2) : uses.unsqueezed(1)},
               {to.parts()});
}

void embedding_grad_add_to(const Context& ctx, In ids, In sums, In dout, Out out) {
  const Selection rows = rows_for(ctx, ctx.output_from(out, sums), ids, -1);
  compute::scatter(ctx, rows, shaped_as(rows, compute::with_dtype(ctx, ctx.view(dout), rows.base.dtype)),
                   {.merge = Merge::kSum});
}

const KernelGroup kGatherScatterKernels([](Registry& registry) {
  constexpr DTypes kSummable = kReals | kComplex;
  registry.add<"index_select", index_select>(kAllTypes);
  registry.add<"index_select_grad", index_select_grad>(kSummable);
  registry.add<"gather", gather>(kAllTypes);
  registry.add<"gather_grad", gather_grad>(kSummable);
  registry.add<"embedding", embedding>(kAllTypes);
  registry.add<"embedding_grad", embedding_grad>(kSummable);
  registry.add<"index_add", index_add>(kSummable);
  registry.add<"index_add_grad", index_add_grad>(kSummable);
  registry.add<"scatter", scatter>(kAllTypes);
  registry.add<"scatter_grad", scatter_grad>(kAllTypes);
  registry.add_for_views<"gather_nd", gather_nd>(kAllTypes);
  registry.add<"gather_nd_grad", gather_nd_grad>(kSummable);
  registry.add<"scatter_nd_add", scatter_nd_add>(kSummable);
  registry.add<"scatter_nd_add_grad", scatter_nd_add_grad>(kSummable);
  registry.add<"take_along_axis", take_along_axis>(kAllTypes);
  registry.add<"take_along_axis_grad", take_along_axis_grad>(kSummable);
  registry.add<"index_sample", index_sample>(kAllTypes);
  registry.add<"index_sample_grad", index_sample_grad>(kSummable);
  registry.add<"put_along_axis", put_along_axis>(kReals);
  registry.add<"put_along_axis_grad", put_along_axis_grad>(kNumbers);
  registry.add<"repeat_interleave_with_tensor_index", repeat_by_tensor>(kAllTypes);
  registry.add<"repeat_interleave_with_tensor_index_grad", repeat_by_tensor_grad>(kSummable);
  registry.add<"multiplex", multiplex>(kAllTypes);
  registry.add<"multiplex_grad", multiplex_grad>(kAllTypes);
  registry.add<"one_hot", one_hot>(kIntegers);
  registry.add<"shard_index", shard_index>(kIndices);
  registry.add<"embedding_with_scaled_gradient_grad", embedding_with_scaled_gradient_grad>(kFloats | kComplex);
  registry.add<"embedding_grad_add_to", embedding_grad_add_to>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
