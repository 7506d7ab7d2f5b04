// One pass of a merge sort of distinct words. A task makes a piece of one merged run: it finds where that starts in
// both halves by bisection (a merge path), so no task waits for another. The first pass ranks words within runs of
// FIRST_RUN.

KERNEL merge(global const ulong* from, long from_offset, global ulong* to, long to_offset, long length, long run,
             long piece, Tasks tasks) {
  const long pieces = (length + piece - 1) / piece;
  EACH_TASK (task, tasks) {
    const long row = task / pieces, first = (task - row * pieces) * piece, end = min(first + piece, length);
    global const ulong* in = from + from_offset + row * length;
    global ulong* out = to + to_offset + row * length;
    if (run == 1) {
      const long low = first & -FIRST_RUN, high = min(low + FIRST_RUN, length);
      ROLLED
      for (long i = first; i < end; ++i) {
        long rank = low;
        for (long j = low; j < high; ++j) rank += in[j] < in[i];
        out[rank] = in[i];
      }
      continue;
    }
    const long low = first & -(2 * run), middle = min(low + run, length), high = min(middle + run, length);
    long left = max(low, first - (high - middle)), beyond = min(first, middle);
    ROLLED
    while (left < beyond) {
      const long probe = (left + beyond) / 2;
      const bool taken = in[probe] < in[middle + first - probe - 1];
      left = taken ? probe + 1 : left;
      beyond = taken ? beyond : probe;
    }
    ROLLED
    for (long i = first, right = middle + first - left; i < end; ++i) {
      const ulong a = in[min(left, middle - 1)], b = in[min(right, high - 1)];
      const bool from_left = (right == high) | ((left < middle) & (a < b));
      out[i] = from_left ? a : b;
      left += from_left;
      right += !from_left;
    }
  }
}
