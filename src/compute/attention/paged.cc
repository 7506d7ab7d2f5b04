#include "compute/attention/paged.h"

#include <cmath>

#include "compute/attention/attention.h"
#include "compute/attention/caches.formula.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

class PagedAttention {
 public:
  PagedAttention(const Target& target, const PagedStep& step) : target_(target), step_(step) { check_sequences(); }

  void plain(const View& out) const {
    const Temporary rotated = target_.temporary(step_.dtype, step_.qkv.shape);
    append(target_, step_.cache, appending(rotated));
    if (step_.prefix) store_prefix();
    zero(target_, out);
    over_pages(queries_of(rotated), out, false);
  }

  void quantized(const CacheScales& scales, const View& out) const {
    const Temporary rotated = target_.temporary(DType::kFloat32, step_.qkv.shape);
    const Temporary owners = target_.temporary(DType::kInt64, {tokens_, 1});
    Append rotating = appending(rotated);
    rotating.stores = false;
    rotating.owners = owners;
    append(target_, step_.cache, rotating);
    const View fresh = rotated.sliced(1, heads_, 2 * key_heads_).split(1, 2);
    if (scales.dynamic) set_scales(scales, fresh, owners);
    const auto by_token = [&](const View& by_sequence) -> Temporary {
      if (!scales.dynamic) return {by_sequence.unsqueezed(2), nullptr};
      Temporary found = target_.temporary(by_sequence.dtype, {tokens_, key_heads_, 1});
      gather(target_, select_along(target_, by_sequence, 0, owners, Negative::kSelectsNothing), found.at(2, 0));
      return found;
    };
    const Temporary levels = target_.temporary(DType::kUInt8, {tokens_, 2 * key_heads_, size_});
    for (int i = 0; i < 2; ++i) to_levels(fresh.at(1, i), by_token(scales.gains.at(i)), levels.split(1, 2).at(1, i));
    append(target_, step_.cache, {.x = levels, .tokens = new_tokens()});
    if (step_.prefix) store_prefix();

    // A head's scale goes into its queries, or its output.
    const auto rescale = [&](const View& from, int which, const View& to) {
      map(target_, "x, y => x * y", {from.split(1, key_heads_), by_token(scales.inverses.at(which)).unsqueezed(2)},
          {to.split(1, key_heads_)});
    };
    const Temporary queries = target_.temporary(DType::kFloat32, out.shape);
    const Temporary sums = target_.temporary(DType::kFloat32, out.shape);
    rescale(queries_of(rotated), 0, queries);
    zero(target_, sums);
    over_pages(queries, sums, !step_.prefix);
    rescale(sums, 1, out);
    if (!step_.prefix && step_.longest_prompt > 0) over_whole_prompts(with_dtype(target_, rotated, step_.dtype), out);
  }

 private:
  // The rows of `sequences_`. A step is a single token after earlier ones.
  enum Row : uint8_t { kFirst, kCount, kPast, kSteps, kKeysOfStep, kRows };

  View row(Row which) const { return sequences_.at(0, which); }
  NewTokens new_tokens() const { return {.firsts = row(kFirst), .counts = row(kCount), .pasts = row(kPast)}; }
  View queries_of(const View& qkv) const { return qkv.sliced(1, 0, heads_); }
  // As [batch, heads, tokens, features].
  View shared(const View& packed) const {
    return packed.swapped(0, 1).broadcast_to({batch_, packed.shape[1], tokens_, packed.shape[2]});
  }

  Append appending(const View& rotated) const {
    return {.x = step_.qkv,
            .tokens = new_tokens(),
            .rotary = step_.rotary,
            .neighbours = step_.neighbours,
            .prefix = prefix_,
            .rotated = rotated};
  }

  void check_sequences() const {
    const PagedCache& cache = step_.cache;
    int64_t room = cache.table.shape[1] * cache.keys.shape[2];
    if (step_.rotary) room = std::min(room, prefix_ + step_.rotary->shape[2]);
    const auto column = [&](Row which) { return row(which).unsqueezed(1); };
    reduce(target_,
           formulas::checked_sequence{.page = cache.table,
                                      .page_start = Operand::position(cache.table.shape, {0, cache.keys.shape[2]}),
                                      .first = step_.starts.sliced(0, 0, batch_).unsqueezed(1),
                                      .next_first = step_.starts.sliced(0, 1, batch_).unsqueezed(1),
                                      .count = step_.counts.unsqueezed(1),
                                      .prompt_length = step_.prompt_lengths.unsqueezed(1),
                                      .earlier = step_.earlier.unsqueezed(1),
                                      .prefix = prefix_,
                                      .pages = cache.keys.shape[0],
                                      .tokens = tokens_,
                                      .room = room,
                                      .longest_prompt = step_.longest_prompt},
           only_axis(1),
           {.first = column(kFirst),
            .count = column(kCount),
            .past = column(kPast),
            .steps = column(kSteps),
            .keys_of_step = column(kKeysOfStep)},
           DType::kInt64);
  }

  void to_levels(const View& x, const View& gains, const View& levels) const {
    const CacheScales& scales = *step_.scales;
    map(target_, "x, gain, even, low, high => clip(where(even != 0, rint(x * gain), round(x * gain)), low, high) + 128",
        {x, gains, scales.ties_to_even, scales.low, scales.high}, {levels});
  }

