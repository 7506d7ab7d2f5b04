// Adds to a tile's sums the products of its rows' element k with one row of a panel of floats, or of pairs. The sums of
// pairs of integers are kept in the bits of floats.

#if TERMS == 1
#define FACTOR T
#define LOAD_FACTOR(p, step) load(p, step, W)
#define MULTIPLY_ADD(sum, a, b) ((sum) + (a) * (b))
#else
#define FACTOR Words
#define LOAD_FACTOR(p, step) AS(int, load_uint(p, step, W))
#if OF_BFLOAT16
#define MULTIPLY_ADD dot_add
#else
#define MULTIPLY_ADD(sum, a, b) AS(float, dot_add(AS(int, sum), a, b))
#endif
#endif

INLINE void add_step(T sums[ROWS][VECTORS], global const Stored* rows[ROWS], long k, global const Stored* weights) {
  FACTOR right[VECTORS];
  UNROLL
  for (int v = 0; v < VECTORS; ++v) right[v] = LOAD_FACTOR(weights + v * W, 1);
  UNROLL
  for (int r = 0; r < ROWS; ++r) {
    const FACTOR left = LOAD_FACTOR(rows[r] + k, 0);
    UNROLL
    for (int v = 0; v < VECTORS; ++v) sums[r][v] = MULTIPLY_ADD(sums[r][v], left, right[v]);
  }
}
