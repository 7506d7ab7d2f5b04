#include "plugin/kernels/attention/attention_call.h"

#include <cmath>
#include <functional>

#include "compute/attention/spans.formula.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

// Entries of a batch that differ only in their values share their weights, and so what dropout does to those. Each then
// runs as the first. `run` gets a form, and a function that narrows its other tensors alike.
void in_parts(const Layout& layout, const Attention& form, const auto& run) {
  const bool shares_dropout = form.dropout > 0 && layout.packed < 0 && form.q.strides[0] == 0 &&
                              form.k.strides[0] == 0 && (!form.mask || form.mask->with_rank(4).shape[0] == 1);
  if (!shares_dropout) return run(form, std::identity{});
  for (int64_t i = 0; i < form.q.shape[0]; ++i) {
    const auto entry = [i](const View& view) { return view.sliced(0, i, 1); };
    Attention part = form;
    for (View* each : {&part.q, &part.k, &part.v}) *each = entry(*each);
    run(part, entry);
  }
}

// CUDA's kernels take only the address, so PaddleFormers passes the logarithms' bytes as a view of twice as many
// bfloat16.
View saved_log_sums(const Context& ctx, In saved, const View& q) {
  View sums = ctx.view(saved).with_rank(3);
  const DType wide = math_type(q.dtype);
  if (sums.shape[2] * size_of(sums.dtype) == q.shape[2] * size_of(wide)) {
    sums.dtype = wide;
    sums.shape[2] = q.shape[2];
    sums.strides = compute::dense_strides(sums.shape);
  }
  return sums.sliced(2, 0, q.shape[2]);
}

void stretch(View& view, int axis, int64_t size) {
  if (view.shape[axis] != 1) return;
  view.shape[axis] = size;
  view.strides[axis] = 0;
}

}  // namespace

Layout Layout::of_packed(const Context& ctx, In query_ends) {
  require(query_ends.numel() > 0, "cu_seqlens_q is empty");
  return {ctx, query_ends.numel() - 1};
}

View Layout::operator()(const View& view) const {
  require(packed < 0 ? view.rank() == 4 : view.rank() == 3 || (view.rank() == 4 && view.shape[0] == 1),
          "needs tensors of {} axes, but got shape {}", packed < 0 ? 4 : 3, view.shape);
  return shared(view.with_rank(4).swapped(1, 2));
}

View Layout::shared(View view) const {
  if (packed < 0) return view;
  view.shape[0] = packed;
  view.strides[0] = 0;
  return view;
}

View Layout::output(Out out, DataType dtype, const Dims& shape) const {
  const View result = ctx.output(out, dtype, shape);
  if (packed >= 0 || padded) compute::zero(ctx, result);
  return result;
}

Attention Layout::form(const View& q, const View& k, const View& v, bool causal, double dropout, Maybe mask) const {
  const View queries = (*this)(q);
  return {.q = queries,
          .k = (*this)(k),
          .v = (*this)(v),
          .scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(queries.shape[3], 1))),
          .causal = causal,
          .mask = ctx.view(mask),
          .dropout = dropout};
}

void pack(const Context& ctx, Attention& form, const Packing& queries, const Packing& keys,
          const std::optional<Operand>& shift) {
  const int64_t batch = form.q.shape[0];
  require(keys.ends.numel() == batch + 1, "cu_seqlens_q has {} entries, but cu_seqlens_k has {}", batch + 1,
          keys.ends.numel());
  form.most_queries = queries.longest.to<int64_t>();
  form.most_keys = keys.longest.to<int64_t>();
  require(form.most_queries >= 0 && form.most_keys >= 0, "max_seqlen_q and max_seqlen_k cannot be negative");
  compute::Operands bounds;
  for (const Packing* side : {&queries, &keys}) {
    const View ends = ctx.view(side->ends).flat();
    bounds.push_back(side->padded ? Operand::position({batch}, {side->longest.to<int64_t>()})
                                  : ends.sliced(0, 0, batch));
    bounds.push_back(side->used != nullptr ? Operand(0) : ends.sliced(0, 0, batch));
    bounds.push_back(side->used != nullptr ? ctx.view(*side->used).reshaped({batch}) : ends.sliced(0, 1, batch));
  }
  const Temporary table = ctx.temporary(DType::kInt64, {5, batch});
  compute::map(ctx,
               formulas::packed_span{.first_query = bounds[0],
                                     .query_start = bounds[1],
                                     .query_end = bounds[2],
                                     .first_key = bounds[3],
                                     .key_start = bounds[4],
                                     .key_end = bounds[5]},
               {.first_query = table.at(0, 0),
                .queries = table.at(0, 1),
                .first_key = table.at(0, 2),
                .keys = table.at(0, 3),
                .causal_shift = table.at(0, 4)},
               DType::kInt64);
  form.spans = compute::make_spans(
      ctx, form, {table.at(0, 0), table.at(0, 1), table.at(0, 2), table.at(0, 3), shift.value_or(table.at(0, 4))});
}

