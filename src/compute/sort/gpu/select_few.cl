// Each chunk of a row leaves its `count` smallest words in order, or ULONG_MAX where it has too few. A cluster of
// work-items keeps its chunk in registers, and finds the next word in each round.

#define CHUNK (CLUSTER * WORDS_PER_MEMBER)

KERNEL select_few(ENDS_PARAMETERS, long chunks, long count, Tasks tasks) {
  local VEC(ulong) exchange[GROUP];
  const long task = min((long)item_id(), tasks.count - 1) / CLUSTER, row = task / chunks, part = task - row * chunks;
  const uint member = (uint)ITEM % CLUSTER;
  // Mesa would not unroll a loop of these.
#define POSITION(i) (part * CHUNK + i * CLUSTER + member)
#define TAKE(i) mine[i] = POSITION(i) < ends.from_count ? WORD(row, POSITION(i)) : ULONG_MAX
  ulong mine[WORDS_PER_MEMBER], least = 0;
  EACH_OF_16(TAKE);
  int round = 0;
  ROLLED
  do {
    ulong next = ULONG_MAX;
    UNROLL
    for (int i = 0; i < WORDS_PER_MEMBER; ++i) next = mine[i] >= least && mine[i] < next ? mine[i] : next;
    VEC(ulong) joined = next;
    JOIN_CLUSTER(ulong, MIN, joined, CLUSTER, 1, exchange)
    if (member == 0 && item_id() < tasks.count) PUT(row, part * count + round, joined.s0)
    least = joined.s0 + (joined.s0 != ULONG_MAX);
  } while (++round < count);
}
