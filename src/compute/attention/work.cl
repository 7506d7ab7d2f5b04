// A work-group's part of attention by online softmax (Dao et al., "FlashAttention"). It owns a TILE of queries, or with
// OWNS_KEYS of keys, so that every sum has one owner and a fixed order. The other rows pass by in BLOCKs. It makes one
// of the SLICES of its result's features, and forward may take only a split of the keys.
//
// DOTS has a bit for each side whose owned and passing rows are multiplied, and ADDS for each whose passing rows are
// added up with weights.

#define ATTENTION_PARAMETERS                                                                                      \
  global const Stored *q, global const Stored *k, global const Stored *v, global const Stored *dout,              \
      global const Stored_side *masks, global S *stats, global Stored_out *first_result,                          \
      global Stored_out *second_result, global const long *spans, global const ulong *random_state,               \
      global const uchar *survey, global const int *intervals, global const int *bounds, global const int *pages, \
      AttentionParams p, S scale, S dropout, S boost
#define ATTENTION_ARGUMENTS                                                                                           \
  q, k, v, dout, masks, stats, first_result, second_result, spans, random_state, survey, intervals, bounds, pages, p, \
      scale, dropout, boost
#define ATTENTION_KERNEL(kind, name) OUTLINED(kind, name, ATTENTION_PARAMETERS, ATTENTION_ARGUMENTS)

#define HAS(sides, side) ((sides) >> (side) & 1)
#if OWNS_KEYS
#define OF_QUERIES(field) passing##field
#define OF_KEYS(field) owned##field
#else
#define OF_QUERIES(field) owned##field
#define OF_KEYS(field) passing##field
#endif

typedef struct {
  Span span;
  Rows owned[2], passing[2];  // of each side
  global const Stored *owned_start[2], *passing_start[2];
  global const Stored_side* masks;
  global S* stats;
  global const uchar* survey;            // of this tile
  global const int *intervals, *bounds;  // see bound_intervals()
  long split;
  int first, feature;  // the first row of the tile, and feature of the slice
  int start, end;      // of the passing rows that the tile may meet
} Work;

// No query before row `rows` sees a key from this one on.
INLINE int end_of_keys(const Span* span, const AttentionParams* p, int rows) {
  return p->causal ? min(span->keys, (int)((uint)(rows - 1) / span->group) + span->shift + 1) : span->keys;
}

// The first row of queries that sees this key.
INLINE int first_to_see(const Span* span, const AttentionParams* p, int key) {
  return p->causal ? max(key - span->shift, 0) * span->group : 0;
}

// A mask of -inf hides a score even if that is NaN.
INLINE T with_mask(T scores, T masks) { return where(masks == -INFINITY, masks, scores + masks); }

// A cell is where the tile meets a block. Its rows of queries run from the first number up to the second.
INLINE int2 rows_of_cell(const Work* work, int block) {
  const int first = OWNS_KEYS ? block : work->first;
  return (int2)(first, min(first + (OWNS_KEYS ? BLOCK : TILE), work->span.queries * work->span.group));
}

INLINE global const int4* bounds_of_cell(const Work* work, int block) {
  return (global const int4*)work->bounds + 2 * (OWNS_KEYS ? (uint)work->first / TILE : (uint)block / BLOCK);
}

INLINE bool is_hidden(const Work* work, const AttentionParams* p, int block) {
  if (INTERVALS) {
    const int2 rows = rows_of_cell(work, block);
    const int4 all = bounds_of_cell(work, block)[0];
    if ((all.s0 <= rows.s0 && rows.s1 <= all.s1) || (all.s2 <= rows.s0 && rows.s1 <= all.s3)) return true;
  }
  const Index step = OWNS_KEYS ? p->survey.strides.position : p->survey.strides.last;
  return MASKED && p->survey.strides.offset >= 0 && work->survey[(Index)((uint)block / BLOCK) * step] == 0;
}

// The first block from this one on that is not hidden wholly.
INLINE int next_visible(const Work* work, const AttentionParams* p, int block) {
  if (!MASKED && !INTERVALS) return block;
  while (block < work->end && is_hidden(work, p, block)) block += BLOCK;
  return block;
}

