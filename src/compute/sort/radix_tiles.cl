// A stable radix sort for GPUs. A group has a tile of one row, which it sorts in local memory, four bits at a time. A
// row of one tile is then done. A longer one takes a pass for each byte: a first launch COUNTS each tile's digits, a
// scan turns those into `places`, and the sorted tile goes there in runs of neighbouring words.

#define TILE (GROUP * TILE_WORDS_PER_ITEM)
#define EACH_OF_MINE(i) \
  UNROLL                \
  for (int i = 0; i < TILE_WORDS_PER_ITEM; ++i)
// A gap after each work-item's words spreads them over the banks.
#define SLOT(i) tile[(i) + (i) / TILE_WORDS_PER_ITEM]
#define DIGIT(word) ((int)((word) >> shift) & 255)
#define PLACE(digit) places[places_offset + (row * 256 + (digit)) * tiles + part]

KERNEL radix_tiles(global const ulong* from, long from_offset, global ulong* to, long to_offset, global long* places,
                   long places_offset, long length, long shift, long bits) {
  const int item = get_local_id(0);
  const long tiles = (length + TILE - 1) / TILE, row = group_id() / tiles, part = group_id() - row * tiles;
  const int count = min(length - part * TILE, (long)TILE);
  from += from_offset + row * length + part * TILE;
#if COUNTS
  local uint counts[256];
  for (int digit = item; digit < 256; digit += GROUP) counts[digit] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_OF_MINE (i) {
    if (i * GROUP + item < count) atomic_inc(&counts[DIGIT(from[i * GROUP + item])]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int digit = item; digit < 256; digit += GROUP) PLACE(digit) = counts[digit];
#else
  local ulong tile[TILE + GROUP];
  local ushort counts[16 * GROUP], sums[GROUP], sums_of_16[GROUP / 16];
  EACH_OF_MINE (i) SLOT(i * GROUP + item) = i * GROUP + item < count ? from[i * GROUP + item] : ULONG_MAX;
  barrier(CLK_LOCAL_MEM_FENCE);

  int low = shift;
  do {
    // A word's place is the number of smaller digits, and of its own digit in earlier work-items and in this one.
    ulong mine[TILE_WORDS_PER_ITEM];
    int ranks[TILE_WORDS_PER_ITEM];
#define COUNT_OF(word) counts[((int)((word) >> low) & 15) * GROUP + item]
    UNROLL
    for (int digit = 0; digit < 16; ++digit) counts[digit * GROUP + item] = 0;
    EACH_OF_MINE (i) {
      mine[i] = SLOT(item * TILE_WORDS_PER_ITEM + i);
      ranks[i] = COUNT_OF(mine[i])++;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int sum = 0;
    UNROLL
    for (int i = 0; i < 16; ++i) sum += counts[item * 16 + i];
    sums[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    int before = 0;
    UNROLL
    for (int i = 0; i < 15; ++i) before += i < item % 16 ? sums[item / 16 * 16 + i] : 0;
    if (item % 16 == 15) sums_of_16[item / 16] = before + sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int i = 0; i < GROUP / 16; ++i) before += i < item / 16 ? sums_of_16[i] : 0;
    UNROLL
    for (int i = 0; i < 16; ++i) {
      const int own = counts[item * 16 + i];
      counts[item * 16 + i] = before;
      before += own;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_OF_MINE (i) {
      const int place = COUNT_OF(mine[i]) + ranks[i];
      SLOT(place) = mine[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  } while ((low += 4) < min(shift + bits, 64l));

  local ushort* const run_starts = counts;
  EACH_OF_MINE (i) {
    const int at = i * GROUP + item;
    if (tiles > 1 && (at == 0 || DIGIT(SLOT(at)) != DIGIT(SLOT(at - 1)))) run_starts[DIGIT(SLOT(at))] = at;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_OF_MINE (i) {
    const int at = i * GROUP + item;
    const ulong word = SLOT(at);
    if (at >= count) continue;
    to[to_offset + row * length + (tiles > 1 ? PLACE(DIGIT(word)) + at - run_starts[DIGIT(word)] : at)] = word;
  }
#endif
}
