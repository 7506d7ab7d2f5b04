// The multiplier of 16-bit floats or of words of int8 levels on matrix units. Each sub-group has a PART_M x PART_N of
// the tile. b is the Left of units.cl and a the Right, so that a work-item's pairs of sums lie along a row of c.

// A slab counts in 16 bits.
#define SLAB_K (TILE_K << OF_WORDS)
#define PART (ITEM_M * ITEM_N * UNIT_LANES)
#define PART_N (PART >= 4096 ? 64 : PART >= 512 ? 32 : 16)
#define PART_M (PART / PART_N)
#define MY_TOP (UNIT_NUMBER / (TILE_N / PART_N) * PART_M)
#define MY_LEFT (UNIT_NUMBER % (TILE_N / PART_N) * PART_N)
#define FRAGMENTS_DOWN (PART_M / UNIT_COLUMNS)
#define FRAGMENTS_ACROSS (PART_N / UNIT_ROWS)

// Vectors stay whole if the units can load them either way. All else is staged along k.
#define LIES_ALONG_K(along_k, width) ((along_k) || (width) == 1 || !UNITS_TRANSPOSE)
#define SHAPE_A TILE_M, SLAB_K, LIES_ALONG_K(A_ALONG_K, A_WIDTH)
#define SHAPE_B TILE_N, SLAB_K, LIES_ALONG_K(B_ALONG_K, B_WIDTH)
#define SLAB_A SLAB_SIZE(TILE_M, SLAB_K, LIES_ALONG_K(A_ALONG_K, A_WIDTH))
#define SLAB_B SLAB_SIZE(TILE_N, SLAB_K, LIES_ALONG_K(B_ALONG_K, B_WIDTH))
#define PRODUCT_KERNEL UNIT_KERNEL

// Eight elements travel as whole words. Intel's compiler would wait for a load to take it apart.
typedef uint FetchedLane;
typedef uint4 FetchedVector;
typedef uint2 FetchedBytes;
typedef ushort Staged;
typedef uint4 StagedVector;

INLINE uint4 to_staged(uint4 words) { return words; }

#if QUANTIZED
INLINE uint4 scaled_weights(uint2 bytes, bool odd_column, S scale) {
  const T low = unpack(as_uchar4(bytes.s0), odd_column) * scale, high = unpack(as_uchar4(bytes.s1), odd_column) * scale;
  return (uint4)(rounded_pair(low.lo), rounded_pair(low.hi), rounded_pair(high.lo), rounded_pair(high.hi));
}
#endif

INLINE uint position(int lines, bool along_k, int width, uint line, uint term) {
  return slab_place(lines, SLAB_K, LIES_ALONG_K(along_k, width), line, term << OF_WORDS);
}

// Of `width` elements each, from neighbouring lines if they lie along k, and else from neighbouring terms.
INLINE void stage_pieces(local ushort* to, int lines, bool along_k, int width, int count, const uint4* pieces) {
  UNROLL
  for (int f = 0; f < count; ++f) {
    local ushort* place = to + position(lines, along_k, width, along_k ? f : 0, along_k ? 0 : f);
    const uint4* p = pieces + f;
    if (width > 1 && (along_k || UNITS_TRANSPOSE)) {
      *(local uint4*)place = *p;
    } else if (width > 1 && count > 1) {
      if (f % 2 == 0) stage_transposed(place, p[0], p[1]);
    } else if (width > 1) {
      UNROLL
      for (int l = 0; l < 8; ++l) place[l * PANEL] = LANE_OF(uint, *p, l / 2) >> l % 2 * 16;
    } else if (!along_k && count >= 8) {
      if (f % 8 == 0)
        *(local uint4*)place =
            ((uint4)(p[0].s0, p[2].s0, p[4].s0, p[6].s0) & 0xffff) | (uint4)(p[1].s0, p[3].s0, p[5].s0, p[7].s0) << 16;
    } else {
      *place = p->s0;
    }
  }
}

typedef Fragment Sums[FRAGMENTS_DOWN * FRAGMENTS_ACROSS];

INLINE void clear_sums(Sums sums) {
  UNROLL
  for (int i = 0; i < FRAGMENTS_DOWN * FRAGMENTS_ACROSS; ++i) sums[i] = 0;
}

// The bytes before a sub-group's first elements of the two slabs.
INLINE uint2 my_corners(void) {
  return (uint2)(slab_place(SHAPE_A, MY_TOP, 0), SLAB_A + slab_place(SHAPE_B, MY_LEFT, 0)) * 2;
}

INLINE void multiply_slabs(Sums sums, local const char* slabs, uint2 corners) {
  local const ushort *a = (local const ushort*)(slabs + corners.x), *b = (local const ushort*)(slabs + corners.y);
  UNROLL
  for (int k = 0; k < SLAB_K; k += 16) {
    Right down[FRAGMENTS_DOWN];
    UNROLL
    for (int i = 0; i < FRAGMENTS_DOWN; ++i)
      down[i] = load_right(a + slab_place(SHAPE_A, i * UNIT_COLUMNS, k), SHAPE_A);
    UNROLL
    for (int j = 0; j < FRAGMENTS_ACROSS; ++j) {
      const Left across = load_left(b + slab_place(SHAPE_B, j * UNIT_ROWS, k), SHAPE_B);
      UNROLL
      for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
        sums[i * FRAGMENTS_ACROSS + j] = multiply_fragments(across, down[i], sums[i * FRAGMENTS_ACROSS + j]);
      }
    }
  }
}

// Writes the sums of the STRIP rows from `top`.
INLINE void write_strip(const Sums sums, int top, local T* strip) {
  UNROLL
  for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
    const int row = MY_TOP + i * UNIT_COLUMNS - top;
    if ((uint)row >= STRIP) continue;
    UNROLL
    for (int s = 0; s < 4 * FRAGMENTS_ACROSS; ++s) {
      const int at = (row + column_of_pair(s % 4)) * (TILE_N + 4) + MY_LEFT + s / 4 * UNIT_ROWS + row_of_pair(s % 4);
      *(local float2*)((local float*)strip + at) = pair_of(sums[i * FRAGMENTS_ACROSS + s / 4], s % 4);
    }
  }
}
