// For CPUs. Each chunk of a row leaves its `count` smallest words in order, or ULONG_MAX where it has too few. A task
// inserts into a sorted list, which most words miss.

KERNEL smallest(global const ulong* words, long words_offset, global ulong* kept, long kept_offset, long length,
                long chunks, long count, Tasks tasks) {
  EACH_TASK (task, tasks) {
    global const ulong* row = words + words_offset + task / chunks * length;
    global ulong* list = kept + kept_offset + task * count;
    for (int i = 0; i < count; ++i) list[i] = ULONG_MAX;
    ulong last = ULONG_MAX;
    ROLLED
    for (long i = task % chunks * SELECTION_CHUNK, stop = min(i + SELECTION_CHUNK, length); i < stop; ++i) {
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
