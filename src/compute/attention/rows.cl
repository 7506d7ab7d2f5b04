// Where attention's rows lie. The heads of q that share a head of k are folded into one sequence of rows, so that they
// share each key that is read. The host may fix HEAD_GROUP, KEY_SIZE and VALUE_SIZE, or leave them 0. With a
// PAGE size, keys and values lie in pages, and may be QUANTIZED to bytes.

#define ITEM (CPU_STYLE ? 0 : (uint)get_local_id(0))

// One entry of the batch, and one head of k.
typedef struct {
  long batch, head, first_query, first_key;
  int queries, keys, shift, group;
} Span;

INLINE void find_span(Span* span, const AttentionParams* p, global const long* spans, Index task) {
  span->batch = task / (Index)p->heads;
  span->head = task % (Index)p->heads;
  span->group = HEAD_GROUP > 0 ? HEAD_GROUP : p->group;
  span->first_query = span->first_key = 0;
  span->queries = p->queries;
  span->keys = p->keys;
  span->shift = p->keys - p->queries;
  if (p->spans < 0) return;
  global const long* fields = spans + p->spans + SPAN_FIELDS * span->batch;
  span->first_query = fields[SPAN_FIRST_QUERY];
  span->queries = fields[SPAN_QUERIES];
  span->first_key = fields[SPAN_FIRST_KEY];
  span->keys = fields[SPAN_KEYS];
  span->shift = fields[SPAN_SHIFT];
}

INLINE long start_of(const AttentionStrides* strides, const Span* span, int group, long position) {
  return strides->offset + span->batch * strides->batch + span->head * group * strides->head +
         position * strides->position;
}

// Row r is head r % group at position r / group.
typedef struct {
  long start;
  Index head, position;
  int group, count, size, paged;
#if PAGE
  global const int* pages;
  long page;  // the stride of the pool
#endif
} Rows;

INLINE void find_rows(Rows* rows, const AttentionStrides* strides, const Span* span, bool keys, int size) {
  rows->group = keys ? 1 : span->group;
  rows->start = start_of(strides, span, rows->group, keys ? span->first_key : span->first_query);
  rows->head = strides->head;
  rows->position = strides->position;
  rows->count = keys ? span->keys : span->queries * span->group;
  rows->size = size;
  rows->paged = false;
}

// From the start of the rows.
INLINE Index row_offset(const Rows* rows, uint row) {
#if PAGE
  if (rows->paged) {
    const uint last = max(rows->count - 1, 0), kept = min(row, last);
    return (Index)rows->pages[kept / PAGE] * (Index)rows->page + (Index)(kept % PAGE) * rows->position;
  }
#endif
  const uint position = rows->group == 1 ? row : row / rows->group;
  return (Index)position * rows->position + (Index)(row - position * rows->group) * rows->head;
}

// A vector of the row at that offset from `start`, or zeros outside the rows. With ROWS_ALIGNED none is ragged.
INLINE VEC(BITS) read_bits(global const Stored* start, const Rows* rows, int row, Index offset, int feature) {
  global const Stored* from = start + (offset + feature);
  const int count = row < rows->count ? rows->size - feature : 0;
#if QUANTIZED
  if (rows->paged) {
    global const uchar* bytes = (global const uchar*)start + (offset + feature);
    if (count <= 0) return 0;
    const VEC(uchar) levels = ROWS_ALIGNED ? *(global const VEC(uchar)*)bytes : load_uchar(bytes, 1, lanes_for(count));
    return AS(uint, where(LANES(int) < count, CONVERT(S, CONVERT(int, levels) - 128), 0));
  }
#endif
  if (ROWS_ALIGNED) return count > 0 ? *(global const VEC(BITS)*)from : (VEC(BITS))0;
  if (CPU_STYLE && count >= W) return JOIN(load_, BITS)(from, 1, W);
  BITS lanes[W];
#define GATHERED_LANE(l) lanes[l]
  UNROLL_ON_GPU
  for (int l = 0; l < W; ++l) lanes[l] = l < count ? from[l] : 0;
  return LANEWISE(BITS, GATHERED_LANE);
}

INLINE T read_row(global const Stored* start, const Rows* rows, int row, int feature) {
  return decode(read_bits(start, rows, row, row_offset(rows, row), feature));
}

// Where a row's part of a matrix [heads, queries, keys] lies, whose elements are squares with a side of 2 ^ shift. Rows
// past the end repeat the last.
INLINE Index matrix_offset(const AttentionStrides* strides, const Rows* rows, bool keys, int row, int shift) {
  const uint kept = max(min(row, rows->count - 1), 0);
  if (keys) return (Index)(kept >> shift) * (Index)strides->last;
  return (Index)(kept / rows->group >> shift) * (Index)strides->position +
         (Index)(kept % rows->group) * (Index)strides->head;
}

// Stores a query's statistics if it `writes`, and returns the factor for its sums. A split leaves the dividing to
// attention_join.cl.
INLINE S finish_query(global S* stats, bool is_split, bool writes, S top, S total) {
  if (writes && is_split) stats[PART_TOP] = top, stats[PART_TOTAL] = total;
  if (writes && !is_split) stats[STAT_LOG_SUM] = total == 0 ? INFINITY : top + log(total);
  return is_split ? 1 : total == 0 ? 0 : 1 / total;
}

// The factor that brings sums which are relative to one highest score to another, that is no lower.
INLINE S share_of_part(S top, S highest) { return top == highest ? 1 : exp(top - highest); }
