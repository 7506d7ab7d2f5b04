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
#define EACH_OPERAND(k) UNROLL for (int k = 0; k < OPERANDS; ++k)

#define ADDRESS(k, step) (buffer##k + geometry_.offset[k] + AT(k, step))
#define LOAD(type, k, step) load_##type(ADDRESS(k, step), step, count_)
#define STORE(type, k, step, bits) store_##type(ADDRESS(k, step), step, count_, bits)
#define SCALAR(type, bits_type, k) AS(type, (VEC(bits_type))((bits_type)geometry_.offset[k]))
#define POSITION(k, step) (geometry_.offset[k] + AT(k, step) + LANES(long) * (long)(step))

// Moves `at` to element number `index` of the axes from `first` up to `last`.
INLINE void advance(Index at[OPERANDS], const Geometry* geometry, int first, int last, Index index) {
  UNROLL for (int a = 0; a < AXES; ++a) {
    if (a < first || a >= last) continue;
    const Index size = geometry->axis[a].size;
    const Index rest = a == last - 1 || index < size ? 0 : index / size;
    EACH_OPERAND(k) at[k] += (index - rest * size) * (Index)geometry->axis[a].stride[k];
    index = rest;
  }
}
