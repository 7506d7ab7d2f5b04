// The operands of its Geometry.
enum { SCATTER_TO, SCATTER_VALUES, SCATTER_WEIGHTS, SCATTER_PARTIALS, SCATTER_OPERANDS };

typedef struct {
  long entries, chunk, entry_bits, zero_bits, no_key, piece, pieces, with_old, partial_pitch, words, next_words,
      past_cache;
} ScatterParams;
