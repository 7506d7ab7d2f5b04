#include "compute/attention/cache.h"

#include <cmath>

#include "compute/attention/append.h"
#include "compute/attention/attention.h"
#include "compute/attention/attention_params.cl.h"
#include "compute/attention/caches.formula.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

// Makes each position of the cache a page, and returns the table, which the form needs to last.
Temporary follow_beams(const Target& target, const View& beams, Operand lengths, Attention& form) {
  const Dims cache = form.k.shape;
  require(beams.rank() == 3 && beams.shape[0] * beams.shape[1] == cache[0],
          "the beam offsets of {} sequences must be [searches, beams, positions], but are {}", cache[0], beams.shape);
  form.most_keys = std::min(form.most_keys, beams.shape[2]);
  const Dims shape{beams.shape[0], beams.shape[1], form.most_keys};
  if (lengths.is_tensor()) lengths.view = lengths.view.reshaped({shape[0], shape[1], 1});
  const int64_t pitch = cache[1] * cache[2];
  Temporary pages = target.temporary(DType::kInt32, {cache[0], form.most_keys});
  map(target,
      formulas::beam_page{.beam = beams.sliced(2, 0, form.most_keys),
                          .own_beam = Operand::index_along(shape, 1),
                          .first_page = Operand::position(shape, {shape[1] * pitch, 0, 0}),
                          .position = Operand::index_along(shape, 2),
                          .length = lengths,
                          .beams = shape[1],
                          .pages_per_beam = pitch},
      {.page = pages.reshaped(shape)}, DType::kInt64);
  form.pages = pages;
  for (View* pool : {&form.k, &form.v}) {
    pool->shape = {(cache[0] - 1) * pitch + cache[2], cache[1], 1, cache[3]};
    pool->strides[0] = pool->strides[2];
  }
  return pages;
}

}  // namespace

void attend_step(const Target& target, const DecodingStep& step, const View& qkv, const View& out) {
  const View& cache = step.cache;
  const int64_t batch = qkv.shape[0];
  const int64_t key_heads = cache.shape[2];
  const int64_t heads = qkv.shape[1] - 2 * key_heads;
  if (batch == 0) return;
  require(cache.at(0, 0).dense(), "the cache must be contiguous");
  const Temporary rotated = target.temporary(cache.dtype, qkv.shape);
  Attention form{.q = rotated.sliced(1, 0, heads),
                 .k = cache.at(0, 0),
                 .v = cache.at(0, 1),
                 .scale = 1 / std::sqrt(static_cast<double>(qkv.shape[3]))};
  if (step.mask) form.most_keys = std::min(form.most_keys, step.mask->shape[3]);
  const Temporary pages = step.beams ? follow_beams(target, *step.beams, step.lengths, form) : Temporary{};
  if (step.mask) form.mask = step.mask->sliced(3, 0, form.most_keys);
  const Temporary spans = target.temporary(DType::kInt64, {batch, SPAN_FIELDS});
  form.spans = spans;
  append(
      target, {.keys = cache.at(0, 0), .values = cache.at(0, 1)},
      {.x = qkv.at(2, 0),
       .tokens = Steps{.pasts = step.lengths, .most_keys = form.most_keys, .spans = spans},
       .rotary = step.rotary ? Output(step.rotary->unsqueezed(2).broadcast_to({2, batch, cache.shape[3], qkv.shape[3]}))
                             : std::nullopt,
       .neighbours = step.neighbours,
       .rotated = rotated.at(2, 0)});
  attend(target, form, out.reshaped(form.q.shape), target.temporary(math_type(cache.dtype), {batch, heads, 1}));
}

}  // namespace paddle_opencl::compute
