// The products give a hidden row a weight of 0, and 0 times NaN or infinity is NaN. So a group looks through what it
// has stored, and sums whatever has a NaN again, pair by pair, without the hidden rows. A work-item takes a piece of a
// row.

#define PIECE_VECTORS ((CPU_STYLE ? SLICE : 16) / W)
#define ROW_PIECES (SLICE / W / PIECE_VECTORS)
#define EACH_IN_PIECE(f) \
  UNROLL_ON_GPU          \
  for (int f = 0; f < PIECE_VECTORS; ++f)

// What is added to the score of a row of queries and a key.
INLINE S bias_of(const Work* work, const AttentionParams* p, int query, int key) {
  if (key >= end_of_keys(&work->span, p, query + 1)) return -INFINITY;
  if (INTERVALS) {
    global const int* bounds = work->intervals + (head_of_intervals(work, p, query) + 4 * (Index)key);
    if ((bounds[0] <= query && query < bounds[1]) || (bounds[2] <= query && query < bounds[3])) return -INFINITY;
  }
  if (!MASKED) return 0;
  return load_one_side(work->masks + (matrix_offset(&p->mask, &work->OF_QUERIES()[KEY_SIDE], false, query, MASK_SHIFT) +
                                      matrix_offset(&p->mask, &work->OF_KEYS()[KEY_SIDE], true, key, MASK_SHIFT)));
}

INLINE S dot_of(const Work* work, int side, int owned, int passing) {
  T sum = 0;
  ROLLED
  for (int feature = 0; feature < ROLLED_COUNT(work->owned[side].size); feature += W) {
    sum += read_row(work->owned_start[side], &work->owned[side], owned, feature) *
           read_row(work->passing_start[side], &work->passing[side], passing, feature);
  }
  return sum_of_lanes(sum);
}

// Sums a piece of an owned row's result from the passing rows of that side, and returns the factor for the sums.
INLINE S sum_visible(T sums[PIECE_VECTORS], const Work* work, const AttentionParams* p, int side, int owned,
                     int feature, global const ulong* random_state, S scale, S dropout, S boost) {
  const bool forward = !OWNS_KEYS && side == VALUE_SIDE;
  const int end = min(work->end, work->passing[side].count);
  S top = -INFINITY, total = 0;
  EACH_IN_PIECE (f) sums[f] = 0;
  ROLLED
  for (int row = work->start; row < end; row = (row + 1) % BLOCK == 0 ? next_visible(work, p, row + 1) : row + 1) {
    const int query = OWNS_KEYS ? row : owned, key = OWNS_KEYS ? owned : row;
    const S bias = bias_of(work, p, query, key);
    if (bias == -INFINITY) continue;
    const S score = dot_of(work, KEY_SIDE, owned, row) * scale + bias;
    global const S* stats = stats_of(work, p, query);
    const S highest = forward ? fmax(top, score) : stats[STAT_LOG_SUM];
    const S decay = forward ? share_of_part(top, highest) : 1;
    const S weight = score == -INFINITY ? 0 : exp(score - highest) * (OWNS_KEYS ? stats[STAT_CORRECTION] : 1);
    top = highest;
    total = total * decay + weight;
    const long element = draw_offset(p, &work->span, false, query) + key;
    const VEC(uint) kept = DROPOUT ? draw_bits(p, random_state, (VEC(long))(element), dropout, 0) : (VEC(uint))(0);
    const T factor = side == VALUE_SIDE ? after_dropout((T)(weight), kept, 0, boost)
                                        : score_gradient((T)(dot_of(work, VALUE_SIDE, owned, row)), (T)(weight),
                                                         (T)(stats[STAT_DOT]), kept, 0, boost);
    EACH_IN_PIECE (f) {
      sums[f] =
          sums[f] * decay + factor * read_row(work->passing_start[side], &work->passing[side], row, feature + f * W);
    }
    if (isnan(factor.s0)) break;  // nothing can follow, so tensors that are full of NaN cost little
  }
  if (forward) return finish_query(0, p->splits > 1, false, top, total);
  if (OWNS_KEYS) return side == KEY_SIDE ? scale : 1;
  return scale * correction_of((T)(top), (T)(total)).s0;
}

// Follows write_tile(), for the whole group.
INLINE void repair_tile(global Stored_out* to, const Rows* rows, const Work* work, const AttentionParams* p, int side,
                        global const ulong* random_state, S scale, S dropout, S boost) {
#if !CPU_STYLE
  barrier(CLK_GLOBAL_MEM_FENCE);
#endif
  const int count = MASKED || INTERVALS || p->causal ? min(rows->count - work->first, TILE) * ROW_PIECES : 0;
  ROLLED
  for (int i = ITEM; i < count; i += GROUP) {
    const int row = work->first + i / ROW_PIECES, feature = work->feature + i % ROW_PIECES * PIECE_VECTORS * W;
    global Stored_out* piece = to + rows->start + (row_offset(rows, row) + feature);
    const int left = rows->size - feature;
    T stored = 0;
    EACH_IN_PIECE (f)
      if (f * W < left) stored += load_out(piece + f * W, 1, lanes_for(left - f * W));
    if (!any(stored != stored)) continue;
    T sums[PIECE_VECTORS];
    const S factor = sum_visible(sums, work, p, side, row, feature, random_state, scale, dropout, boost);
    EACH_IN_PIECE (f)
      if (f * W < left) store_out(piece + f * W, 1, lanes_for(left - f * W), sums[f] * factor);
  }
}
