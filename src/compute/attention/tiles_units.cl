// Matrix units. Each sub-group owns the rows that are one fragment's columns, so its weights never leave registers:
// sums become the next product's Right. A vector is a pair of sums. Owned rows are read straight into registers, once
// if KEEPS_OWNED, and else for each block. Local memory has only the passing rows, whose next block is under way.

#define TILES_KERNEL UNIT_KERNEL
#define LINES_IN_FRAGMENT (4 / VECTORS)
#define MY_ROWS (BLOCK / UNIT_ROWS * LINES_IN_FRAGMENT)
#define MY_OWNED(v, l) (UNIT_NUMBER * UNIT_COLUMNS + column_of_pair(v))
#define MY_PASSING(i) ((i) / LINES_IN_FRAGMENT * UNIT_ROWS + row_of_pair((i) % LINES_IN_FRAGMENT * VECTORS))
#define LANES_PASS 1
#define LEADS(l) ((l) == 0 && row_of_pair(0) == 0)

INLINE T weight_of(T x) { return (T)(quick_exp(x.s0), quick_exp(x.s1)); }

// Whole fragments, or Intel's compiler copies them for every product.
#define EACH_FRAGMENT(i) \
  UNROLL                 \
  for (int i = 0; i < SLICE / UNIT_ROWS; ++i)
#define DECLARE_SUMS(sums)        \
  float8 sums[SLICE / UNIT_ROWS]; \
  EACH_FRAGMENT (i) sums[i] = 0

INLINE void scale_sums(float8* sums, const Line factors) {
  const float4 both = (float4)(factors[0], factors[VECTORS - 1]);
  EACH_FRAGMENT (i) sums[i] *= (float8)(both, both);
}

// A side has a slab of its rows for dot products, and one of the slice's features for weighted sums. Units that
// transpose read both from the first.
#define FEATURES (SLICES * SLICE)
#define HAS_ROWS(side) HAS(UNITS_TRANSPOSE ? DOTS | ADDS : DOTS, side)
#define HAS_FEATURES(side) (!UNITS_TRANSPOSE && HAS(ADDS, side))
#define ROWS_SHAPE BLOCK, FEATURES, true
#if UNITS_TRANSPOSE
#define FEATURES_SHAPE FEATURES, BLOCK, false
#else
#define FEATURES_SHAPE SLICE, BLOCK, true
#endif
#define ROWS_SIZE(side) (HAS_ROWS(side) * SLAB_SIZE(BLOCK, FEATURES, true))
#define SIDE_SIZE(side) (ROWS_SIZE(side) + HAS_FEATURES(side) * SLAB_SIZE(SLICE, BLOCK, true))
#define ROWS_AT(side) ((side) * SIDE_SIZE(KEY_SIDE))
#define FEATURES_AT(side) (ROWS_AT(side) + (UNITS_TRANSPOSE ? 0 : ROWS_SIZE(side)))
#define STAGE_SIZE (SIDE_SIZE(KEY_SIDE) + SIDE_SIZE(VALUE_SIDE))
#define STEPS(side) ((((side) == KEY_SIDE ? KEY_SIZE : VALUE_SIZE) + 15) / 16)

// A work-item fetches eight features of two neighbouring rows at a time.
#define PIECES (BLOCK / 2 * FEATURES / 8)
#define FETCHES ((PIECES + GROUP - 1) / GROUP)
#define EACH_PIECE(side, f)                   \
  UNROLL                                      \
  for (int side = 0; side < 2; ++side) UNROLL \
  for (int f = 0; f < FETCHES; ++f)           \
    if (PIECES % GROUP == 0 || ITEM + f * GROUP < PIECES)
#define PIECE_ROW(f) ((int)((ITEM + f * GROUP) / (FEATURES / 8)) * 2)
#define PIECE_FEATURE(f) ((int)((ITEM + f * GROUP) % (FEATURES / 8)) * 8)

typedef struct {
  uint4 stages[(1 + UNITS_COPY_AHEAD) * STAGE_SIZE / 8];
} Slabs;

