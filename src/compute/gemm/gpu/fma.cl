// The multiplier of plain multiply-adds, or of dot products OF_WORDS. A work-item's ITEM_M x ITEM_N sums are blocks of
// 4x4, spread evenly over the tile, so that its neighbours read neighbouring vectors of a slab.

#define ITEMS_DOWN (TILE_M / ITEM_M)
#define ITEMS_ACROSS (TILE_N / ITEM_N)
// Each 32 work-items cover 4 x 8 blocks, which is the fewest distinct reads.
#define MY_Y (ITEM / 32 / (ITEMS_ACROSS / 8) * 4 + ITEM % 32 / 8)
#define MY_X (ITEM / 32 % (ITEMS_ACROSS / 8) * 8 + ITEM % 8)

// A slab has a row for each term. A spare vector after each spreads a column over the banks.
#define SLAB_A (TILE_K * (TILE_M + 4))
#define SLAB_B (TILE_K * (TILE_N + 4))
#define PRODUCT_KERNEL KERNEL
typedef BITS FetchedLane;
typedef VEC(BITS) FetchedVector;
typedef VEC(uchar) FetchedBytes;
#if OF_WORDS
typedef int Staged;
typedef int4 StagedVector;
#define to_staged as_int4
#define multiply_add dot_add
#else
typedef S Staged;
typedef T StagedVector;
#define to_staged decode
#define multiply_add(sum, x, y) (sum + x * y)
#endif

#if QUANTIZED
INLINE T scaled_weights(VEC(uchar) bytes, bool odd_column, S scale) { return unpack(bytes, odd_column) * scale; }
#endif

INLINE uint position(int lines, bool along_k, int width, uint line, uint term) { return term * (lines + 4) + line; }

// Of `width` elements each, from neighbouring lines if they lie along k, and else from neighbouring terms.
INLINE void stage_pieces(local Staged* to, int lines, bool along_k, int width, int count, const StagedVector* pieces) {
  const int pitch = lines + 4;
  if (!along_k) {
    UNROLL
    for (int f = 0; f < count; ++f) {
      if (width > 1)
        *(local StagedVector*)(to + f * pitch) = pieces[f];
      else
        to[f * pitch] = pieces[f].s0;
    }
    return;
  }
#define STAGE_TERM(t, lane)                                                                         \
  UNROLL                                                                                            \
  for (int f = 0; f + 4 <= count; f += 4) {                                                         \
    *(local StagedVector*)(to + t * pitch + f) =                                                    \
        (StagedVector)(pieces[f].lane, pieces[f + 1].lane, pieces[f + 2].lane, pieces[f + 3].lane); \
  }                                                                                                 \
  UNROLL                                                                                            \
  for (int f = count / 4 * 4; f < count; ++f) to[t * pitch + f] = pieces[f].lane;
  STAGE_TERM(0, s0);
  if (width == 1) return;
  STAGE_TERM(1, s1);
  STAGE_TERM(2, s2);
  STAGE_TERM(3, s3);
}

// Row by row. They are not vectors, of which Intel's compiler would keep two copies in nested loops.
typedef Staged Sums[ITEM_M * ITEM_N];

INLINE void clear_sums(Sums sums) {
  UNROLL
  for (int i = 0; i < ITEM_M * ITEM_N; i += 4) sums[i] = sums[i + 1] = sums[i + 2] = sums[i + 3] = 0;
}

INLINE void add_products(Staged* sums, Staged x, StagedVector y) {
  sums[0] = multiply_add(sums[0], x, y.s0);
  sums[1] = multiply_add(sums[1], x, y.s1);
  sums[2] = multiply_add(sums[2], x, y.s2);
  sums[3] = multiply_add(sums[3], x, y.s3);
}

// The bytes before a work-item's first elements of the two slabs.
INLINE uint2 my_corners(void) { return (uint2)(MY_Y, SLAB_A / 4 + MY_X) * (uint)sizeof(StagedVector); }

INLINE void multiply_slabs(Sums sums, local const char* slabs, uint2 corners) {
  local const StagedVector *rows = (local const StagedVector*)(slabs + corners.x),
                           *columns = (local const StagedVector*)(slabs + corners.y);
  UNROLL
  for (int k = 0; k < TILE_K; ++k) {
    StagedVector across[ITEM_N / 4];
    UNROLL
    for (int j = 0; j < ITEM_N / 4; ++j) across[j] = columns[k * (TILE_N / 4 + 1) + j * ITEMS_ACROSS];
    UNROLL
    for (int i = 0; i < ITEM_M / 4; ++i) {
      const StagedVector down = rows[k * (TILE_M / 4 + 1) + i * ITEMS_DOWN];
      UNROLL
      for (int j = 0; j < ITEM_N / 4; ++j) {
        Staged* block = sums + 4 * (i * ITEM_N + j);
        add_products(block, down.s0, across[j]);
        add_products(block + ITEM_N, down.s1, across[j]);
        add_products(block + 2 * ITEM_N, down.s2, across[j]);
        add_products(block + 3 * ITEM_N, down.s3, across[j]);
      }
    }
  }
}

// Writes the sums of the STRIP rows from `top`.
INLINE void write_strip(const Sums sums, int top, local T* strip) {
  UNROLL
  for (int i = 0; i < ITEM_M / 4; ++i) {
    const int row = (i * ITEMS_DOWN + MY_Y) * 4 - top;
    if ((uint)row >= STRIP) continue;
    UNROLL
    for (int s = 0; s < ITEM_N; ++s) {
      const Staged* four = sums + (4 * i + s % 4) * ITEM_N + s / 4 * 4;
      strip[(row + s % 4) * (TILE_N / 4 + 1) + s / 4 * ITEMS_ACROSS + MY_X] =
          (T)((S)four[0], (S)four[1], (S)four[2], (S)four[3]);
    }
  }
}
