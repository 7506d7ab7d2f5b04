// The output of a few queries, as in decoding text. It takes as long as reading the keys and values does, so those go
// straight into registers, once for all TILE rows. A cluster of neighbouring work-items shares the features of W keys
// from each block, and keeps its own online softmax. The clusters meet at the end.
//
// With HIDES_KEYS, a value without weight is left out, as it may be NaN or infinite.

#define CLUSTERS (BLOCK / W)
#define CLUSTER (GROUP / CLUSTERS)
#define MEMBER (ITEM % CLUSTER)
#define MY_CLUSTER (ITEM / CLUSTER)
#define ROW_VECTORS (SLICE / W)
#define MY_VECTORS (ROW_VECTORS / CLUSTER)
#define EACH_ROW(r) \
  UNROLL            \
  for (int r = 0; r < TILE; ++r)
#define EACH_OWN_VECTOR(f) \
  UNROLL                   \
  for (int f = 0; f < MY_VECTORS; ++f)

#define EACH_OF_1(f) f(0)
#define FOLD_2(how, x) how((x).s0, (x).s1)
#define FOLD_4(how, x) FOLD_2(how, how((x).lo, (x).hi))
#define FOLD_8(how, x) FOLD_4(how, how((x).lo, (x).hi))
#define FOLD_16(how, x) FOLD_8(how, how((x).lo, (x).hi))
#define HIGHER(a, b) ((a) > (b) ? (a) : (b))  // a NaN reaches the sums by itself
INLINE S total_of(T x) { return JOIN(FOLD_, W)(COMBINE_SUM, x); }
INLINE S highest_of(T x) { return JOIN(FOLD_, W)(HIGHER, x); }

// A CPU stops at the last key, so that its loads need no test.
#define EACH_KEY(l, key) \
  UNROLL_ON_GPU          \
  for (int l = 0; l < (CPU_STYLE ? lanes_for(work.span.keys - (key)) : W); ++l)

INLINE T read_passing(const Work* work, int side, int key, Index offset, int vector) {
  const int feature = (vector * CLUSTER + MEMBER) * W;
  return decode(read_bits(work->passing_start[side], &work->passing[side], CPU_STYLE ? 0 : key, offset, feature));
}

// Returns its offset. A CPU's own prefetcher loses the trail at each page, of the cache or of memory.
INLINE Index find_key(const Work* work, int side, int key) {
  const Rows* rows = &work->passing[side];
#if CPU_STYLE && !QUANTIZED
  global const Stored* coming = work->passing_start[side] + row_offset(rows, key + 2 * W);
  UNROLL
  for (int i = 0; i < SLICE; i += 64 / sizeof(Stored)) PREFETCH(coming + i);
#endif
  return row_offset(rows, key);
}

// Turns the members' parts of one row's dot products, with the keys from `key` in their lanes, into weights.
INLINE void weigh(T* parts, S* top, S* total, T sums[MY_VECTORS], SHARED T* exchange, const Work* work,
                  const AttentionParams* p, int row, int key, S scale) {
  T scores = *parts;
  JOIN_CLUSTER(S, SUM, scores, CLUSTER, 1, exchange)
  scores *= scale;
  if (MASKED && key < work->span.keys) {
    const Index step = p->mask.last, start = matrix_offset(&p->mask, &work->owned[KEY_SIDE], false, row, 0);
    scores = with_mask(scores, load_side(work->masks + (start + key * step), step, lanes_for(work->span.keys - key)));
  }
  scores = where(mask(key + LANES(int) < end_of_keys(&work->span, p, row + 1)), scores, -INFINITY);
  const S highest = HIGHER(highest_of(scores), *top), decay = share_of_part(*top, highest);
  *parts = exp(scores - (highest == -INFINITY ? 0 : highest));
  *total = *total * decay + total_of(*parts);
  *top = highest;
  EACH_OWN_VECTOR (f) sums[f] *= decay;
}

