// One work-item has the whole tile, whose rows lie along the lanes of its vectors, so that a softmax needs no sums
// across lanes. It keeps the tile transposed, and decodes each block once for each product.

#define TILES_KERNEL KERNEL
#define MY_ROWS BLOCK
#define MY_FEATURES SLICE
#define MY_OWNED(v, l) ((v) * W + (l))
#define MY_PASSING(i) (i)
#define LANES_PASS 0
#define LEADS(l) true
#define weight_of exponential

typedef struct {
  T owned[(1 + HAS(DOTS, VALUE_SIDE)) * SLICE * VECTORS], passing[BLOCK * SLICE / W];
} Slabs;

typedef struct {
  Slabs* slabs;
  int vectors, quartets;  // of owned and of passing rows, as the last tile and the last block may be short
} Tiles;

// `tile` gets a Line for each feature.
INLINE void read_tile(const Work* work, int side, T* tile) {
  ROLLED
  for (int i = 0; i < VECTORS * SLICE / W; ++i) {
    const int vector = i / (SLICE / W), feature = i % (SLICE / W) * W;
    T square[W];
    ROLLED
    for (int l = 0; l < W; ++l) {
      square[l] = read_row(work->owned_start[side], &work->owned[side], work->first + vector * W + l, feature);
    }
    transpose(square);
    UNROLL
    for (int l = 0; l < W; ++l) tile[(feature + l) * VECTORS + vector] = square[l];
  }
}

INLINE void open_tiles(Tiles* tiles, Slabs* slabs, const Work* work) {
  tiles->slabs = slabs;
  tiles->vectors = min((work->owned[KEY_SIDE].count - work->first + W - 1) / W, VECTORS);
  read_tile(work, KEY_SIDE, slabs->owned);
  if (HAS(DOTS, VALUE_SIDE)) read_tile(work, VALUE_SIDE, slabs->owned + SLICE * VECTORS);
}

INLINE bool enter_block(Tiles* tiles, const Work* work, const AttentionParams* p, int block, int next) {
  tiles->quartets = (min(work->passing[KEY_SIDE].count - block, BLOCK) + 3) / 4;
  return true;
}

INLINE const S* stage(const Tiles* tiles, const Work* work, int side, int block) {
  ROLLED
  for (int i = 0; i < 4 * tiles->quartets * (SLICE / W); ++i) {
    tiles->slabs->passing[i] =
        read_row(work->passing_start[side], &work->passing[side], block + i / (SLICE / W), i % (SLICE / W) * W);
  }
  return (const S*)tiles->slabs->passing;
}

// Adds a [4, depth] times b [depth] to four Lines, with `at_once` of their first `vectors` at a time.
#define AT_ONCE (W * sizeof(S) == 64 || VECTORS < 2 ? VECTORS : 2)  // as many as the registers hold
#define EACH_HELD(r, v)              \
  UNROLL                             \
  for (int r = 0; r < 4; ++r) UNROLL \
  for (int v = 0; v < AT_ONCE; ++v)  \
    if (v < at_once)
INLINE void multiply_vectors(Line* sums, const S* a, int row_step, int depth_step, const Line* b, int depth,
                             int vectors, int at_once) {
  ROLLED
  for (int first = 0; first < vectors; first += at_once) {
    T held TABLE(4, AT_ONCE);
    EACH_HELD (r, v) held[r][v] = 0;
    UNROLL_BY(4)
    for (int k = 0; k < depth; ++k) {
      EACH_HELD (r, v) held[r][v] += a[r * row_step + k * depth_step] * b[k][first + v];
    }
    EACH_HELD (r, v) sums[r][first + v] += held[r][v];
  }
}

INLINE void multiply(const Tiles* tiles, Line* sums, const S* a, int row_step, int depth_step, const Line* b,
                     int depth) {
  if (AT_ONCE == 4 && tiles->vectors <= 2) {
    multiply_vectors(sums, a, row_step, depth_step, b, depth, 2, 2);
  } else {
    multiply_vectors(sums, a, row_step, depth_step, b, depth, AT_ONCE == VECTORS ? VECTORS : tiles->vectors, AT_ONCE);
  }
}

INLINE void dot_products(Tiles* tiles, const Work* work, int side, int block, Line products[MY_ROWS]) {
  clear(products, MY_ROWS);
  const S* rows = stage(tiles, work, side, block);
  const Line* tile = (const Line*)tiles->slabs->owned + side * SLICE;
  ROLLED
  for (int i = 0; i < 4 * tiles->quartets; i += 4)
    multiply(tiles, products + i, rows + i * SLICE, SLICE, 1, tile, SLICE);
}

INLINE void add_weighted(Tiles* tiles, const Work* work, int side, int block, const Line weights[MY_ROWS],
                         Line sums[MY_FEATURES]) {
  const S* rows = stage(tiles, work, side, block);
  ROLLED
  for (int i = 0; i < MY_FEATURES; i += 4) multiply(tiles, sums + i, rows + i, 1, SLICE, weights, 4 * tiles->quartets);
}

INLINE void join_lines(Tiles* tiles, Line values, bool largest) {}

INLINE void write_tile(global Stored_out* to, const Rows* rows, const Work* work, const Line sums[MY_FEATURES],
                       const Line factors) {
  ROLLED
  for (int i = 0; i < MY_FEATURES / W * VECTORS; ++i) {
    const int v = i % VECTORS, feature = i / VECTORS * W;
    T square[W];
    UNROLL
    for (int l = 0; l < W; ++l) square[l] = sums[feature + l][v] * factors[v];
    transpose(square);
    ROLLED
    for (int l = 0; l < W; ++l) {
      const int row = work->first + MY_OWNED(v, l);
      if (row >= rows->count || feature >= rows->size) continue;
      store_out(to + rows->start + row_offset(rows, row) + feature, 1, lanes_for(rows->size - feature), square[l]);
    }
  }
}
