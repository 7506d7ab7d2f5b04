enum { ATTENTION_BLOCK = 32 };  // of the rows that stream past a tile

// A query's statistics: the logarithm of its softmax's denominator, dout . out, and a factor for its weights.
enum { STAT_LOG_SUM, STAT_DOT, STAT_CORRECTION, STAT_COUNT };

// The columns of the table of spans.
enum { SPAN_FIRST_QUERY, SPAN_QUERIES, SPAN_FIRST_KEY, SPAN_KEYS, SPAN_SHIFT, SPAN_FIELDS };

typedef struct {
  long offset, batch, head, position, last;
} AttentionStrides;

typedef struct {
  AttentionStrides q, k, v, dout, mask, stats, first_result, second_result;
  long heads, group, tiles, queries, keys, key_size, value_size, causal, spans, random_state;
} AttentionParams;
