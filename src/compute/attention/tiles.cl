// The two products of attention have three forms: tiles_cpu.cl, tiles_fma.cl and tiles_units.cl. In each, a work-item
// has MY_ROWS Lines of a block's scores, and the sums of its part of the result. A form supplies:
//   TILES_KERNEL                  in place of KERNEL
//   Slabs, Tiles, open_tiles      what the group shares, and what a work-item keeps
//   enter_block                   false if this work-item has nothing to do there
//   DECLARE_SUMS, scale_sums      unless they are MY_FEATURES Lines
//   dot_products, add_weighted, write_tile
//   join_lines                    gives all that share an owned row the largest of their values, or the sum
//   MY_OWNED(v, l), MY_PASSING(i) the rows of Line i's lane l of vector v, within the tile and the block
//   LANES_PASS                    1 if lanes are neighbouring passing rows, and 0 if owned ones
//   LEADS(l)                      whether this lane is the one to store its owned row's statistics
//   weight_of                     exp

typedef T Line[VECTORS];
#define EACH_VECTOR(v) \
  UNROLL               \
  for (int v = 0; v < VECTORS; ++v)
#define EACH_LANE(v, l)                           \
  UNROLL_ON_GPU                                   \
  for (int v = 0; v < VECTORS; ++v) UNROLL_ON_GPU \
  for (int l = 0; l < W; ++l)
#define AT_LANE(line, v, l) LANE_OF(S, line[v], l)

INLINE void clear(Line* lines, int count) {
  UNROLL_ON_GPU
  for (int i = 0; i < count; ++i)
    EACH_VECTOR (v) lines[i][v] = 0;
}

#ifndef UNIT_LANES
#define DECLARE_SUMS(sums)            \
  T sums TABLE(MY_FEATURES, VECTORS); \
  clear(sums, MY_FEATURES)
#define scale_sums(sums, factors)       \
  UNROLL_ON_GPU                         \
  for (int i = 0; i < MY_FEATURES; ++i) \
    EACH_VECTOR (v) sums[i][v] *= factors[v]
#endif

// Follows FIND_WORK.
#define OPEN_TILES    \
  SHARED Slabs slabs; \
  Tiles tiles;        \
  open_tiles(&tiles, &slabs, &work)

#define EACH_BLOCK(block)                                                  \
  for (int block = work.start, next_ = 0; block < work.end; block = next_) \
    if (next_ = next_visible(&work, &p, block + BLOCK), enter_block(&tiles, &work, &p, block, next_))
