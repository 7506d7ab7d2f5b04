// A tile of words in local memory, which a group sorts four bits at a time.

#define TILE (GROUP * TILE_WORDS_PER_ITEM)
#define EACH_OF_MINE(i) \
  UNROLL                \
  for (int i = 0; i < TILE_WORDS_PER_ITEM; ++i)
// A gap after each 16 words spreads the work-items' own over the banks.
#define SLOT(i) tile[(i) + (i) / 16]
// Each work-item counts the digits d and d + 8 in the halves of one number of line d. A ninth line of zeros makes the
// pieces that are added up odd in length, so that they start in different banks.
#define LINES 9
#define TILE_MEMORY                   \
  local ulong tile[TILE + TILE / 16]; \
  local uint counters[(LINES + 1) * GROUP + GROUP / 16]

// Stably, by the digit at `low`. A word's place is the number of smaller digits, and of its own digit before it.
INLINE void sort_tile_by_digit(local ulong* tile, local uint* counters, int low) {
#define COUNTER_OF(word) counters[((int)((word) >> low) & 7) * GROUP + ITEM]
#define HALF_OF(word) (((int)((word) >> low) & 8) * 2)
  local uint *const sums = counters + LINES * GROUP, *const sums_of_16 = sums + GROUP;
  ulong mine[TILE_WORDS_PER_ITEM];
  uint ranks[TILE_WORDS_PER_ITEM];
  UNROLL
  for (int line = 0; line < LINES; ++line) counters[line * GROUP + ITEM] = 0;
  EACH_OF_MINE (i) {
    mine[i] = SLOT(ITEM * TILE_WORDS_PER_ITEM + i);
    ranks[i] = COUNTER_OF(mine[i]);
    COUNTER_OF(mine[i]) = ranks[i] + (1 << HALF_OF(mine[i]));
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  uint sum = 0;
  UNROLL
  for (int i = 0; i < LINES; ++i) sum += counters[ITEM * LINES + i];
  sums[ITEM] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint before = 0, total = 0;
  UNROLL
  for (int i = 0; i < 15; ++i) before += i < ITEM % 16 ? sums[ITEM / 16 * 16 + i] : 0;
  if (ITEM % 16 == 15) sums_of_16[ITEM / 16] = before + sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL
  for (int i = 0; i < GROUP / 16; ++i) {
    before += i < ITEM / 16 ? sums_of_16[i] : 0;
    total += sums_of_16[i];
  }
  before += total << 16;  // the upper eight digits follow all of the lower
  UNROLL
  for (int i = 0; i < LINES; ++i) {
    const uint own = counters[ITEM * LINES + i];
    counters[ITEM * LINES + i] = before;
    before += own;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  EACH_OF_MINE (i) {
    const int place = (COUNTER_OF(mine[i]) + ranks[i]) >> HALF_OF(mine[i]) & 0xffff;
    SLOT(place) = mine[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
