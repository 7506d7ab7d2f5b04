enum { TILE_WORDS_PER_ITEM = 8, WORDS_PER_MEMBER = 16 };

// Where a launch finds its words, and where it leaves them.
typedef struct {
  long values, from, to, sorted;           // the buffers' offsets
  long value_count, from_count, to_count;  // in a row of each
  ulong sign_bit, infinity, flip;
  long wants_sorted;
} SortEnds;
