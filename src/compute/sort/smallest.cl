// Each chunk of a row leaves its `count` smallest words in order, or ULONG_MAX where it has too few.

#define SMALLEST_PARAMETERS                                                                                     \
  global const ulong *words, long words_offset, global ulong *kept, long kept_offset, long length, long chunks, \
      long count

#if CPU_STYLE

// A task inserts into a sorted list, which most words miss.
KERNEL smallest(SMALLEST_PARAMETERS, Tasks tasks) {
  EACH_TASK (task, tasks) {
    global const ulong* row = words + words_offset + task / chunks * length;
    global ulong* list = kept + kept_offset + task * count;
    for (int i = 0; i < count; ++i) list[i] = ULONG_MAX;
    ulong last = ULONG_MAX;
    ROLLED
    for (long i = task % chunks * CHUNK, stop = min(i + CHUNK, length); i < stop; ++i) {
      const ulong word = row[i];
      if (word >= last) continue;
      int place = count - 1;
      ROLLED
      for (; place > 0 && list[place - 1] > word; --place) list[place] = list[place - 1];
      list[place] = word;
      last = list[count - 1];
    }
  }
}

#else

// A cluster keeps its chunk in registers, and finds the next word in each round.
KERNEL smallest(SMALLEST_PARAMETERS, Tasks tasks) {
  local T exchange[GROUP];
  const long task = min((long)item_id(), tasks.count - 1) / CLUSTER;
  const uint member = (uint)get_local_id(0) % CLUSTER;
  global const ulong* row = words + words_offset + task / chunks * length;
  const long start = task % chunks * CHUNK + member;
  ulong mine[CHUNK / CLUSTER], least = 0;
  UNROLL
  for (int i = 0; i < CHUNK / CLUSTER; ++i)
    mine[i] = start + i * CLUSTER < length ? row[start + i * CLUSTER] : ULONG_MAX;
  int round = 0;
  ROLLED
  do {
    ulong next = ULONG_MAX;
    UNROLL
    for (int i = 0; i < CHUNK / CLUSTER; ++i) next = mine[i] >= least && mine[i] < next ? mine[i] : next;
    T joined = next;
    JOIN_CLUSTER(ulong, MIN, joined, CLUSTER, 1, exchange)
    if (member == 0 && item_id() < tasks.count) kept[kept_offset + task * count + round] = joined.s0;
    least = joined.s0 + (joined.s0 != ULONG_MAX);
  } while (++round < count);
}

#endif
