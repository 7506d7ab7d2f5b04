// As select_few, for up to half a tile of words. A group reads its chunk once, and holds only the words that are below
// its `count`-th smallest so far. When those fill the tile, it sorts them and drops the rest. They arrive in any order,
// so the bits of their positions are sorted too.

KERNEL select_many(ENDS_PARAMETERS, long chunks, long count, long chunk, long position_bits, long high) {
  TILE_MEMORY;
  local int filled;
  const long row = group_id() / chunks, part = group_id() - row * chunks;
  const long end = min((part + 1) * chunk, ends.from_count);
  long next = part * chunk;
  ulong bound = ULONG_MAX;
  int held = 0;
  // The loops test at their ends: PoCL miscompiles barriers in loops that may be skipped.
  ROLLED
  do {
    if (ITEM == 0) filled = held;
    ROLLED
    do {
      barrier(CLK_LOCAL_MEM_FENCE);
      const int room = (TILE - held) / GROUP;  // for each work-item
      ulong words[TILE_WORDS_PER_ITEM];
      EACH_OF_MINE (i)
        words[i] = i < room && next + i * GROUP + ITEM < end ? WORD(row, next + i * GROUP + ITEM) : bound;
      EACH_OF_MINE (i) {
        if (words[i] >= bound) continue;
        const int at = atomic_inc(&filled);
        SLOT(at) = words[i];
      }
      next += room * GROUP;
      barrier(CLK_LOCAL_MEM_FENCE);
      held = filled;
    } while (next < end && held <= TILE - GROUP);

    EACH_OF_MINE (i) {
      if (i * GROUP + ITEM >= held) SLOT(i * GROUP + ITEM) = ULONG_MAX;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int low = 0;
    ROLLED
    do {
      sort_tile_by_digit(tile, counters, low);
      low = low + 4 < position_bits ? low + 4 : max(low + 4, 32);
    } while (low < high);
    held = min(held, (int)count);
    bound = SLOT(count - 1);
  } while (next < end);
  for (int i = ITEM; i < count; i += GROUP) PUT(row, part * count + i, SLOT(i))
}
