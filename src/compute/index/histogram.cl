// A task adds `share` elements into a table of its own, so that no sum needs an atomic. On a GPU neighbouring tasks
// take neighbouring elements, and their tables are interleaved.

KERNEL histogram(global const long* bins, long bins_offset, global const S* weights, long weights_offset,
                 global S* tables, long tables_offset, long length, long size, long share, Tasks tasks) {
  const long step = CPU_STYLE ? 1 : tasks.count;
  EACH_TASK (task, tasks) {
    global S* table = tables + tables_offset + task * (CPU_STYLE ? size : 1);
    ROLLED
    for (long bin = 0; bin < size; ++bin) table[bin * step] = 0;
    const long first = task * (CPU_STYLE ? share : 1);
    ROLLED
    for (long i = first; i < min(first + share * step, length); i += step) {
      const long bin = bins[bins_offset + i];
      if (bin >= 0 && bin < size) table[bin * step] += WEIGHTED ? weights[weights_offset + i] : 1;
    }
  }
}