typedef struct {
  local ushort *now, *other;  // the stages
  Right owned[2 * FEATURES / 16];
  uint4 next[4 * FETCHES];
} Tiles;

// Rows past the end repeat the last, and are never stored.
INLINE Right read_owned(const Work* work, int side, int step) {
  const Rows* rows = &work->owned[side];
  uint words[RIGHT_WORDS];
  UNROLL
  for (int w = 0; w < RIGHT_WORDS; ++w) {
    const int row = min(work->first + MY_OWNED(w, 0), rows->count - 1), feature = step * 16 + term_of_word(w);
    global const uint* line = (global const uint*)(work->owned_start[side] + row_offset(rows, row));
    words[w] = step * 16 + 16 <= rows->size || feature < rows->size ? line[feature / 2] : 0;
  }
  return right_of_words(words);
}

INLINE bool piece_exists(const Rows* rows, int block, int f, int odd) {
  return block + PIECE_ROW(f) + odd < rows->count && (rows->size == FEATURES || PIECE_FEATURE(f) < rows->size);
}

// What does not exist is read from the first row, which needs no branch, and is staged as zeros.
INLINE void fetch_block(Tiles* tiles, const Work* work, int block) {
  EACH_PIECE (side, f) {
    const Rows* rows = &work->passing[side];
    UNROLL
    for (int odd = 0; odd < 2; ++odd) {
      const int row = PIECE_ROW(f) + odd, feature = PIECE_FEATURE(f);
      const bool exists = piece_exists(rows, block, f, odd);
      global const uint4* from = (global const uint4*)(work->passing_start[side] +
                                                       ((row_offset(rows, block + row) + feature) & -(Index)exists));
#if UNITS_COPY_AHEAD
      start_copy(tiles->other + ROWS_AT(side) + slab_place(ROWS_SHAPE, row, feature), from, exists);
#else
      tiles->next[(side * FETCHES + f) * 2 + odd] = *from;
#endif
    }
  }
#if UNITS_COPY_AHEAD
  end_copies();
#endif
}

