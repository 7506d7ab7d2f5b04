// A work-group draws from one row. Were the row sorted, the draw would be the last probability whose predecessors add
// up to less than a target. Bisection finds it instead: over the bits of its value, which are ordered as positive
// numbers are, and then over the places of those that equal it.

#define ORDER JOIN(MASK_, S)
#define ITEM (CPU_STYLE ? 0 : (int)get_local_id(0))

// The row has `length` pieces: single probabilities, or with SORTED_TILES tiles of so many. Those are in falling order,
// with their running sums and their positions, so that bisection within each takes the place of reading it.
typedef struct {
  global const Stored* start;
  global const S* sums;
  int length;
  SHARED T* exchange;
} Row;

#if SORTED_TILES

#define BITS_IN(tile, i) JOIN(as_, ORDER)(row->start[(tile) * SORTED_TILES + (i)])

INLINE int count_above(const Row* row, int tile, ORDER value) {
  int count = 0;
  ROLLED
  for (int step = SORTED_TILES / 2; step > 0; step /= 2) count += BITS_IN(tile, count + step - 1) > value ? step : 0;
  return count + (BITS_IN(tile, count) > value);
}

// Joins `term` over some tiles. In each, `count` probabilities are above the value.
#define RETURN_JOINED(type, op, first, from, to, value, term) \
  VEC(type) joined = first;                                   \
  ROLLED                                                      \
  for (int tile = from + ITEM; tile < to; tile += GROUP) {    \
    const int count = count_above(row, tile, value);          \
    const VEC(type) next = term;                              \
    joined = COMBINE_##op(joined, next);                      \
  }                                                           \
  JOIN_CLUSTER(type, op, joined, GROUP, 1, row->exchange)     \
  return joined.s0

INLINE ORDER largest(const Row* row) {
  RETURN_JOINED(ORDER, MAX, 0, 0, row->length, 0, count > 0 ? BITS_IN(tile, 0) : 0);
}

INLINE ORDER smallest_from(const Row* row, ORDER low, ORDER top) {
  RETURN_JOINED(ORDER, MIN, top, 0, row->length, low - 1, count > 0 ? BITS_IN(tile, count - 1) : top);
}

INLINE S mass_above(const Row* row, ORDER value) {
  RETURN_JOINED(S, SUM, 0, 0, row->length, value, count > 0 ? row->sums[tile * SORTED_TILES + count - 1] : 0);
}

INLINE ORDER count_of(const Row* row, ORDER value, int from, int to) {
  RETURN_JOINED(ORDER, SUM, 0, from, to, value, count_above(row, tile, value - 1) - count);
}

#else

// Outside [from, to) it has -1, which is below every probability.
INLINE VEC(ORDER) bits_at(const Row* row, int i, int from, int to) {
  if (i >= from && i + W <= to) return AS(ORDER, load(row->start + i, 1, W));
  const T p = load(row->start + i, 1, lanes_for(to - i));
  return mask((i + LANES(int) >= from) & (i + LANES(int) < to)) ? AS(ORDER, p) : (VEC(ORDER))(-1);
}

// Joins `term`, an expression of `bits`, over a part of the row.
#define RETURN_JOINED(type, op, first, from, to, term)                                 \
  VEC(type) joined = first;                                                            \
  ROLLED                                                                               \
  for (int i = (from & -W) + ITEM * W; i < to; i += GROUP * W) {                       \
    const VEC(ORDER) bits = bits_at(row, i, from, to);                                 \
    const VEC(type) next = term;                                                       \
    joined = COMBINE_##op(joined, next);                                               \
  }                                                                                    \
  JOIN_CLUSTER(type, op, joined, GROUP, 1, row->exchange)                              \
  type result = joined.s0;                                                             \
  UNROLL                                                                               \
  for (int l = 1; l < W; ++l) result = COMBINE_##op(result, LANE_OF(type, joined, l)); \
  return result

INLINE ORDER largest(const Row* row) { RETURN_JOINED(ORDER, MAX, 0, 0, row->length, bits); }

INLINE ORDER smallest_from(const Row* row, ORDER low, ORDER top) {
  RETURN_JOINED(ORDER, MIN, top, 0, row->length, bits >= low ? bits : (VEC(ORDER))(top));
}

INLINE S mass_above(const Row* row, ORDER value) {
  RETURN_JOINED(S, SUM, 0, 0, row->length, AS(S, bits > value ? bits : (VEC(ORDER))(0)));
}

INLINE ORDER count_of(const Row* row, ORDER value, int from, int to) {
  RETURN_JOINED(ORDER, SUM, 0, from, to, mask(bits == value) & ONE);
}

#endif

// The loops test at their ends: PoCL miscompiles barriers in loops that may be skipped.
KERNEL draw_from_nucleus(global const Stored* probabilities, long offset, global const S* settings,
                         long settings_offset, global long* places, long places_offset, global const S* sums,
                         long sums_offset, global const long* positions, long positions_offset, long width,
                         long whole_last) {
  SHARED T exchange[GROUP];
  Row row;
  const long first = group_id() * width, length = width / max(SORTED_TILES, 1);
  row.start = probabilities + offset + first;
  row.sums = sums + sums_offset + first;
  row.length = length;
  row.exchange = exchange;
  settings += settings_offset + group_id() * 3;
  // A row may hold less than the mass, as after top-k.
  const S draw = settings[0], mass = fmin(settings[1], mass_above(&row, 0));
  const ORDER top = largest(&row), least = max(JOIN(as_, ORDER)(settings[2]), (ORDER)1);

  // A first round finds the mass that includes the last probability in full.
  S target = whole_last ? mass : draw * mass;
  ORDER value, tie;
  int round = 0;
  ROLLED
  do {
    ORDER low = min(least, top), high = top;
    ROLLED
    do {
      const ORDER middle = low + (high - low) / 2;
      const bool reaches = mass_above(&row, middle) < target;
      high = reaches ? middle : high;
      low = reaches ? low : min(middle + 1, high);
    } while (low < high);
    value = smallest_from(&row, low, top);
    const S above = mass_above(&row, value), p = JOIN(as_, S)(value);
    const ORDER ties = count_of(&row, value, 0, length);
    tie = value < least ? 0 : min((ORDER)fmin(fmax(ceil((target - above) / p) - 1, 0), (S)width), ties - 1);
    target = draw * (above + (tie + 1) * p);
  } while (round++ < whole_last);

  int from = 0, to = length;
  ROLLED
  do {
    const int middle = from + (to - from + 1) / 2;
    const ORDER before = count_of(&row, value, from, middle);
    const bool is_later = tie >= before && middle < to;
    tie -= is_later ? before : 0;
    from = is_later ? middle : from;
    to = is_later ? to : middle;
  } while (to - from > 1);
#if SORTED_TILES
  const int in_tile = clamp(count_above(&row, from, value) + tie, 0, SORTED_TILES - 1);
  from = from * SORTED_TILES + positions[positions_offset + first + from * SORTED_TILES + in_tile];
#endif
  if (ITEM == 0) places[places_offset + group_id()] = from;
}