void broadcast(Attention& form) {
  const Dims masked = form.mask ? form.mask->with_rank(4).shape : Dims::filled(4, 1);
  for (const int64_t batch : {form.q.shape[0], form.k.shape[0], form.v.shape[0], masked[0]}) {
    for (View* each : {&form.q, &form.k, &form.v}) {
      if (batch != 1) stretch(*each, 0, batch);
    }
  }
  stretch(form.q, 2, masked[2]);
  stretch(form.k, 2, masked[3]);
  form.most_queries = form.q.shape[2];
  form.most_keys = form.k.shape[2];
}

void align_to_start(const Context& ctx, Attention& form) {
  if (form.causal && form.most_queries != form.most_keys)
    form.spans = compute::make_spans(ctx, form, {0, form.most_queries, 0, form.most_keys, 0});
}

void forward(const Layout& layout, Attention form, Dims q, const ForwardOutputs& to, const Seeds& seeds) {
  const Context& ctx = layout.ctx;
  if (form.dropout == 0) {  // which tells the gradient, as that is not told of is_test
    if (to.random_state != nullptr) ctx.output(to.random_state, DataType::INT64, {0});
  } else if (seeds.fixed != nullptr) {
    require(seeds.fixed->dtype() == DataType::INT64 && seeds.fixed->numel() == 2,
            "fixed_seed_offset must be two int64");
    form.random_state = ctx.output_from(to.random_state, *seeds.fixed);
  } else {
    const auto state =
        seeds.generator.empty() ? next_state(ctx) : next_state(ctx, *phi::GetRandomSeedGenerator(seeds.generator));
    form.random_state = ctx.output(to.random_state, DataType::INT64, {2});
    compute::store_state(ctx, state, form.random_state);
  }
  q.back() = form.v.shape[3];
  const Dims& all = form.q.shape;
  const DataType dtype = paddle_type(form.q.dtype);
  const Dims sums = layout.packed < 0 ? Dims{all[0], all[1], all[2]} : Dims{all[1], all[2]};
  const View log_sums = layout.shared(layout.output(to.log_sums, wide_type(dtype), sums).with_rank(3));
  const View out = layout(layout.output(to.out, dtype, q));
  Output weights;
  if (to.weights != nullptr)
    weights = ctx.output(to.weights, dtype, {all[0], all[1], form.most_queries, form.most_keys});
  in_parts(layout, form, [&](const Attention& part, const auto& of) {
    compute::attend(ctx, part, of(out), of(log_sums));
    if (weights) compute::attention_weights(ctx, part, of(log_sums), of(*weights));
  });
}

void backward(const Layout& layout, Attention form, const Saved& saved, const std::array<View, 3>& gradients,
              const Output& dmask) {
  const Context& ctx = layout.ctx;
  if (saved.random_state == nullptr || saved.random_state->numel() != 2) form.dropout = 0;
  if (form.dropout > 0) form.random_state = ctx.view(*saved.random_state);
  const View log_sums = layout.shared(saved_log_sums(ctx, saved.log_sums, form.q));
  in_parts(layout, form, [&](const Attention& part, const auto& of) {
    compute::attend_grad(ctx, part, of(layout(ctx.view(saved.out))), of(log_sums),
                         {.dout = of(layout(ctx.view(saved.dout))),
                          .dq = of(layout(gradients[0])),
                          .dk = of(layout(gradients[1])),
                          .dv = of(layout(gradients[2])),
                          .dmask = dmask});
  });
}

QkvGradients::QkvGradients(const Layout& layout, const std::array<const DenseTensor*, 3>& inputs,
                           const std::array<Out, 3>& gradients) {
  for (size_t i = 0; i < views.size(); ++i) {
    views.at(i) = layout.output(gradients.at(i) != nullptr ? gradients.at(i) : &unwanted_.at(i), inputs.at(i)->dtype(),
                                shape_of(*inputs.at(i)));
  }
}

}  // namespace paddle_opencl::plugin
