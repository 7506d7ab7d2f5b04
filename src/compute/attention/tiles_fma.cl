// Plain multiply-adds on a GPU. A cluster of 16 neighbouring work-items shares W owned rows, the lanes of a vector.
// Each has four of a block's rows, and a sixteenth of the slice. Both operands of the dot products pass through local
// memory in chunks, as in a GEMM, so that its size does not depend on that of a head.

#define TILES_KERNEL KERNEL
#define CLUSTER 16
#define MEMBER (ITEM % CLUSTER)
#define MY_CLUSTER (ITEM / CLUSTER)
#define MY_ROWS 4
#define MY_FEATURES (SLICE / CLUSTER)
#define MY_OWNED(v, l) ((int)MY_CLUSTER * W + (l))
#define MY_PASSING(i) ((int)MEMBER * MY_ROWS + (i))
#define LANES_PASS 0
#define LEADS(l) (MEMBER == 0)
#define weight_of exp

// A work-item's features come in runs, with the other members' between them.
#if MY_FEATURES % 4 == 0
#define RUN 4
#else
#define RUN 2
#endif
typedef JOIN(S, RUN) Run;

// A chunk has a row for each of its features, and four spare numbers after each spread a column over the banks.
// Few work-items with narrow vectors would each fetch more of a deep one than their registers hold.
#define CHUNK ((GROUP * W > 256 ? 64 : 32) / (int)sizeof(S))
#define CHUNK_VECTORS (CHUNK / W)  // in one row of a tensor
#define OWNED_PITCH ((TILE + 4) / W)
#define PASSING_PITCH ((BLOCK + 4) / W)
#define CHUNK_SIZE (CHUNK * (OWNED_PITCH + PASSING_PITCH))
#define FETCHES(vectors) (((vectors) + GROUP - 1) / GROUP)
#define IS_FETCHED(f, vectors) ((vectors) % GROUP == 0 || ITEM + (f) * GROUP < (vectors))

#if QUIRK_IGNORES_UNROLL  // it would start all the loads of an unrolled loop at once, and spill
#define EACH_TERM(k, count)                                    \
  for (int four_ = 0; four_ < ROLLED_COUNT(count); four_ += 4) \
    for (int j_ = 0, k = four_; j_ < 4; ++j_, ++k)
#else
#define EACH_TERM(k, count) \
  UNROLL                    \
  for (int k = 0; k < count; ++k)
#endif

typedef struct __attribute__((aligned(32))) {
  // Two chunks, or a block's weights, or the values of a join.
  T exchange[2 * CHUNK_SIZE > BLOCK* OWNED_PITCH ? 2 * CHUNK_SIZE : BLOCK * OWNED_PITCH];
  T passing[CLUSTER * SLICE / W];  // one row of each member's four
} Slabs;

typedef struct {
  local T *exchange, *passing;
} Tiles;

INLINE void open_tiles(Tiles* tiles, local Slabs* slabs, const Work* work) {
  tiles->exchange = slabs->exchange;
  tiles->passing = slabs->passing;
}

INLINE bool enter_block(Tiles* tiles, const Work* work, const AttentionParams* p, int block, int next) { return true; }

INLINE void fetch_chunk(VEC(BITS) * next, global const Stored* start, const Rows* rows, int first, int count,
                        int feature) {
  UNROLL
  for (int f = 0; f < FETCHES(count * CHUNK_VECTORS); ++f) {
    const int row = first + (ITEM + f * GROUP) / CHUNK_VECTORS;
    next[f] = read_bits(start, rows, row, row_offset(rows, row), feature + ITEM % CHUNK_VECTORS * W);
  }
}

INLINE void stage_chunk(local T* chunk, const VEC(BITS) * next, int count) {
  const int pitch = count + 4;
  UNROLL
  for (int f = 0; f < FETCHES(count * CHUNK_VECTORS); ++f) {
    if (!IS_FETCHED(f, count * CHUNK_VECTORS)) continue;
    local S* to = (local S*)chunk + (ITEM % CHUNK_VECTORS * W * pitch + (ITEM + f * GROUP) / CHUNK_VECTORS);
    const T x = decode(next[f]);
    UNROLL
    for (int l = 0; l < W; ++l) to[l * pitch] = LANE_OF(S, x, l);
  }
}

