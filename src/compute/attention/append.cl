// A task takes some pairs of features of one head of a new token, rotates them if they are of q or k, and stores them.
// A pair is two NEIGHBOURS, or else a feature of each half.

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

KERNEL append(global const Stored* x, global Stored_out* rotated, global long* owners, global Stored_out* keys,
              global Stored_out* values, global const int* table, global const long* sequences,
              global const Stored_side* rotary, AppendParams p, Tasks tasks) {
  const Index heads = p.query_heads + 2 * p.key_heads, size = 2 * p.pairs, pieces = p.pieces;
  const Index step = NEIGHBOURS ? 2 : 1, other = NEIGHBOURS ? 1 : p.pairs;
  EACH_TASK (task, tasks) {
    const Index row = (Index)task / pieces, token = row / heads, head = row - token * heads;
    const Index start = ((Index)task - row * pieces) * p.piece, stop = min(start + p.piece, p.pairs);
    const long entry = owner_of(sequences + p.firsts, p.batch, token), place = token - sequences[p.firsts + entry];
    const bool counts = place >= 0 && place < sequences[p.counts + entry];
    if (p.owners >= 0 && head == 0 && start == 0) owners[p.owners + token] = counts ? entry : -1;
    if (!counts) continue;

    const uint position = sequences[p.pasts + entry] + place, page = position / (uint)p.page_size;
    const bool is_value = head >= heads - p.key_heads, cached = p.keys >= 0 && head >= p.query_heads;
    const long in_pool = (table[p.table + entry * p.pages_per_entry + page] * p.key_heads + head - p.query_heads -
                          (is_value ? p.key_heads : 0)) *
                             p.page_size +
                         (position - page * p.page_size);
    const long angles = entry * p.angle_batch + (position - p.prefix) * p.angle_position;
    ROLLED
    for (Index pair = start; pair < stop; pair += W) {
      const int count = lanes_for(stop - pair);
      const Index at = row * size + pair * step;
      T a = load(x + p.x + at, step, count), b = load(x + p.x + at + other, step, count);
#if ROTATES
      if (!is_value) {
        const T cosine = load_side(rotary + p.cosines + angles + pair * p.angle_pair, p.angle_pair, count);
        const T sine = load_side(rotary + p.sines + angles + pair * p.angle_pair, p.angle_pair, count);
        const T first = a * cosine - b * sine;
        b = b * cosine + a * sine;
        a = first;
      }
#endif
      if (!cached && p.rotated < 0) continue;
      global Stored_out* to = !cached ? rotated + p.rotated + at
                                      : (is_value ? values + p.values : keys + p.keys) + in_pool * size + pair * step;
      store_out(to, step, count, a);
      store_out(to + other, step, count, b);
    }
  }
}