INLINE void find_side(Work* work, int side, global const Stored* of_queries, const AttentionStrides* query_strides,
                      global const Stored* of_keys, const AttentionStrides* key_strides, int size,
                      global const int* pages) {
  Rows* keys = &work->OF_KEYS()[side];
  find_rows(&work->OF_QUERIES()[side], query_strides, &work->span, false, size);
  find_rows(keys, key_strides, &work->span, true, size);
#if PAGE
  keys->paged = true;
  keys->pages = pages;
  keys->page = key_strides->batch;
  keys->start = key_strides->offset + work->span.head * key_strides->head;
#endif
  work->OF_QUERIES(_start)[side] = of_queries + work->OF_QUERIES()[side].start;
  work->OF_KEYS(_start)[side] =
      QUANTIZED ? (global const Stored*)((global const uchar*)of_keys + keys->start) : of_keys + keys->start;
}

INLINE void find_tile(Work* work, Index group, const AttentionParams* p, global const long* spans,
                      global const uchar* survey, global const int* intervals, global const int* bounds) {
  const Index task = group / SLICES, tiles = p->tiles, splits = p->splits;
  // The longest causal tiles start first.
  const Index tile = OWNS_KEYS ? task % tiles : tiles - 1 - task % tiles;
  Span* span = &work->span;
  find_span(span, p, spans, task / tiles / splits);
  work->split = task / tiles % splits;
  work->first = tile * TILE;
  work->feature = SLICES == 1 ? 0 : group % SLICES * SLICE;
  work->survey = survey + (start_of(&p->survey.strides, span, 1, 0) +
                           tile * (OWNS_KEYS ? p->survey.strides.last : p->survey.strides.position));
  work->intervals = intervals + start_of(&p->intervals, span, INTERVALS_BY_HEAD ? span->group : 1, 0);
  work->bounds = bounds + start_of(&p->bounds, span, 1, 0);
  const int rows = span->queries * span->group;
  if (OWNS_KEYS) {
    work->start = first_to_see(span, p, work->first) & -BLOCK;
    work->end = work->first < span->keys ? rows : 0;
  } else {
    const int end = work->first < rows ? max(end_of_keys(span, p, work->first + TILE), 0) : 0;
    const int share = ((end + (int)splits - 1) / (int)splits + BLOCK - 1) & -BLOCK;
    work->start = (int)work->split * share;
    work->end = min(work->start + share, end);
  }
  work->start = next_visible(work, p, work->start);
}

// Opens a kernel. Short spans leave tiles empty, which a CPU would still transpose.
#define FIND_WORK                                                                                          \
  Work work;                                                                                               \
  find_tile(&work, launch_group(), &p, spans, survey, intervals, bounds);                                  \
  pages += p.pages.offset + work.span.batch * p.pages.batch;                                               \
  find_side(&work, KEY_SIDE, q, &p.q, k, &p.k, KEY_SIZE > 0 ? KEY_SIZE : p.key_size, pages);               \
  find_side(&work, VALUE_SIDE, dout, &p.dout, v, &p.v, VALUE_SIZE > 0 ? VALUE_SIZE : p.value_size, pages); \
  if (CPU_STYLE && work.first >= work.owned[KEY_SIDE].count) return;                                       \
  work.masks = masks + start_of(&p.mask, &work.span, work.span.group, 0);                                  \
  work.stats =                                                                                             \
      stats + (start_of(&p.stats, &work.span, work.span.group, work.span.first_query) + work.split * p.split_of_stats)

INLINE global S* stats_of(const Work* work, const AttentionParams* p, int row) {
  return work->stats + matrix_offset(&p->stats, &work->OF_QUERIES()[KEY_SIDE], false, row, 0);
}

// Of a result that has a row for each owned one, as wide as that side's.
INLINE void find_result(Rows* rows, const Work* work, const AttentionParams* p, const AttentionStrides* strides,
                        int side) {
  find_rows(rows, strides, &work->span, OWNS_KEYS, work->owned[side].size);
  rows->start += work->split * p->split_of_result;
}
