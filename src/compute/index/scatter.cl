// Entries arrive as words in order of their keys, so that one task can merge each run of equal keys without atomics. A
// task takes a chunk of the entries and a piece of their rows. A chunk's first and last runs may go on in its
// neighbours: their partial results become the entries of the next launch, two for each chunk.

enum { TO, VALUES, WEIGHTS, PARTIALS };

#if MERGE == 0
#define MERGED(a, b) (b)
#elif MERGE == 1
#define MERGED COMBINE_SUM
#elif MERGE == 2
#define MERGED COMBINE_PRODUCT
#elif MERGE == 3
#define MERGED COMBINE_MAX
#else
#define MERGED COMBINE_MIN
#endif
#define ONLY_LAST (MERGE == 0)
#define AHEAD 16
#define STEP(k) (CONTIGUOUS ? 1 : STRIDE(0, k))

typedef struct {
  long entries, chunk, entry_bits, zero_bits, no_key, piece, pieces, with_old, partial_pitch, words, next_words,
      past_cache;
} Plan;

typedef struct {
  global const Stored* values;
  S weight;
} Entry;

INLINE Entry find_entry(const Geometry* geometry, global const Stored* values, global const S* weights, Index number) {
  Index at[OPERANDS];
  EACH_OPERAND (k) at[k] = 0;
  advance(at, geometry, ROW_AXES, AXES, number);
  Entry entry;
  entry.values = values + at[VALUES];
  entry.weight = WEIGHTED ? weights[geometry->offset[WEIGHTS] + at[WEIGHTS]] : 1;
  return entry;
}

INLINE T read_entry(const Entry* entry, Index position, Index step, int count) {
  const T value = load(entry->values + position * step, step, count);
  return WEIGHTED ? value * entry->weight : value;
}

KERNEL scatter(global Stored_out* to, global const Stored* all_values, global const S* weights, global S* partials,
               Geometry geometry_, global const ulong* words, global ulong* next_words, Plan plan, Tasks tasks) {
  const ulong no_entry = (1ul << plan.entry_bits) - 1;
  const long per_chunk = plan.pieces * (plan.partial_pitch / SIZE(0));
  words += plan.words;
#define KEY(i) (words[i] >> plan.entry_bits)
#define ENTRY(i) find_entry(&geometry_, values, weights, words[i] & no_entry)

  EACH_TASK (task, tasks) {
    const long chunk = task / per_chunk, part = task - chunk * per_chunk, line = part / plan.pieces;
    const Index start = (part - line * plan.pieces) * plan.piece, stop = min(start + plan.piece, SIZE(0));
    Index at[OPERANDS];
    EACH_OPERAND (k) at[k] = geometry_.offset[k];
    advance(at, &geometry_, 1, ROW_AXES, line);
    global const Stored* values = all_values + at[VALUES];

    const long begin = chunk * plan.chunk, end = min(begin + plan.chunk, plan.entries);
  ROLLED for (long first = begin, last = begin; first < end; first = last) {
      const ulong key = KEY(first);
      ROLLED for (++last; last < end && KEY(last) == key;) ++last;
      if (ONLY_LAST && last < plan.entries && KEY(last) == key) continue;

      const bool deferred = !ONLY_LAST && plan.next_words >= 0 && (first == begin || last == end);
      const long slot = 2 * chunk + (first != begin);
      if (deferred && part == 0) {
        next_words[plan.next_words + slot] = key << plan.entry_bits | slot;
        if (last - first == end - begin) next_words[plan.next_words + slot + 1] = key << plan.entry_bits | no_entry;
      }
      if (key == plan.no_key) continue;
#if CPU_STYLE
      if (CONTIGUOUS && last + AHEAD < plan.entries) {
        global const char* later = (global const char*)(ENTRY(last + AHEAD).values + start);
        global const char* later_row = (global const char*)(to + at[TO] + start) + (KEY(last + AHEAD) << plan.zero_bits);
        UNROLL for (int i = 0; i < 4; ++i) {
          PREFETCH_FAR(later + 64 * i);
          if (!plan.past_cache) PREFETCH_FAR(later_row + 64 * i);
        }
      }
#endif
      const Entry head = ENTRY(ONLY_LAST ? last - 1 : first);
      global Stored_out* row = (global Stored_out*)((global char*)(to + at[TO]) + (key << plan.zero_bits));
      ROLLED for (Index position = start; position < stop; position += W) {
        const int count = lanes_for(stop - position);
        T merged = read_entry(&head, position, STEP(VALUES), count);
        ROLLED for (long i = first + 1; !ONLY_LAST && i < last; ++i) {
          if ((words[i] & no_entry) == no_entry) continue;
          const Entry entry = ENTRY(i);
          const T value = read_entry(&entry, position, STEP(VALUES), count);
          merged = MERGED(merged, value);
        }
        if (deferred) {
          global S* partial = partials + at[PARTIALS] + slot * plan.partial_pitch + position * STRIDE(0, PARTIALS);
          ROLLED for (int l = 0; l < count; ++l) partial[l * STRIDE(0, PARTIALS)] = LANE_OF(S, merged, l);
          continue;
        }
        global Stored_out* element = row + position * STEP(TO);
        if (!ONLY_LAST && plan.with_old) {
          const T old = load_out(element, STEP(TO), count);
          merged = MERGED(old, merged);
        }
#if ONLY_LAST
        STORE_RESULT(BITS_out, element, STEP(TO), count, CONVERT(BITS_out, merged), plan.past_cache)
#else
        store_out(element, STEP(TO), count, merged);
#endif
      }
    }
  }
}