// Makes the block that was fetched the one that is read.
INLINE void stage_block(Tiles* tiles, const Work* work, int block) {
#if UNITS_COPY_AHEAD
  local ushort* const fetched = tiles->other;
  tiles->other = tiles->now;
  tiles->now = fetched;
  AWAIT_COPIES(0);
#else
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_PIECE (side, f) {
    const uint4 even = tiles->next[(side * FETCHES + f) * 2] & -(uint)piece_exists(&work->passing[side], block, f, 0);
    const uint4 odd =
        tiles->next[(side * FETCHES + f) * 2 + 1] & -(uint)piece_exists(&work->passing[side], block, f, 1);
    const uint in_slice = PIECE_FEATURE(f) - work->feature;
    if (HAS_ROWS(side)) {
      local ushort* to = tiles->now + ROWS_AT(side) + slab_place(ROWS_SHAPE, PIECE_ROW(f), PIECE_FEATURE(f));
      *(local uint4*)to = even;
      *(local uint4*)(to + PANEL) = odd;
    }
    if (HAS_FEATURES(side) && (SLICES == 1 || in_slice < SLICE)) {
      stage_transposed(tiles->now + FEATURES_AT(side) + slab_place(FEATURES_SHAPE, in_slice, PIECE_ROW(f)), even, odd);
    }
  }
#endif
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void open_tiles(Tiles* tiles, local Slabs* slabs, const Work* work) {
  tiles->now = (local ushort*)slabs->stages;
  tiles->other = tiles->now + UNITS_COPY_AHEAD * STAGE_SIZE;
  if (work->start >= work->end) return;
  fetch_block(tiles, work, work->start);
  UNROLL
  for (int side = 0; side < 2; ++side) {
    if (!KEEPS_OWNED || !HAS(DOTS, side)) continue;
    UNROLL
    for (int step = 0; step < STEPS(side); ++step)
      tiles->owned[side * FEATURES / 16 + step] = read_owned(work, side, step);
  }
}

INLINE bool enter_block(Tiles* tiles, const Work* work, const AttentionParams* p, int block, int next) {
  stage_block(tiles, work, block);
  if (next < work->end) fetch_block(tiles, work, next);
  const int first = work->first + UNIT_NUMBER * UNIT_COLUMNS;
  return first < work->owned[KEY_SIDE].count && (OWNS_KEYS ? first_to_see(&work->span, p, first) < block + BLOCK
                                                           : block < end_of_keys(&work->span, p, first + UNIT_COLUMNS));
}

// Pair p of a work-item's sums, counted through all fragments.
#define PAIR(lines, p) lines[(p) / VECTORS][(p) % VECTORS]

INLINE void dot_products(Tiles* tiles, const Work* work, int side, int block, Line products[MY_ROWS]) {
  local const ushort* slab = tiles->now + ROWS_AT(side);
  float8 sums[BLOCK / UNIT_ROWS];
  UNROLL
  for (int i = 0; i < BLOCK / UNIT_ROWS; ++i) sums[i] = 0;
  UNROLL
  for (int step = 0; step < STEPS(side); ++step) {
    const Right owned = KEEPS_OWNED ? tiles->owned[side * FEATURES / 16 + step] : read_owned(work, side, step);
    UNROLL
    for (int i = 0; i < BLOCK / UNIT_ROWS; ++i) {
      const Left rows = load_left(slab + slab_place(ROWS_SHAPE, i * UNIT_ROWS, step * 16), ROWS_SHAPE);
      sums[i] = multiply_fragments(rows, owned, sums[i]);
    }
  }
  UNROLL
  for (int p = 0; p < MY_ROWS * VECTORS; ++p) PAIR(products, p) = pair_of(sums[p / 4], p % 4);
}

INLINE void add_weighted(Tiles* tiles, const Work* work, int side, int block, const Line weights[MY_ROWS],
                         float8* sums) {
  local const ushort* slab =
      tiles->now + FEATURES_AT(side) + slab_place(FEATURES_SHAPE, UNITS_TRANSPOSE * work->feature, 0);
  UNROLL
  for (int step = 0; step < BLOCK / 16; ++step) {
    uint pairs[64 / UNIT_ROWS];
    UNROLL
    for (int p = 0; p < 64 / UNIT_ROWS; ++p) pairs[p] = rounded_pair(PAIR(weights, step * 64 / UNIT_ROWS + p));
    const Right right = right_of_sums(pairs);
    EACH_FRAGMENT (i) {
      const Left features = load_left(slab + slab_place(FEATURES_SHAPE, i * UNIT_ROWS, step * 16), FEATURES_SHAPE);
      sums[i] = multiply_fragments(features, right, sums[i]);
    }
  }
}

INLINE void join_lines(Tiles* tiles, Line values, bool largest) {
#define COMBINE_EITHER(a, b) (largest ? fmax(a, b) : (a) + (b))
  EACH_VECTOR (v) {
    float x = COMBINE_EITHER(values[v].s0, values[v].s1);
    JOIN_SUB_GROUP(float, EITHER, x, COLUMN_SHARERS, SHARER_PITCH)
    values[v] = x;
  }
}

INLINE void write_tile(global Stored_out* to, const Rows* rows, const Work* work, const float8* sums,
                       const Line factors) {
  EACH_VECTOR (v) {
    const int row = work->first + MY_OWNED(v, 0);
    if (row >= rows->count) continue;
    global Stored_out* line = to + rows->start + (row_offset(rows, row) + work->feature);
    UNROLL
    for (int i = 0; i < SLICE / UNIT_ROWS * LINES_IN_FRAGMENT; ++i) {
      if (rows->size < FEATURES && work->feature + MY_PASSING(i) >= rows->size) continue;
      const T pair = pair_of(sums[i / LINES_IN_FRAGMENT], i % LINES_IN_FRAGMENT * VECTORS + v) * factors[v];
      if (sizeof(Stored_out) == 2)
        *(global uint*)(line + MY_PASSING(i)) = rounded_pair(pair);
      else
        *(global T*)(line + MY_PASSING(i)) = pair;
    }
  }
}
