// A task has a chunk of the flags. It `counts` those that are set, or writes their coordinates. A GPU's writing task
// has one flag, so that neighbours write neighbouring rows.

KERNEL nonzero(global const uchar* flags, global long* ends, global long* found, NonzeroParams p, long counts,
               Tasks tasks) {
  flags += p.flags;
  ends += p.ends;
  found += p.found;
  EACH_TASK (task, tasks) {
    if (!CPU_STYLE && !counts) {
      if (flags[task] == 0) continue;
      const Index chunk = (Index)task / W, before = (Index)task % W;
      const T in_chunk = load(flags + chunk * W, 1, lanes_for(p.length - chunk * W));
      const long row =
          (chunk > 0 ? ends[chunk - 1] : 0) + sum_of_lanes(where((in_chunk != 0) & (LANES(int) < (int)before), ONE, 0));
      Index rest = task;
      UNROLL
      for (int axis = 0; axis < NONZERO_RANK; ++axis) {
        if (axis >= p.rank) continue;
        found[(row + 1) * p.rank - 1 - axis] = rest % (Index)p.sizes[axis];
        rest /= (Index)p.sizes[axis];
      }
      continue;
    }
    const long begin = task * p.chunk, end = min(begin + p.chunk, p.length);
    if (counts) {
      T set = 0;
      ROLLED
      for (long i = begin; i < end; i += W) {
        const int count = lanes_for(end - i);
        set += where((load(flags + i, 1, count) != 0) & (LANES(int) < count), ONE, 0);
      }
      ends[task] = sum_of_lanes(set);
      continue;
    }
    const long stop = ends[task];
    long next = task > 0 ? ends[task - 1] : 0;
    ROLLED
    for (Index i = begin, line = i / (Index)p.sizes[0]; next < stop; ++line) {
      const long first = next;
      const Index start = line * (Index)p.sizes[0];
      // Each element is written, and stays only if it is set: a branch would often be guessed wrong.
      ROLLED
      for (; i < start + (Index)p.sizes[0] && next < stop; ++i) {
        found[(next + 1) * p.rank - 1] = i - start;
        next += flags[i] != 0;
      }
      Index rest = line;
      UNROLL
      for (int axis = 1; axis < NONZERO_RANK; ++axis) {
        if (axis >= p.rank || next == first) continue;
        found[(first + 1) * p.rank - 1 - axis] = rest % (Index)p.sizes[axis];
        rest /= (Index)p.sizes[axis];
      }
      // The line's other rows get these too. Within the loop above, this would crash Mesa 22.3.
      ROLLED
      for (int axis = 0; axis < p.rank - 1 && next > first + 1; ++axis) {
        const long coordinate = found[first * p.rank + axis];
        ROLLED
        for (long row = first + 1; row < next; ++row) found[row * p.rank + axis] = coordinate;
      }
    }
  }
}
