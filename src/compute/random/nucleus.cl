// A work-group draws from one row. Were the row sorted, the draw would be the last probability whose predecessors add
// up to less than a target. Bisection finds it instead: over the bits of its value, which are ordered as positive
// numbers are, and then over the places of those that equal it.

#define ORDER JOIN(MASK_, S)
#define ITEM (CPU_STYLE ? 0 : (int)get_local_id(0))

typedef struct {
  global const Stored* start;
  int length;
  SHARED T* exchange;
} Row;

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

// The loops test at their ends: PoCL miscompiles barriers in loops that may be skipped.
KERNEL draw_from_nucleus(global const Stored* probabilities, long offset, global const S* settings,
                         long settings_offset, global long* places, long places_offset, long length, long whole_last) {
  SHARED T exchange[GROUP];
  Row row;
  row.start = probabilities + offset + group_id() * length;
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
    tie = value < least ? 0 : min((ORDER)fmin(fmax(ceil((target - above) / p) - 1, 0), (S)length), ties - 1);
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
  if (ITEM == 0) places[places_offset + group_id()] = from;
}
