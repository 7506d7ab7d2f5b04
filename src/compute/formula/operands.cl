// How a formula reaches its operands. The engine keeps `geometry_` and `count_` in scope, and defines
// AT(operand, lane_step): the current element, counted from the operand's first.

typedef struct {
  long offset[OPERANDS];
  struct {
    long size;
    long stride[OPERANDS];
  } axis[AXES];
} Geometry;

#define SIZE(a) ((Index)geometry_.axis[a].size)
#define STRIDE(a, k) ((Index)geometry_.axis[a].stride[k])
#define EACH_OPERAND(k) \
  UNROLL                \
  for (int k = 0; k < OPERANDS; ++k)

#define ADDRESS(k, step) (buffer##k + geometry_.offset[k] + AT(k, step))
#define LOAD(type, k, step) load_##type(ADDRESS(k, step), step, count_)
#define STORE(type, k, step, bits) store_##type(ADDRESS(k, step), step, count_, bits)
#define PICK(picker, type, k, step, keys) pick_##picker##_##type(ADDRESS(k, step), step, count_, keys)
#define COMPLEX_ADDRESS(k, step) ((global S*)buffer##k + 2 * (geometry_.offset[k] + AT(k, step)))
#define LOAD_COMPLEX(k, step) complex_load(COMPLEX_ADDRESS(k, step), step, count_)
#define STORE_COMPLEX(k, step, z) complex_store(COMPLEX_ADDRESS(k, step), step, count_, z)
#define SCALAR(type, bits_type, k) AS(type, (VEC(bits_type))((bits_type)geometry_.offset[k]))
#define POSITION(k, step) (geometry_.offset[k] + AT(k, step) + LANES(long) * (long)(step))

// Loads from `keys` bytes further on: a run if all lanes have one key, or else lane by lane.
#define LANE_KEY(l) LANE_OF(long, keys, l)
#define PICKED_LANE(l) (LANE_KEY(l) < 0 ? 0 : p[(l < count ? l : count - 1) * step + LANE_KEY(l) / (long)sizeof(*p)])
// A table's keys count elements, and are all valid, so no lane has a branch.
#define TABLE_LANE(l) p[(l < count ? l : count - 1) * step + LANE_KEY(l)]
#define DEFINE_PICKS(type)                                                                          \
  INLINE VEC(type) pick_run_##type(global const type* p, Index step, int count, VEC(long) keys) {   \
    if (keys.s0 < 0) return 0;                                                                      \
    return load_##type((global const type*)((global const char*)p + keys.s0), step, count);         \
  }                                                                                                 \
  INLINE VEC(type) pick_lanes_##type(global const type* p, Index step, int count, VEC(long) keys) { \
    return LANEWISE(type, PICKED_LANE);                                                             \
  }                                                                                                 \
  INLINE VEC(type) pick_table_##type(global const type* p, Index step, int count, VEC(long) keys) { \
    return LANEWISE(type, TABLE_LANE);                                                              \
  }
DEFINE_PICKS(uchar)
DEFINE_PICKS(ushort)
DEFINE_PICKS(uint)
DEFINE_PICKS(ulong)

#ifndef GEOMETRY_SPACE
#define GEOMETRY_SPACE private
#endif

// Moves `at` to element number `index` of the axes from `first` up to `last`.
INLINE void advance(Index at[OPERANDS], GEOMETRY_SPACE const Geometry* geometry, int first, int last, Index index) {
  UNROLL
  for (int a = 0; a < AXES; ++a) {
    if (a < first || a >= last) continue;
    const Index size = geometry->axis[a].size;
    const Index rest = a == last - 1 || index < size ? 0 : index / size;
    EACH_OPERAND (k) at[k] += (index - rest * size) * (Index)geometry->axis[a].stride[k];
    index = rest;
  }
}
