// A kernel cannot throw. It records the first bad index, and the stream raises it at the next read-back.

typedef struct {
  global IndexFault* record;
  long operation;
} Faults;

// The mask of the lanes that are `used` and whose index lies in [0, size). Other used lanes are reported.
INLINE VEC(long) check_index(Faults faults, VEC(long) index, VEC(long) size, VEC(long) used) {
  const VEC(long) inside = (index >= 0) & (index < size);
  // PoCL's any() branches on each lane.
  VEC(long) outside = used & ~inside;
  UNROLL
  for (int round = 1; round < W; round *= 2)
    outside = (VEC(long))(outside.even | outside.odd, outside.even | outside.odd);
  if (outside.s0 != 0 && atomic_cmpxchg(&faults.record->raised, 0, 1) == 0) {
    const VEC(long) bad = used & ~inside;
    long first = 0, its_size = 0;
    UNROLL
    for (int l = W - 1; l >= 0; --l) {
      first = LANE_OF(long, bad, l) != 0 ? LANE_OF(long, index, l) : first;
      its_size = LANE_OF(long, bad, l) != 0 ? LANE_OF(long, size, l) : its_size;
    }
    faults.record->operation = faults.operation;
    faults.record->index = first;
    faults.record->size = its_size;
  }
  return used & inside;
}
