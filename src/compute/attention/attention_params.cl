// A query's statistics for the gradients: the logarithm of its softmax's denominator, dout . out, and a factor for its
// weights. They are read as one vector.
enum { STAT_LOG_SUM, STAT_DOT, STAT_CORRECTION, STAT_COUNT = 4 };
// Those that a split of the keys leaves: its highest score, and the sum of its weights relative to that.
enum { PART_TOP, PART_TOTAL, PART_COUNT };

// The columns of the table of spans.
enum { SPAN_FIRST_QUERY, SPAN_QUERIES, SPAN_FIRST_KEY, SPAN_KEYS, SPAN_SHIFT, SPAN_FIELDS };

// A kernel pairs each tensor whose rows it owns with one whose rows pass: q with k, and dout with v.
enum { KEY_SIDE, VALUE_SIDE };

typedef struct {
  long offset, batch, head, position, last;
} AttentionStrides;

// Of a table with a byte for each cell of `queries` rows by `keys` keys, which is 0 if the mask hides all of it. Its
// strides count cells, and heads of k.
typedef struct {
  AttentionStrides strides;
  long queries, keys;
} Survey;

typedef struct {
  AttentionStrides q, k, v, dout, mask, intervals, bounds, pages, stats, first_result, second_result;
  Survey survey;  // with an offset of -1 if there is none
  long heads, group, tiles, queries, keys, key_size, value_size, causal, spans, random_state;
  long splits, split_of_stats, split_of_result;  // the last two are strides
} AttentionParams;
