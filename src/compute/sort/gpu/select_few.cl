// Each chunk of a row leaves its `count` smallest words in order, or ULONG_MAX where it has too few. A cluster of
// work-items keeps its chunk in registers, and finds the next word in each round.

KERNEL select_few(ENDS_PARAMETERS, long chunks, long count, Tasks tasks) {
  local VEC(ulong) exchange[GROUP];
  const long task = min((long)item_id(), tasks.count - 1) / CLUSTER, row = task / chunks, part = task - row * chunks;
  const uint member = (uint)ITEM % CLUSTER;
  ulong mine[CHUNK / CLUSTER], least = 0;
  UNROLL
  for (int i = 0; i < CHUNK / CLUSTER; ++i) {
    const long position = part * CHUNK + i * CLUSTER + member;
    mine[i] = position < ends.from_count ? WORD(row, position) : ULONG_MAX;
  }
  int round = 0;
  ROLLED
  do {
    ulong next = ULONG_MAX;
    UNROLL
    for (int i = 0; i < CHUNK / CLUSTER; ++i) next = mine[i] >= least && mine[i] < next ? mine[i] : next;
    VEC(ulong) joined = next;
    JOIN_CLUSTER(ulong, MIN, joined, CLUSTER, 1, exchange)
    if (member == 0 && item_id() < tasks.count) PUT(row, part * count + round, joined.s0)
    least = joined.s0 + (joined.s0 != ULONG_MAX);
  } while (++round < count);
}