  // Each new prompt's largest key and value become 127.
  void set_scales(const CacheScales& scales, const View& fresh, const View& owners) const {
    const Temporary by_token = target_.temporary(DType::kFloat32, {tokens_, 2, key_heads_});
    reduce(target_, "x => top = MAX(fabs(x)); top", {fresh}, only_axis(3), {.per_row = {by_token.unsqueezed(3)}});
    const Temporary tops = zeros(target_, DType::kFloat32, {batch_, 2, key_heads_});
    scatter(target_, select_along(target_, tops, 0, owners.unsqueezed(2), Negative::kSelectsNothing), by_token,
            {.merge = Merge::kMax});
    for (int i = 0; i < 2; ++i) {
      map(target_,
          formulas::dynamic_cache_scale{.largest = tops.at(1, i),
                                        .gain = scales.gains.at(i),
                                        .inverse_gain = scales.inverses.at(i),
                                        .count = row(kCount).unsqueezed(1),
                                        .past = row(kPast).unsqueezed(1),
                                        .prefix = prefix_},
          {.gain = scales.gains.at(i), .inverse_gain = scales.inverses.at(i)});
    }
  }

  void store_prefix() const {
    const Temporary both = target_.temporary(step_.cache.keys.dtype, {batch_, prefix_, 2, key_heads_, size_});
    for (int i = 0; i < 2; ++i) {
      const View from = step_.prefix->at(i).swapped(1, 2);
      if (step_.scales) {
        to_levels(from, step_.scales->gains.at(i).unsqueezed(1).unsqueezed(3), both.at(2, i));
      } else {
        cast(target_, from, both.at(2, i));
      }
    }
    const Temporary table = target_.temporary(DType::kInt64, {3, batch_});
    map(target_, "count, past, entry, prefix => entry * prefix, where((count > 0) & (past == prefix), prefix, 0), 0",
        {row(kCount), row(kPast), Operand::index_along({batch_}, 0), prefix_},
        {table.at(0, 0), table.at(0, 1), table.at(0, 2)});
    append(target_, step_.cache,
           {.x = both.reshaped({batch_ * prefix_, 2 * key_heads_, size_}),
            .tokens = NewTokens{table.at(0, 0), table.at(0, 1), table.at(0, 2)}});
  }

  void run(Attention form, const Output& mask, const Spans& spans, const View& out) const {
    form.scale = 1 / std::sqrt(static_cast<double>(size_));
    if (mask) {
      const View given = mask->with_rank(4);
      if (given.shape[2] > 1) form.most_queries = std::min(form.most_queries, given.shape[2]);
      form.most_keys = std::min(form.most_keys, given.shape[3]);
      form.mask = given.sliced(2, 0, std::min(given.shape[2], form.most_queries)).sliced(3, 0, form.most_keys);
    }
    form.spans = make_spans(target_, form, spans);
    const Temporary log_sums = target_.temporary(math_type(form.q.dtype), {heads_, tokens_});
    attend(target_, form, shared(out), log_sums.broadcast_to({batch_, heads_, tokens_}));
  }

  // The queries and keys of each sequence that is no step, and that is a whole prompt or not. -1 takes both kinds.
  Temporary prompts(int whole) const {
    Temporary sizes = target_.temporary(DType::kInt64, {2, batch_});
    map(target_, formulas::prompt_sizes{.count = row(kCount), .past = row(kPast), .steps = row(kSteps), .whole = whole},
        {.queries = sizes.at(0, 0), .keys = sizes.at(0, 1)});
    return sizes;
  }

  // Steps take the kernel for few queries.
  void over_pages(const View& queries, const View& out, bool leaves_whole_prompts) const {
    Attention form{.q = shared(queries),
                   .k = step_.cache.keys,
                   .v = step_.cache.values,
                   .pages = step_.cache.table,
                   .most_queries = 1};
    run(form, step_.token_mask, {row(kFirst), row(kSteps), 0, row(kKeysOfStep), 0}, out);
    if (step_.longest_prompt == 0) return;
    form.causal = !step_.prompt_mask;
    form.most_queries = step_.longest_prompt;
    const Temporary sizes = prompts(leaves_whole_prompts ? 0 : -1);
    run(form, step_.prompt_mask, {row(kFirst), sizes.at(0, 0), 0, sizes.at(0, 1), row(kPast)}, out);
  }

  // These need not read the cache, and so lose nothing to its rounding.
  void over_whole_prompts(const View& rotated, const View& out) const {
    const Temporary sizes = prompts(1);
    run({.q = shared(queries_of(rotated)),
         .k = shared(rotated.sliced(1, heads_, key_heads_)),
         .v = shared(rotated.sliced(1, heads_ + key_heads_, key_heads_)),
         .causal = !step_.prompt_mask,
         .most_queries = step_.longest_prompt,
         .most_keys = step_.longest_prompt},
        step_.prompt_mask, {row(kFirst), sizes.at(0, 0), row(kFirst), sizes.at(0, 1), 0}, out);
  }

  const Target& target_;
  const PagedStep& step_;
  int64_t batch_ = step_.cache.table.shape[0];
  int64_t tokens_ = step_.qkv.shape[0];
  int64_t key_heads_ = step_.cache.keys.shape[1];
  int64_t heads_ = step_.qkv.shape[1] - 2 * key_heads_;
  int64_t size_ = step_.qkv.shape[2];
  int64_t prefix_ = step_.prefix ? step_.prefix->front().shape[2] : 0;
  Temporary sequences_ = target_.temporary(DType::kInt64, {kRows, batch_});
};

}  // namespace

void attend_paged(const Target& target, const PagedStep& step, const View& out) {
  if (out.empty()) return;
  require(!step.cache.table.empty() && !step.cache.keys.empty(), "there are tokens, but no pages");
  const PagedAttention attention(target, step);
  if (step.scales) {
    attention.quantized(*step.scales, out);
  } else {
    attention.plain(out);
  }
}

}  // namespace paddle_opencl::compute
