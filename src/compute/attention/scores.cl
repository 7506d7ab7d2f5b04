// What a query sees, and dropout.

// Of the owned rows in a work-item's lanes.
typedef struct {
  VEC(int) limits[VECTORS];  // a query sees the keys below its limit, so a key is seen by the queries from its limit on
  Index mask_offsets[VECTORS * W];
} Lanes;

INLINE void find_lanes(Lanes* lanes, const Work* work, const AttentionParams* p) {
  EACH_LANE (v, l) {
    const int row = work->first + MY_OWNED(v, l);
    LANE_OF(int, lanes->limits[v], l) =
        OWNS_KEYS ? first_to_see(&work->span, p, row) : end_of_keys(&work->span, p, row + 1);
    if (MASKED)
      lanes->mask_offsets[v * W + l] = matrix_offset(&p->mask, &work->owned[KEY_SIDE], OWNS_KEYS, row, MASK_SHIFT);
  }
}

// Whether the diagonal or the end of the passing rows runs through this block of the tile.
INLINE bool is_cut(const Work* work, const AttentionParams* p, int block) {
  if (!OWNS_KEYS) return block + BLOCK > end_of_keys(&work->span, p, work->first + 1);
  return block + BLOCK > work->passing[KEY_SIDE].count || block < first_to_see(&work->span, p, work->first + TILE - 1);
}

INLINE void scale_and_shift(Line scores, const Lanes* lanes, const Work* work, const AttentionParams* p, int row,
                            S scale) {
  const Index even = matrix_offset(&p->mask, &work->passing[KEY_SIDE], !OWNS_KEYS, row, MASK_SHIFT);
  const Index odd = matrix_offset(&p->mask, &work->passing[KEY_SIDE], !OWNS_KEYS, row + LANES_PASS, MASK_SHIFT);
#define MASK_LANE(l) work->masks[(l % 2 ? odd : even) + lanes->mask_offsets[v * W + l]]
  EACH_VECTOR (v) scores[v] = with_mask(scores[v] * scale, decode_side(LANEWISE(BITS_side, MASK_LANE)));
}

// Bit i of a lane tells whether that weight of Line i is kept.
typedef VEC(uint) Kept[VECTORS];
#define IS_KEPT(kept, i) mask((kept & 1u << (i)) != 0)

// Whether any key of this block of the tile has an interval that reaches into its rows of queries.
INLINE bool meets_intervals(const Work* work, int block) {
  const int2 rows = rows_of_cell(work, block);
  const int4 any = bounds_of_cell(work, block)[1];
  return (any.s0 < rows.s1 && rows.s0 < any.s1) || (any.s2 < rows.s1 && rows.s0 < any.s3);
}

INLINE Index head_of_intervals(const Work* work, const AttentionParams* p, uint query) {
  return INTERVALS_BY_HEAD ? (Index)(query % work->span.group) * (Index)p->intervals.head : 0;
}

// The loop stays rolled, or a GPU would load all intervals at once, and spill.
INLINE void hide_intervals(Line scores[MY_ROWS], const Work* work, const AttentionParams* p, int block) {
#define OWNED_ROW(l) (work->first + MY_OWNED(v, l))
#define PASSING_ROW(l) (block + MY_PASSING(i) + LANES_PASS * (l))
#define QUERY_ROW(l) (OWNS_KEYS ? PASSING_ROW(l) : OWNED_ROW(l))
#define HEAD_OFFSET(l) head_of_intervals(work, p, QUERY_ROW(l))
#define BOUND(l)                                                                                                    \
  work->intervals[HEAD_OFFSET(l) + 4 * (Index)min(OWNS_KEYS ? OWNED_ROW(l) : PASSING_ROW(l), work->span.keys - 1) + \
                  which]
  EACH_VECTOR (v) {
    VEC(uint) kept = 0;
    ROLLED
    for (int i = 0; i < ROLLED_COUNT(MY_ROWS); ++i) {
      const VEC(int) rows = LANEWISE(int, QUERY_ROW);
      VEC(int) before[4];
      UNROLL
      for (int which = 0; which < 4; ++which) before[which] = rows < LANEWISE(int, BOUND);
      kept |= ((~before[0] & before[1]) | (~before[2] & before[3])) != 0 ? (VEC(uint))(0) : (VEC(uint))(1u << i);
    }
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) scores[i][v] = where(IS_KEPT(kept, i), scores[i][v], -INFINITY);
  }
}

