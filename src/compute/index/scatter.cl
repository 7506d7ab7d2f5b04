// Entries arrive as words in order of their keys, so that one task can merge each run of equal keys without atomics. A
// task takes a chunk of the entries and a piece of their rows. A chunk's first and last runs may go on in its
// neighbours: their partial results become the entries of the next launch, two for each chunk.

#define MERGED(a, b) \
  (ONLY_LAST ? (b) : MERGE_SUM ? (a) + (b) : MERGE_PRODUCT ? (a) * (b) : MERGE_MAX ? LARGER(a, b) : SMALLER(a, b))
#define AHEAD 16
#define STEP(k) (CONTIGUOUS ? 1 : STRIDE(0, k))

typedef struct {
  global const Stored* values;
  S weight;
} Entry;

INLINE Entry find_entry(GEOMETRY_SPACE const Geometry* geometry, global const Stored* values, global const S* weights,
                        Index number) {
  Index at[OPERANDS];
  EACH_OPERAND (k) at[k] = 0;
  advance(at, geometry, ROW_AXES, AXES, number);
  Entry entry;
  entry.values = values + at[SCATTER_VALUES];
  entry.weight = WEIGHTED ? weights[geometry->offset[SCATTER_WEIGHTS] + at[SCATTER_WEIGHTS]] : 1;
  return entry;
}

INLINE T read_entry(const Entry* entry, Index position, Index step, int count) {
  const T value = load(entry->values + position * step, step, count);
  return WEIGHTED ? value * entry->weight : value;
}

KERNEL scatter(global Stored_out* to, global const Stored* all_values, global const S* weights, global S* partials,
               Geometry geometry_, global const ulong* words, global ulong* next_words, ScatterParams params,
               Tasks tasks) {
  const ulong no_entry = (1ul << params.entry_bits) - 1;
  const long per_chunk = params.pieces * (params.partial_pitch / SIZE(0));
  words += params.words;
#define KEY(i) (words[i] >> params.entry_bits)
#define ENTRY(i) find_entry(&geometry_, values, weights, words[i] & no_entry)

  EACH_TASK (task, tasks) {
    const long chunk = task / per_chunk, part = task - chunk * per_chunk, line = part / params.pieces;
    const Index start = (part - line * params.pieces) * params.piece, stop = min(start + params.piece, SIZE(0));
    Index at[OPERANDS];
    EACH_OPERAND (k) at[k] = geometry_.offset[k];
    advance(at, &geometry_, 1, ROW_AXES, line);
    global const Stored* values = all_values + at[SCATTER_VALUES];

    const long begin = chunk * params.chunk, end = min(begin + params.chunk, params.entries);
    ROLLED
    for (long first = begin, last = begin; first < end; first = last) {
      const ulong key = KEY(first);
      ROLLED
      for (++last; last < end && KEY(last) == key;) ++last;
      if (ONLY_LAST && last < params.entries && KEY(last) == key) continue;

      const bool deferred = !ONLY_LAST && params.next_words >= 0 && (first == begin || last == end);
      const long slot = 2 * chunk + (first != begin);
      if (deferred && part == 0) {
        next_words[params.next_words + slot] = key << params.entry_bits | slot;
        if (last - first == end - begin) next_words[params.next_words + slot + 1] = key << params.entry_bits | no_entry;
      }
      if (key == params.no_key) continue;
#if CPU_STYLE
      if (CONTIGUOUS && last + AHEAD < params.entries) {
        global const char* later = (global const char*)(ENTRY(last + AHEAD).values + start);
        global const char* later_row =
            (global const char*)(to + at[SCATTER_TO] + start) + (KEY(last + AHEAD) << params.zero_bits);
        UNROLL
        for (int i = 0; i < 4; ++i) {
          PREFETCH_FAR(later + 64 * i);
          if (!params.past_cache) PREFETCH_FAR(later_row + 64 * i);
        }
      }
#endif
      const Entry head = ENTRY(ONLY_LAST ? last - 1 : first);
      global Stored_out* row = (global Stored_out*)((global char*)(to + at[SCATTER_TO]) + (key << params.zero_bits));
      ROLLED
      for (Index position = start; position < stop; position += W) {
        const int count = lanes_for(stop - position);
        T merged = read_entry(&head, position, STEP(SCATTER_VALUES), count);
        ROLLED
        for (long i = first + 1; !ONLY_LAST && i < last; ++i) {
          if ((words[i] & no_entry) == no_entry) continue;
          const Entry entry = ENTRY(i);
          const T value = read_entry(&entry, position, STEP(SCATTER_VALUES), count);
          merged = MERGED(merged, value);
        }
        if (deferred) {
          global S* partial =
              partials + at[SCATTER_PARTIALS] + slot * params.partial_pitch + position * STRIDE(0, SCATTER_PARTIALS);
          ROLLED
          for (int l = 0; l < count; ++l) partial[l * STRIDE(0, SCATTER_PARTIALS)] = LANE_OF(S, merged, l);
          continue;
        }
        global Stored_out* element = row + position * STEP(SCATTER_TO);
        if (!ONLY_LAST && params.with_old) {
          const T old = load_out(element, STEP(SCATTER_TO), count);
          merged = MERGED(old, merged);
        }
#if ONLY_LAST
        STORE_RESULT(BITS_out, element, STEP(SCATTER_TO), count, CONVERT(BITS_out, merged), params.past_cache)
#else
        store_out(element, STEP(SCATTER_TO), count, merged);
#endif
      }
    }
  }
}
