// One pass of a stable radix sort, for CPUs. A task has a chunk of one row. If rows have several chunks, a first launch
// leaves each one's counts of digits, and the second `moves` the words.

KERNEL radix(global const ulong* from, long from_offset, global ulong* to, long to_offset, global long* counts,
             long counts_offset, long length, long chunks, long shift, long digit_bits, long moves, Tasks tasks) {
  const long digits = 1 << digit_bits, per_chunk = (length + chunks - 1) / chunks;
  long table[1 << MOST_DIGIT_BITS];
  EACH_TASK (task, tasks) {
    const long row = task / chunks, chunk = task % chunks;
    const long begin = chunk * per_chunk, end = min(begin + per_chunk, length);
    global const ulong* in = from + from_offset + row * length;
    global ulong* out = to + to_offset + row * length;
    global long* counted = counts + counts_offset + row * chunks * digits;
#define DIGIT(i) (in[i] >> shift & (digits - 1))

    if (chunks == 1 || !moves) {
      for (long d = 0; d < digits; ++d) table[d] = 0;
      UNROLL_BY(4)
      for (long i = begin; i < end; ++i) ++table[DIGIT(i)];
    }
    if (!moves) {
      for (long d = 0; d < digits; ++d) counted[chunk * digits + d] = table[d];
      continue;
    }
    ROLLED
    for (long d = 0, total = 0; d < digits; ++d) {
      ROLLED
      for (long other = 0; other < chunks; ++other) {
        const long count = chunks == 1 ? table[d] : counted[other * digits + d];
        if (other == chunk) table[d] = total;
        total += count;
      }
    }
    UNROLL_BY(4)
    for (long i = begin; i < end; ++i) out[table[DIGIT(i)]++] = in[i];
  }
}