ATTENTION_KERNEL(KERNEL, attention_few_queries) {
  SHARED T queries[TILE * ROW_VECTORS], exchange[TILE * CLUSTERS * ROW_VECTORS];
  SHARED S tops[TILE * CLUSTERS], totals[TILE * CLUSTERS];
  FIND_WORK;
  ROLLED
  for (int i = ITEM; i < TILE * ROW_VECTORS; i += GROUP) {
    queries[i] = read_row(work.owned_start[KEY_SIDE], &work.owned[KEY_SIDE], i / ROW_VECTORS, i % ROW_VECTORS * W);
  }
  WAIT_FOR_GROUP();
  S top[TILE], total[TILE];
  T sums[TILE * MY_VECTORS];
  EACH_ROW (r) {
    top[r] = -INFINITY, total[r] = 0;
    EACH_OWN_VECTOR (f) sums[r * MY_VECTORS + f] = 0;
  }

  for (int block = work.start; block < work.end; block = next_visible(&work, &p, block + BLOCK)) {
    const int key = block + MY_CLUSTER * W;
    T scores[TILE];
    EACH_ROW (r) scores[r] = 0;
    EACH_KEY (l, key) {
      const Index offset = find_key(&work, KEY_SIDE, key + l);
      T dots[TILE];
      EACH_ROW (r) dots[r] = 0;
      EACH_OWN_VECTOR (f) {
        const T features = read_passing(&work, KEY_SIDE, key + l, offset, f);
        EACH_ROW (r) dots[r] += queries[r * ROW_VECTORS + f * CLUSTER + MEMBER] * features;
      }
      EACH_ROW (r) LANE_OF(S, scores[r], l) = total_of(dots[r]);
    }
    // Mesa unrolls no loop with so long a body.
#define WEIGH_ROW(r) weigh(scores + r, top + r, total + r, sums + r * MY_VECTORS, exchange, &work, &p, r, key, scale)
    JOIN(EACH_OF_, TILE)(WEIGH_ROW);
    EACH_KEY (l, key) {
      const Index offset = find_key(&work, VALUE_SIDE, key + l);
      EACH_OWN_VECTOR (f) {
        const T features = read_passing(&work, VALUE_SIDE, key + l, offset, f);
        EACH_ROW (r) {
          const S weight = LANE_OF(S, scores[r], l);
          sums[r * MY_VECTORS + f] += weight * (HIDES_KEYS ? where((T)(weight) == 0, 0, features) : features);
        }
      }
    }
  }

  EACH_ROW (r) {
    EACH_OWN_VECTOR (f)
      exchange[(r * CLUSTERS + MY_CLUSTER) * ROW_VECTORS + f * CLUSTER + MEMBER] = sums[r * MY_VECTORS + f];
    if (MEMBER == 0) tops[r * CLUSTERS + MY_CLUSTER] = top[r], totals[r * CLUSTERS + MY_CLUSTER] = total[r];
  }
  WAIT_FOR_GROUP();
  Rows out;
  find_result(&out, &work, &p, &p.first_result, VALUE_SIDE);
  ROLLED
  for (int i = ITEM; i < out.count * ROW_VECTORS; i += GROUP) {
    const int r = i / ROW_VECTORS, feature = i % ROW_VECTORS * W;
    S highest = -INFINITY, all = 0;
    T sum = 0;
    ROLLED
    for (int t = r * CLUSTERS; t < (r + 1) * CLUSTERS; ++t) highest = HIGHER(tops[t], highest);
    ROLLED
    for (int t = r * CLUSTERS; t < (r + 1) * CLUSTERS; ++t) {
      const S share = share_of_part(tops[t], highest);
      all += share * totals[t];
      sum += share * exchange[t * ROW_VECTORS + feature / W];
    }
    sum *= finish_query(stats_of(&work, &p, r), p.splits > 1, feature == 0, highest, all);
    if (feature < out.size)
      store_out(first_result + out.start + (row_offset(&out, r) + feature), 1, lanes_for(out.size - feature), sum);
  }
}