INLINE void dot_products(Tiles* tiles, const Work* work, int side, int block, Line products[MY_ROWS]) {
  VEC(BITS) owned[1], passing[FETCHES(BLOCK * CHUNK_VECTORS)];
  fetch_chunk(owned, work->owned_start[side], &work->owned[side], work->first, TILE, 0);
  fetch_chunk(passing, work->passing_start[side], &work->passing[side], block, BLOCK, 0);
  clear(products, MY_ROWS);
  barrier(CLK_LOCAL_MEM_FENCE);
  int feature = 0;
  ROLLED
  do {
    local T* chunk = tiles->exchange + (feature & CHUNK ? CHUNK_SIZE : 0);
    stage_chunk(chunk, owned, TILE);
    stage_chunk(chunk + CHUNK * OWNED_PITCH, passing, BLOCK);
    barrier(CLK_LOCAL_MEM_FENCE);
    feature += CHUNK;
    fetch_chunk(owned, work->owned_start[side], &work->owned[side], work->first, TILE, feature);
    fetch_chunk(passing, work->passing_start[side], &work->passing[side], block, BLOCK, feature);
    local const T* lines = chunk + MY_CLUSTER;
    local const JOIN(S, 4)* rows = (local const JOIN(S, 4)*)(chunk + CHUNK * OWNED_PITCH) + MEMBER;
    EACH_TERM (k, CHUNK) {
      const T line = lines[k * OWNED_PITCH];
      const JOIN(S, 4) four = rows[k * (BLOCK / 4 + 1)];
      products[0][0] += four.s0 * line;
      products[1][0] += four.s1 * line;
      products[2][0] += four.s2 * line;
      products[3][0] += four.s3 * line;
    }
  } while (feature < work->passing[side].size);
  barrier(CLK_LOCAL_MEM_FENCE);
}

#define ROW_VECTORS (SLICE / W)

// Row `which` of each member's four.
INLINE void fetch_rows(VEC(BITS) * next, const Work* work, int side, int block, int which) {
  UNROLL
  for (int f = 0; f < FETCHES(CLUSTER * ROW_VECTORS); ++f) {
    const uint at = ITEM + f * GROUP;
    const int row = block + at / ROW_VECTORS * MY_ROWS + which;
    next[f] = read_bits(work->passing_start[side], &work->passing[side], which < MY_ROWS ? row : INT_MAX,
                        row_offset(&work->passing[side], row), work->feature + at % ROW_VECTORS * W);
  }
}

INLINE void add_weighted(Tiles* tiles, const Work* work, int side, int block, const Line weights[MY_ROWS],
                         Line sums[MY_FEATURES]) {
  VEC(BITS) next[FETCHES(CLUSTER * ROW_VECTORS)];
  fetch_rows(next, work, side, block, 0);
  UNROLL
  for (int i = 0; i < MY_ROWS; ++i) tiles->exchange[(i * CLUSTER + MEMBER) * OWNED_PITCH + MY_CLUSTER] = weights[i][0];
  int which = 0;
  ROLLED
  do {
    UNROLL
    for (int f = 0; f < FETCHES(CLUSTER * ROW_VECTORS); ++f) {
      if (IS_FETCHED(f, CLUSTER * ROW_VECTORS)) tiles->passing[ITEM + f * GROUP] = decode(next[f]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    local const T* lines = tiles->exchange + (which * CLUSTER * OWNED_PITCH + MY_CLUSTER);
    local const Run* runs = (local const Run*)tiles->passing + MEMBER;
    fetch_rows(next, work, side, block, ++which);
    EACH_TERM (k, CLUSTER) {
      const T line = lines[k * OWNED_PITCH];
      UNROLL
      for (int i = 0; i < MY_FEATURES; i += RUN) {
        const Run run = runs[(k * SLICE + i * CLUSTER) / RUN];
        UNROLL
        for (int j = 0; j < RUN; ++j) sums[i + j][0] += LANE_OF(S, run, j) * line;
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  } while (which < ROLLED_COUNT(MY_ROWS));
}

INLINE void join_lines(Tiles* tiles, Line values, bool largest) {
  T x = values[0];
#define COMBINE_EITHER(a, b) (largest ? fmax(a, b) : (a) + (b))
  JOIN_CLUSTER(S, EITHER, x, CLUSTER, 1, tiles->exchange)
  values[0] = x;
}

INLINE void write_tile(global Stored_out* to, const Rows* rows, const Work* work, const Line sums[MY_FEATURES],
                       const Line factors) {
#define PIECE (RUN < W ? RUN : W)
  UNROLL
  for (int i = 0; i < MY_FEATURES; i += PIECE) {
    const int feature = work->feature + (i / RUN * CLUSTER + MEMBER) * RUN + i % RUN,
              count = min(rows->size - feature, PIECE);
    T square[W];
    UNROLL
    for (int j = 0; j < W; ++j) square[j] = sums[i + j % PIECE][0] * factors[0];
    transpose(square);
    UNROLL
    for (int l = 0; l < W; ++l) {
      const int row = work->first + MY_OWNED(0, l);
      if (row < rows->count && count > 0)
        store_out(to + rows->start + (row_offset(rows, row) + feature), 1, count, square[l]);
    }
  }
}
