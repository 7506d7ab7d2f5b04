// Attention for servers, over a cache in pages.

#include "compute/attention/paged.h"
#include "compute/copy/cast.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/quantization/quantized_output.h"

namespace paddle_opencl::plugin {
namespace {

// The table has a value for each pair of features, or else for each feature.
View rotary_table(const View& table, int64_t batch, int64_t size, bool halves) {
  require(table.rank() == 5 && table.shape[0] == 2 && (table.shape[1] == 1 || table.shape[1] >= batch) &&
              table.shape[3] == 1 && (table.shape[4] == size || table.shape[4] == size / 2),
          "rope_emb must be [2, 1 or {}, positions, 1, {} or {}], but is {}", batch, size / 2, size, table.shape);
  const View pairs = table.at(3, 0).sliced(3, 0, size / 2, halves || table.shape[4] < size ? 1 : 2);
  return pairs.sliced(1, 0, std::min(batch, pairs.shape[1])).broadcast_to({2, batch, table.shape[2], size / 2});
}

void block_multihead_attention(const Context& ctx, In qkv, In keys, In values, In prompt_lengths, In earlier, In counts,
                               In /*padding_offsets*/, In /*cum_offsets*/, In starts, In /*key_starts*/, In table,
                               Maybe prefix_keys, Maybe prefix_values, Maybe rotary, Maybe prompt_mask,
                               Maybe token_mask, Maybe key_gains, Maybe value_gains, Maybe key_inverses,
                               Maybe value_inverses, Maybe qkv_scales, Maybe bias, Maybe shift, Maybe smooth,
                               Maybe longest_prompt, Maybe /*longest_earlier*/, int /*max_seq_len*/, int page_size,
                               bool halves, bool dynamic, int rounding, float high, float low, float scale,
                               Text compute_dtype, float /*rope_theta*/, Out out, Out qkv_out, Out keys_out,
                               Out values_out) {
  const DataType dtype = compute_type(qkv, compute_dtype);
  const Dims pool = shape_of(keys);
  require(pool.size() == 4 && pool[2] == page_size && pool[3] > 0 && pool[3] % 2 == 0 && shape_of(values) == pool,
          "the caches must be [pages, heads, block_size={}, an even size], but are {} and {}", page_size, pool,
          shape_of(values));
  const DataType stored = key_gains ? DataType::UINT8 : dtype;
  require(keys.dtype() == stored && values.dtype() == stored, "the caches must be {}", info(dtype_of(stored)).name);
  const int64_t batch = counts.numel();
  require(table.dims().size() == 2 && table.dims()[0] >= batch && prompt_lengths.numel() == batch &&
              earlier.numel() == batch && starts.numel() > batch,
          "block_tables, cu_seqlens_q and the lengths do not all have {} sequences", batch);
  const Temporary pages = compute::with_dtype(ctx, ctx.view(table).sliced(0, 0, batch), DType::kInt32);

  const int64_t tokens = qkv.dims()[0];
  const Dims row{shape_of(qkv).back() / pool[3], pool[3]};
  require(row[0] > 2 * pool[1], "qkv {} has too few heads for a cache {}", shape_of(qkv), pool);
  Temporary all{ctx.view(qkv).reshaped({tokens, row[0], row[1]}), nullptr};
  if (bias || qkv_scales || qkv.dtype() != dtype) {
    const View given = all;
    all = ctx.temporary(math_type(dtype_of(dtype)), given.shape);
    compute::map(ctx, "x, scale, bias => x * scale + bias",
                 {given, ctx.view_or(qkv_scales, row, 1), ctx.view_or(bias, row, 0)}, {all}, all.dtype);
  }
  ctx.assign(qkv_out, qkv);

  compute::PagedStep step{
      .cache = {.keys = ctx.output_from(keys_out, keys), .values = ctx.output_from(values_out, values), .table = pages},
      .qkv = all,
      .dtype = dtype_of(dtype),
      .starts = ctx.view(starts).flat(),
      .counts = ctx.view(counts).flat(),
      .prompt_lengths = ctx.view(prompt_lengths).flat(),
      .earlier = ctx.view(earlier).flat(),
      .longest_prompt = tokens,
      .neighbours = !halves};
  if (longest_prompt)
    step.longest_prompt = std::clamp<int64_t>(read_scalars(ctx, *longest_prompt).at(0).to<int64_t>(), 0, tokens);
  if (rotary) step.rotary = rotary_table(ctx.view(*rotary), batch, pool[3], halves);
  if (prompt_mask) step.prompt_mask = ctx.view(*prompt_mask);
  if (token_mask) step.token_mask = ctx.view(*token_mask);
  require(prefix_keys.is_initialized() == prefix_values.is_initialized(),
          "pre_key_cache and pre_value_cache come together");
  if (prefix_keys) step.prefix = {ctx.view(*prefix_keys).with_rank(4), ctx.view(*prefix_values).with_rank(4)};
  if (key_gains) {
    const auto by_head = [&](Maybe scales) {
      const Dims shape{dynamic ? batch : 1, pool[1]};
      require(scales && scales->numel() == compute::product(shape), "a quantised cache needs four tensors of {} scales",
              shape);
      return ctx.view(*scales).reshaped(shape);
    };
    step.scales = {.gains = {by_head(key_gains), by_head(value_gains)},
                   .inverses = {by_head(key_inverses), by_head(value_inverses)},
                   .dynamic = dynamic,
                   .ties_to_even = rounding == 0,
                   .low = std::max(low, -128.0F),
                   .high = std::min(high, 127.0F)};
  }
  QuantizedOutput{scale, rounding, high, low, shift.get_ptr(), smooth.get_ptr()}(ctx, dtype, out, [&](const View& y) {
    compute::attend_paged(ctx, step, y.reshaped({tokens, row[0] - 2 * pool[1], row[1]}));
  });
}

// The results are on the host. Only the size of `batch` counts.
void blha_get_max_len(const Context& ctx, In prompt_lengths, In earlier, In batch, Out longest_prompt,
                      Out longest_earlier) {
  const auto of_batch = [&](In lengths) {
    return ctx.view(lengths).flat().sliced(0, 0,
                                           std::min(lengths.numel(), batch.dims().size() > 0 ? batch.dims()[0] : 1));
  };
  const Temporary both = ctx.temporary(DType::kInt32, {2, 1});
  compute::reduce(ctx, "x, y => a = MAX(x), b = MAX(y); larger(a, 0), larger(b, 0)",
                  {of_batch(prompt_lengths), of_batch(earlier)}, compute::only_axis(0),
                  {.per_row = {both.at(0, 0), both.at(0, 1)}});
  const std::vector<int32_t> found = ctx.download<int32_t>(both);
  for (const auto& [out, length] : {std::pair{longest_prompt, found[0]}, std::pair{longest_earlier, found[1]}}) {
    out->Resize({1});
    *ctx.paddle().HostAlloc<int32_t>(out) = length;
  }
}

const KernelGroup kBlockMultiheadAttentionKernels([](Registry& registry) {
  registry.add<"block_multihead_attention", block_multihead_attention>(kFloats | kTypes<DataType::INT32>,
                                                                       {.host_inputs = {24, 25}, .mixed_dtypes = true});
  registry.add<"blha_get_max_len", blha_get_max_len>(
      kIndices, {.host_inputs = {2}, .host_outputs = {0, 1}, .mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
