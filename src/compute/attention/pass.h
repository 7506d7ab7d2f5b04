#pragma once

#include "compute/attention/attention.h"
#include "compute/attention/attention_params.cl.h"

namespace paddle_opencl::compute::attention {

enum class Mode : uint8_t { kForward, kWeights, kQueryGrad, kKeyGrad };

// One walk over all tiles.
struct Pass {
  Mode mode;
  const Attention& form;
  View stats;  // [batch, heads, positions, STAT_COUNT or 1]
  View dout, first_result, second_result;

  int64_t group() const { return form.q.shape[1] / form.k.shape[1]; }
  int64_t query_rows() const { return form.most_queries * group(); }
  int64_t owned_rows() const { return mode == Mode::kKeyGrad ? form.most_keys : query_rows(); }
  int64_t features() const { return std::max({form.q.shape[3], form.v.shape[3], int64_t{1}}); }
  View mask() const {
    const int64_t side = int64_t{1} << form.mask_shift;
    return form.mask ? form.mask->broadcast_to({form.q.shape[0], form.q.shape[1], ceil_div(form.most_queries, side),
                                                ceil_div(form.most_keys, side)})
                     : View{};
  }
  View intervals() const {
    return form.intervals
               ? form.intervals->broadcast_to(
                     {form.q.shape[0], form.intervals->shape[1] > 1 ? form.intervals->shape[1] : form.k.shape[1],
                      form.most_keys, 4})
               : View{};
  }
  bool has_intervals_by_head() const { return form.intervals && form.intervals->shape[1] > form.k.shape[1]; }
};

// Of a view [batch, heads, positions, features], or zeros for none.
inline AttentionStrides strides_of(const View& view) {
  if (view.rank() == 0) return {};
  return {.offset = view.element_offset(),
          .batch = view.strides[0],
          .head = view.strides[1],
          .position = view.strides[2],
          .last = view.strides[3]};
}

// The entries of the batch that have memory of their own: packed sequences all lie in the first.
inline int64_t stored_entries(const View& view) { return view.strides[0] == 0 ? 1 : view.shape[0]; }

}  // namespace paddle_opencl::compute::attention
