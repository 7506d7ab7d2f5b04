// A task takes some features of one head of a new token, rotates them if they are of q or k, and stores them. A pair is
// a feature of each of the HALVES, or else two neighbours. The tables have an angle for each feature, or BY_PAIR.
//
// With STEPS, each sequence has one token and one page. Then the kernel also checks the lengths, and writes the spans.

// The last sequence that starts at this token or before it.
INLINE long owner_of(global const long* firsts, long batch, long token) {
  long low = 0, high = batch;
  ROLLED
  while (high - low > 1) {
    const long middle = (low + high) / 2;
    if (firsts[middle] <= token)
      low = middle;
    else
      high = middle;
  }
  return low;
}

// The cosines or sines of `count` features. With HALVES and BY_PAIR, both halves have those of the first.
INLINE T load_angles(global const Stored_side* table, Index step, Index feature, int count) {
  if (HALVES || !BY_PAIR) return load_side(table + feature * step, step, count);
  const T of_pairs = load_side(table + feature / 2 * step, step, count / 2);
  T twice = of_pairs;
  twice.even = of_pairs.lo;
  twice.odd = of_pairs.lo;
  return twice;
}

#if STEPS
#define FAULT_PARAMETER global IndexFault *record,
#else
#define FAULT_PARAMETER
#endif

KERNEL append(global const Stored* x, global Stored_out* rotated, global long* owners, global Stored_out* keys,
              global Stored_out* values, global long* spans, global const int* table, global const long* sequences,
              global const Stored_side* rotary, FAULT_PARAMETER AppendParams p, Tasks tasks) {
  const Index heads = p.query_heads + 2 * p.key_heads, size = p.features, pieces = p.pieces;
  const Index width = HALVES ? size / 2 : size;
  EACH_TASK (task, tasks) {
    const Index row = (Index)task / pieces, token = row / heads, head = row - token * heads;
    const Index start = ((Index)task - row * pieces) * p.piece, stop = min(start + (Index)p.piece, width);
    const bool leads = head == 0 && start == 0;
#if STEPS
    const long entry = token, page = token;
    const long past = p.pasts < 0    ? p.past_of_all
                      : NARROW_PASTS ? ((global const int*)sequences)[p.pasts + entry]
                                     : sequences[p.pasts + entry];
    const bool counts = past >= 0 && past < p.most_keys;
    if (leads) {
      const Faults faults = {record, p.operation};
      check_index(faults, past, p.most_keys, past >= 0 ? -1 : 0);
      UNROLL
      for (int field = 0; field < SPAN_FIELDS; ++field)
        spans[p.spans + entry * SPAN_FIELDS + field] = field == SPAN_KEYS && counts ? past + 1 : field == SPAN_QUERIES;
    }
    if (!counts && head >= p.query_heads) continue;
    const uint position = past, in_page = position;
#else
    const long entry = owner_of(sequences + p.firsts, p.batch, token), place = token - sequences[p.firsts + entry];
    const bool counts = place >= 0 && place < sequences[p.counts + entry];
    if (p.owners >= 0 && leads) owners[p.owners + token] = counts ? entry : -1;
    if (!counts) continue;
    const uint position = sequences[p.pasts + entry] + place, in_page = position % (uint)p.page_size;
    const long page = table[p.table + entry * p.pages_per_entry + position / (uint)p.page_size];
#endif

    const bool is_value = head >= heads - p.key_heads, cached = p.keys >= 0 && head >= p.query_heads;
    if (!cached && p.rotated < 0) continue;
    const long key_head = head - p.query_heads - (is_value ? p.key_heads : 0);
    const long in_pool = ((page * p.key_heads + key_head) * p.page_size + in_page) * size;
    const int group = p.group;
    const Index source = group == 0             ? head
                         : head < p.query_heads ? head + (int)head / group * 2
                                                : key_head * (group + 2) + group + is_value;
    global const Stored* from = x + p.x + (token * heads + source) * size;
    global Stored_out* to =
        !cached ? rotated + p.rotated + row * size : (is_value ? values + p.values : keys + p.keys) + in_pool;
    const long angles = entry * p.angle_batch + token * p.angle_token + (position - p.prefix) * p.angle_position;
#define COSINES(feature) load_angles(rotary + p.cosines + angles, p.angle_step, feature, count)
#define SINES(feature) load_angles(rotary + p.sines + angles, p.angle_step, feature, count)
    ROLLED
    for (Index i = start; i < stop; i += W) {
      const int count = lanes_for(stop - i);
      const bool rotates = ROTATES && !is_value;
      const T a = load(from + i, 1, count);
#if HALVES
      const T b = load(from + width + i, 1, count);
      const Index other = BY_PAIR ? i : width + i;
      store_out(to + i, 1, count, rotates ? a * COSINES(i) - b * SINES(i) : a);
      store_out(to + width + i, 1, count, rotates ? b * COSINES(other) + a * SINES(other) : b);
#else
      store_out(to + i, 1, count, rotates ? a * COSINES(i) + pairs_times_i(a) * SINES(i) : a);
#endif
    }
  }
}
