#include "plugin/kernels/sparse/pattern.h"

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/index/indices.formula.h"
#include "compute/map/map.h"
#include "compute/ranking/groups.h"
#include "compute/ranking/unique.h"
#include "compute/scan/nonzero.h"
#include "compute/sort/search.h"

namespace paddle_opencl::plugin {
namespace {

void add_axis(const Context& ctx, const Operand& before, const View& index, int64_t size, const View& positions) {
  compute::map(ctx, formulas::add_coordinate{.position = before, .index = index, .size = size}, {.position = positions},
               DType::kInt64);
}

// The batch, the rows and the columns.
std::array<int64_t, 3> as_matrices(const Dims& shape) {
  require(shape.size() == 2 || shape.size() == 3, "a CSR tensor has 2 or 3 axes, not shape {}", shape);
  return {shape.size() == 3 ? shape[0] : 1, shape[shape.size() - 2], shape.back()};
}

phi::DDim to_paddle(const Dims& shape) { return {shape.begin(), shape.size()}; }

}  // namespace

Pattern pattern_of(const Context& ctx, const Coo& x) {
  const View indices = ctx.strided(x.indices());
  const Dims shape = whole_shape(x);
  require(indices.rank() == 2 && indices.shape[0] >= 1 && indices.shape[0] <= shape.size() &&
              x.values().dims().size() > 0 && indices.shape[1] == x.values().dims()[0],
          "indices of shape {} and values of shape {} do not make a tensor of shape {}", indices.shape,
          shape_of(x.values()), shape);
  Pattern pattern{{shape.begin(), shape.begin() + indices.shape[0]},
                  ctx.temporary(DType::kInt64, {indices.shape[1]}),
                  x.indices().dtype()};
  compute::product(pattern.shape);  // or positions would overflow
  for (int axis = 0; axis < pattern.shape.size(); ++axis) {
    add_axis(ctx, axis == 0 ? Operand(0) : Operand(pattern.positions), indices.at(0, axis), shape[axis],
             pattern.positions);
  }
  return pattern;
}

// Each matrix's row starts count from 0.
Pattern pattern_of(const Context& ctx, const Csr& x) {
  const auto [batch, rows, columns] = as_matrices(whole_shape(x));
  Pattern pattern{whole_shape(x), ctx.temporary(DType::kInt64, {x.cols().numel()}), x.cols().dtype()};
  if (pattern.count() == 0) return pattern;
  require(x.crows().numel() == batch * (rows + 1) && x.values().numel() == pattern.count(),
          "{} crows, {} cols and {} values do not make a tensor of shape {}", x.crows().numel(), pattern.count(),
          x.values().numel(), pattern.shape);
  const View starts = ctx.view(x.crows()).reshaped({batch, rows + 1});
  const Temporary lengths =
      compute::mapped(ctx, "start, end => end - start", {starts.sliced(1, 0, rows), starts.sliced(1, 1, rows)},
                      DType::kInt64, DType::kInt64);
  add_axis(ctx, 0, compute::runs_of(ctx, lengths.flat(), pattern.count()).owners, batch * rows, pattern.positions);
  add_axis(ctx, pattern.positions, ctx.view(x.cols()), columns, pattern.positions);
  return pattern;
}

View values_of(const Context& ctx, In values) {
  const View view = ctx.view(values).with_rank(1);
  return view.reshaped({view.shape[0], view.around(0).shape[2]});
}

Entries coalesced(const Context& ctx, const Entries& entries) {
  const compute::Distinct distinct = compute::distinct_columns(ctx, entries.pattern.positions.unsqueezed(0), true);
  Entries result{entries.pattern,
                 ctx.temporary(entries.values.dtype, {distinct.first.size(), entries.values.shape[1]})};
  result.pattern.positions = compute::take_along_last(ctx, entries.pattern.positions, distinct.first);
  compute::add_to_zeros(ctx, compute::select_along(ctx, result.values, 0, distinct.inverse.unsqueezed(1)),
                        entries.values);
  return result;
}

Temporary values_at(const Context& ctx, const Entries& entries, const View& positions) {
  Temporary values = ctx.temporary(entries.values.dtype, {positions.size(), entries.values.shape[1]});
  if (entries.pattern.count() == 0) {
    compute::zero(ctx, values);
    return values;
  }
  const Temporary places = ctx.temporary(DType::kInt64, positions.shape);
  compute::search_sorted(ctx, entries.pattern.positions.sliced(0, 0, entries.pattern.count() - 1), positions, false,
                         places);
  compute::map(ctx, "place, found, sought => where(found == sought, place, -1)",
               {places, compute::take_along_last(ctx, entries.pattern.positions, places), positions}, {places});
  compute::gather(
      ctx, compute::select_along(ctx, entries.values, 0, places.unsqueezed(1), compute::Negative::kSelectsNothing),
      values);
  return values;
}

Out with_pattern(const Context& ctx, const Pattern& sorted, const Dims& shape, Coo* out) {
  compute::cast(ctx, compute::coordinates_of(ctx, sorted.positions, sorted.shape).swapped(0, 1),
                ctx.output(out->mutable_indices(), sorted.index_dtype, {sorted.shape.size(), sorted.count()}));
  out->set_dims(to_paddle(shape));
  out->SetCoalesced(true);
  return out->mutable_values();
}

Out with_pattern(const Context& ctx, const Pattern& sorted, const Dims& shape, Csr* out) {
  const auto [batch, rows, columns] = as_matrices(shape);
  require(sorted.shape == shape, "only a tensor whose axes are all sparse can become CSR");
  const Temporary firsts = ctx.temporary(DType::kInt64, {batch, rows + 1}),
                  starts = ctx.temporary(DType::kInt64, firsts.shape);
  compute::map(ctx, "i => i", {Operand::position(firsts.shape, {rows * columns, columns})}, {firsts});
  compute::search_sorted(ctx, sorted.positions, firsts.flat(), false, starts.flat());
  compute::map(ctx, "x, y => x - y", {starts, starts.sliced(1, 0, 1)},
               {ctx.output(out->mutable_crows(), sorted.index_dtype, {starts.size()}).reshaped(starts.shape)});
  compute::map(ctx, "x, y => modulo(x, y)", {sorted.positions, columns},
               {ctx.output(out->mutable_cols(), sorted.index_dtype, {sorted.count()})});
  out->set_dims(to_paddle(shape));
  return out->mutable_values();
}

// Submanifold convolutions keep their tables with the tensor.
Out with_pattern_of(const Coo& x, Coo* out) {
  *out->mutable_indices() = x.indices();
  out->set_dims(x.dims());
  out->SetCoalesced(x.coalesced());
  out->SetIndicesDict(x.GetIndicesDict());
  out->SetKmaps(x.GetKmaps());
  out->mutable_values()->Resize(x.values().dims());
  return out->mutable_values();
}

Out with_pattern_of(const Csr& x, Csr* out) {
  *out->mutable_crows() = x.crows();
  *out->mutable_cols() = x.cols();
  out->set_dims(x.dims());
  out->mutable_values()->Resize(x.values().dims());
  return out->mutable_values();
}

View new_values(const Context& ctx, Out values, DataType dtype, const Pattern& pattern, const Dims& shape) {
  Dims sizes(shape.begin() + pattern.shape.size(), shape.end());
  sizes.insert(0, pattern.count());
  ctx.output(values, dtype, sizes);
  return values_of(ctx, *values);
}

}  // namespace paddle_opencl::plugin
