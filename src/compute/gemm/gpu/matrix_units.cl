// The multiplier of 16-bit floats on matrix units. A sub-group multiplies fragments of 16x16 elements. A
// vendor's file supplies SUB_GROUP_SIZE, Fragment, load_fragment, multiply_fragments, and where each of a work-item's
// SUMS lies.

#define SUB_GROUPS_ACROSS (TILE_N / 32)
#define MY_ROWS \
  (TILE_M / 16 / (GROUP / SUB_GROUP_SIZE / SUB_GROUPS_ACROSS))  // in fragments; a sub-group has two across
#define MY_TOP (ITEM / SUB_GROUP_SIZE / SUB_GROUPS_ACROSS * MY_ROWS * 16)
#define MY_LEFT (ITEM / SUB_GROUP_SIZE % SUB_GROUPS_ACROSS * 32)

// A slab lies as its source does, with a spare vector after each row to spread it over the banks.
#define STAGED_WIDTH 8
#define PITCH(lines, along_k) ((along_k ? TILE_K : lines) + 8)
#define SLAB_SIZE(lines, along_k) ((along_k ? lines : TILE_K) * PITCH(lines, along_k))
#define SLAB_A SLAB_SIZE(TILE_M, A_ALONG_K)
typedef ushort Staged;
typedef ushort8 StagedVector;

INLINE ushort8 to_staged(ushort8 bits) { return bits; }

INLINE uint position(int lines, bool along_k, uint line, uint term) {
  return along_k ? line * PITCH(lines, true) + term : term * PITCH(lines, false) + line;
}

INLINE void stage_pieces(local ushort* to, int lines, bool along_k, int width, int count, const ushort8* pieces) {
  UNROLL for (int f = 0; f < count; ++f) {
    if (width > 1) *(local ushort8*)(to + f * PITCH(lines, along_k)) = pieces[f];
    else to[f * PITCH(lines, along_k)] = pieces[f].s0;
  }
}

INLINE Fragment fragment_at(local const char* corner, int lines, bool along_k, int line, int term) {
  return load_fragment((local const ushort*)corner + position(lines, along_k, line, term), PITCH(lines, along_k), along_k);
}

#define SUM_COUNT (MY_ROWS * 2 * SUMS)

// The bytes before a sub-group's first elements of the two slabs.
INLINE uint2 my_corners(void) {
  return (uint2)(position(TILE_M, A_ALONG_K, MY_TOP, 0), SLAB_A + position(TILE_N, B_ALONG_K, MY_LEFT, 0)) * 2;
}

INLINE void multiply_slabs(float sums[SUM_COUNT], local const char* slabs, uint2 corners) {
  UNROLL for (int k = 0; k < TILE_K; k += 16) {
    const Fragment left = fragment_at(slabs + corners.y, TILE_N, B_ALONG_K, 0, k);
    const Fragment right = fragment_at(slabs + corners.y, TILE_N, B_ALONG_K, 16, k);
    UNROLL for (int i = 0; i < MY_ROWS; ++i) {
      const Fragment down = fragment_at(slabs + corners.x, TILE_M, A_ALONG_K, 16 * i, k);
      multiply_fragments(down, left, sums + 2 * i * SUMS);
      multiply_fragments(down, right, sums + (2 * i + 1) * SUMS);
    }
  }
}

// Writes the sums of the STRIP rows from `top`.
INLINE void write_strip(const float sums[SUM_COUNT], int top, local T* strip) {
  UNROLL for (int i = 0; i < MY_ROWS; ++i) {
    const int row = MY_TOP + 16 * i - top;
    if ((uint)row >= STRIP) continue;
    UNROLL for (int s = 0; s < 2 * SUMS; ++s) {
      const int column = MY_LEFT + s / SUMS * 16 + column_of_sum(s % SUMS);
      ((local float*)strip)[(row + row_of_sum(s % SUMS)) * (TILE_N + 4) + column] = sums[2 * i * SUMS + s];
    }
  }
}
