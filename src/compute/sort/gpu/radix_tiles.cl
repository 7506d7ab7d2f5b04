// A stable radix sort. A group has `span` tiles of one row, and sorts each in local memory. A row of one tile is then
// done. A longer one takes a pass for each byte: a first launch COUNTS each group's digits, a scan turns those into
// `places`, and each sorted tile goes there in runs of neighbouring words.

#define DIGIT(word) ((int)((word) >> shift) & 255)
#define EACH_DIGIT(digit) for (int digit = ITEM; digit < 256; digit += GROUP)
#define PLACE(digit) places[places_offset + (row * 256 + (digit)) * parts + part]

KERNEL radix_tiles(ENDS_PARAMETERS, global uint* places, long places_offset, long span, long shift, long bits) {
  const long parts = (ends.from_count + span * TILE - 1) / (span * TILE);
  const long row = group_id() / parts, part = group_id() - row * parts;
  const long begin = part * span * TILE, end = min(begin + span * TILE, ends.from_count);
  local uint by_digit[256];
#if COUNTS
  EACH_DIGIT(digit) by_digit[digit] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL_BY(4)
  for (long i = begin + ITEM; i < end; i += GROUP) atomic_inc(&by_digit[DIGIT(WORD(row, i))]);
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_DIGIT(digit) PLACE(digit) = by_digit[digit];
#else
  TILE_MEMORY;
  const bool is_long = ends.from_count > TILE;
  EACH_DIGIT(digit) by_digit[digit] = is_long ? PLACE(digit) : 0;
  long first = begin;
  // The loops test at their ends: PoCL miscompiles barriers in loops that may be skipped.
  ROLLED
  do {
    const int count = min(end - first, (long)TILE);
    EACH_OF_MINE (i)
      SLOT(i * GROUP + ITEM) = i * GROUP + ITEM < count ? WORD(row, first + i * GROUP + ITEM) : ULONG_MAX;
    barrier(CLK_LOCAL_MEM_FENCE);
    int low = shift;
    ROLLED
    do {
      sort_tile_by_digit(tile, counters, low);
    } while ((low += 4) < min(shift + bits, 64l));

    // While a tile is written, `by_digit` holds how far each run moves. Between tiles it holds where the next begins.
    UNROLL_BY(2)
    for (int at = ITEM; at < TILE; at += GROUP) {
      const int digit = DIGIT(SLOT(at));
      if (is_long && at > 0 && digit != DIGIT(SLOT(at - 1))) by_digit[digit] -= at;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_BY(2)
    for (int at = ITEM; at < TILE; at += GROUP) {
      const uint place = by_digit[DIGIT(SLOT(at))] + at;
      if (at < count && place < ends.to_count) PUT(row, place, SLOT(at))
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_BY(2)
    for (int at = ITEM; at < TILE; at += GROUP) {
      const int digit = DIGIT(SLOT(at));
      if (is_long && (at == TILE - 1 || digit != DIGIT(SLOT(at + 1)))) by_digit[digit] += at + 1;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  } while ((first += TILE) < end);
#endif
}