// Makes scores of a block's dot products.
INLINE void scale_and_mask(Line scores[MY_ROWS], const Lanes* lanes, const Work* work, const AttentionParams* p,
                           int block, S scale) {
  UNROLL_ON_GPU
  for (int i = 0; i < MY_ROWS; ++i) {
    if (MASKED)
      scale_and_shift(scores[i], lanes, work, p, block + MY_PASSING(i), scale);
    else
      EACH_VECTOR (v) scores[i][v] *= scale;
  }
  if (INTERVALS && meets_intervals(work, block)) hide_intervals(scores, work, p, block);
  if (!is_cut(work, p, block)) return;
  UNROLL_ON_GPU
  for (int i = 0; i < MY_ROWS; ++i) {
    const VEC(int) rows = block + MY_PASSING(i) + LANES_PASS * LANES(int);
    EACH_VECTOR (v) {
      const VEC(int) seen =
          OWNS_KEYS ? (rows >= lanes->limits[v]) & (rows < work->passing[KEY_SIDE].count) : rows < lanes->limits[v];
      scores[i][v] = where(mask(seen), scores[i][v], -INFINITY);
    }
  }
}

// The number of a row's first random draw.
INLINE long draw_offset(const AttentionParams* p, const Span* span, bool keys, int row) {
  return keys ? row : ((span->batch * p->heads + span->head) * p->group * p->queries + row) * p->keys;
}

// Bit i is set in the lanes whose elements dropout keeps. Were the seed not volatile, Intel's compilers would keep the
// key of every round through the whole kernel, and spill.
INLINE VEC(uint)
    draw_bits(const AttentionParams* p, global const ulong* random_state, VEC(long) elements, S dropout, int i) {
  const ulong seed = ((volatile global const ulong*)random_state)[p->random_state];
  const T draw = random_uniform(seed, random_state[p->random_state + 1], AS(ulong, elements));
  return CONVERT(int, draw >= dropout) != 0 ? (VEC(uint))(1u << i) : (VEC(uint))(0);
}

// For dropout. A block's are drawn first, while few registers are in use.
INLINE void draw_kept(Kept kept, const Work* work, const AttentionParams* p, global const ulong* random_state,
                      int block, S dropout) {
  EACH_VECTOR (v) kept[v] = 0;
  ROLLED
  for (int i = 0; i < ROLLED_COUNT(DROPOUT * MY_ROWS); ++i) {
    EACH_VECTOR (v) {
      const long first = draw_offset(p, &work->span, OWNS_KEYS, work->first + MY_OWNED(v, 0)) +
                         draw_offset(p, &work->span, !OWNS_KEYS, block + MY_PASSING(i));
      const VEC(long) elements = first + LANES(long) * (LANES_PASS == OWNS_KEYS ? p->keys : 1);
      kept[v] |= draw_bits(p, random_state, elements, dropout, i);
    }
  }
}

INLINE T after_dropout(T weight, VEC(uint) kept, int i, S boost) {
  return DROPOUT ? weight * where(IS_KEPT(kept, i), boost, 0) : weight;
}

// A query's STAT_CORRECTION, from the total of its weights. Where a mask has made all scores huge, their logarithm has
// no digits left for the number of keys.
INLINE T correction_of(T log_sum, T total) { return where((fabs(log_sum) > 1024) & (total > 0), 1 / total, 1); }

// Of a score, from that of its weight after dropout.
INLINE T score_gradient(T dweight, T weight, T dot, VEC(uint) kept, int i, S boost) {
  // Intel's CPU compiler gets after_dropout() wrong here.
  if (DROPOUT) dweight = where(IS_KEPT(kept, i), dweight * boost, 0);
  return weighted(dweight - dot, weight);
}
