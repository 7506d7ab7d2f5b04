// What the four kernels of attention by online softmax share (Dao et al., "FlashAttention"): where rows lie, what a
// query sees, and dropout. A group owns a tile of queries, or with OWNS_KEYS of keys, so that every sum has one owner
// and a fixed order.

#define ATTENTION_PARAMETERS                                                                                           \
  global const Stored *q, global const Stored *k, global const Stored *v, global const Stored *dout,                   \
      global const Stored_side *masks, global S *stats, global Stored_out *first_result,                               \
      global Stored_out *second_result, global const long *spans, global const ulong *random_state, AttentionParams p, \
      S scale, S dropout

// In a kernel, with `first` as the tile's first row.
#define MY_ROW(v, l) (first + (MY_VECTOR + v) * W + l)
#define STAT(row, which) stats[matrix_offset(&p.stats, &queries, false, row) + which]
#define EACH_LANE(v, l) UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) UNROLL_ON_GPU for (int l = 0; l < W; ++l)
#define AT_LANE(line, v, l) LANE_OF(S, line[v], l)

// One entry of the batch, and one head of k.
typedef struct {
  long batch, head, first_query, first_key;
  int queries, keys, shift, unused;
} Span;

INLINE Span find_span(const AttentionParams* p, global const long* spans, Index task) {
  Span span = {task / (Index)p->heads, task % (Index)p->heads, 0, 0, p->queries, p->keys, p->keys - p->queries};
  if (p->spans < 0) return span;
  global const long* fields = spans + p->spans + SPAN_FIELDS * span.batch;
  span.first_query = fields[SPAN_FIRST_QUERY];
  span.queries = fields[SPAN_QUERIES];
  span.first_key = fields[SPAN_FIRST_KEY];
  span.keys = fields[SPAN_KEYS];
  span.shift = fields[SPAN_SHIFT];
  return span;
}

INLINE long start_of(const AttentionStrides* strides, const Span* span, int group, long position) {
  return strides->offset + span->batch * strides->batch + span->head * group * strides->head +
         position * strides->position;
}

INLINE Rows rows_of(global const Stored* data, const AttentionStrides* strides, const AttentionParams* p,
                    const Span* span, bool keys, int size) {
  const int group = keys ? 1 : p->group;
  const Rows rows = {data,          start_of(strides, span, group, keys ? span->first_key : span->first_query),
                     strides->head, strides->position,
                     group,         keys ? span->keys : span->queries * group,
                     size};
  return rows;
}

// Where a row's part of a matrix [heads, queries, keys] lies.
INLINE Index matrix_offset(const AttentionStrides* strides, const Rows* rows, bool keys, int row) {
  row = max(min(row, rows->count - 1), 0);
  if (keys) return row * (Index)strides->last;
  return row / rows->group * (Index)strides->position + row % rows->group * (Index)strides->head;
}

// The number of a row's first random draw.
INLINE long draw_offset(const AttentionParams* p, const Span* span, bool keys, int row) {
  return keys ? row : ((span->batch * p->heads + span->head) * p->group * p->queries + row) * p->keys;
}

// The first row of this group's tile. The longest causal tiles start first.
INLINE int first_of_tile(Index tiles) {
  const Index tile = (Index)group_id() % tiles;
  return (OWNS_KEYS ? tile : tiles - 1 - tile) * (LINE * W);
}

// No query of the tile sees a key from this one on.
INLINE int end_of_keys(const AttentionParams* p, const Span* span, int first) {
  const int group = p->group, end = first < span->queries * group ? span->keys : 0;
  return p->causal ? min(end, (first + LINE * W - 1) / group + span->shift + 1) : end;
}

// Of the rows in a work-item's lanes.
typedef struct {
  VEC(long) draws[VECTORS];
  VEC(int) limits[VECTORS];  // a query sees the keys up to its limit, so a key is seen by the queries from its limit on
  Index mask_offsets[VECTORS * W];
} Lanes;

INLINE void find_lanes(Lanes* lanes, const AttentionParams* p, const Span* span, const Rows* owned, int first) {
  const int group = p->group;
  EACH_LANE(v, l) {
    const int row = MY_ROW(v, l);
    LANE_OF(int, lanes->limits[v], l) = OWNS_KEYS
                                            ? (p->causal ? max(row - span->shift, 0) * group : 0)
                                            : min(p->causal ? row / group + span->shift : INT_MAX, span->keys - 1);
    if (MASKED) lanes->mask_offsets[v * W + l] = matrix_offset(&p->mask, owned, OWNS_KEYS, row);
    if (DROPOUT) LANE_OF(long, lanes->draws[v], l) = draw_offset(p, span, OWNS_KEYS, row);
  }
}

// Makes scores of the lanes' products with one passing row.
INLINE void scale_and_mask(Line products, const Lanes* lanes, const AttentionParams* p, global const Stored_side* masks,
                           const Rows* passing, int row, S scale) {
  global const Stored_side* line = masks + (MASKED ? matrix_offset(&p->mask, passing, !OWNS_KEYS, row) : 0);
  EACH_VECTOR(v) {
#define MASK_LANE(l) line[lanes->mask_offsets[v * W + l]]
    const T score = MASKED ? products[v] * scale + decode_side(LANEWISE(BITS_side, MASK_LANE)) : products[v] * scale;
    const VEC(int) seen = OWNS_KEYS ? lanes->limits[v] <= (row < passing->count ? row : -1) : lanes->limits[v] >= row;
    products[v] = where(mask(seen), score, -INFINITY);
  }
}

// The random numbers of one vector's weights for a passing row.
INLINE T draw_for(const Lanes* lanes, int v, const AttentionParams* p, const Span* span,
                  global const ulong* random_state, int row) {
  if (!DROPOUT) return 0;
  const VEC(ulong) element = AS(ulong, lanes->draws[v] + draw_offset(p, span, !OWNS_KEYS, row));
  return random_uniform(random_state[p->random_state], random_state[p->random_state + 1], element);
}

INLINE T after_dropout(T weight, T draw, S dropout) {
  return DROPOUT ? weight * where(draw >= dropout, 1 / (1 - dropout), 0) : weight;
}

// Of a score, from that of its weight after dropout.
INLINE T score_gradient(T dweight, T weight, T dot, T draw, S dropout) {
  // Intel's CPU compiler gets after_dropout() wrong here.
  if (DROPOUT) dweight = where(draw >= dropout, dweight * (1 / (1 - dropout)), 0);
  return weighted(dweight - dot, weight);
}

INLINE void clear(Line sums[MY_FEATURES]) {
  UNROLL_ON_GPU for (int i = 0; i < MY_FEATURES; ++i) EACH_VECTOR(v) sums[i][v] = 0;
}
