// A task finds by bisection how many of its row's sorted elements come before one value. NaN is the largest number.

INLINE bool before(S a, S b) { return (a < b) | ((b != b) & (a == a)); }

KERNEL search(global const Stored* sorted, long sorted_offset, global const Stored* values, long values_offset,
              global Stored_out* places, long places_offset, long length, long per_row, long after_equals,
              Tasks tasks) {
  EACH_TASK (task, tasks) {
    global const Stored* row = sorted + sorted_offset + (task < per_row ? 0 : task / per_row) * length;
    const S value = load_one(values + values_offset + task);
    long low = 0, high = length;
    ROLLED
    while (low < high) {
      const long middle = (low + high) / 2;
      const S probe = load_one(row + middle);
      const bool passed = after_equals ? !before(value, probe) : before(probe, value);
      low = passed ? middle + 1 : low;
      high = passed ? high : middle;
    }
    places[places_offset + task] = low;
  }
}
