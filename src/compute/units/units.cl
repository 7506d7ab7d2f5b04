// Matrix units: a sub-group multiplies fragments of 16-bit floats, and adds the products to float32 sums. A fragment
// of sums has UNIT_ROWS x UNIT_COLUMNS, a float8 for each work-item. It takes a Left of as many lines as it has rows
// and a Right of as many as it has columns, each of 16 terms. With INT8, two levels lie in the place of each term, and
// the sums are integers.
//
// The host defines the sizes (see UnitShape), BFLOAT16 and INT8. A family's file follows this one, and supplies:
//   UNIT_KERNEL                    in place of KERNEL
//   UNIT_NUMBER                    the sub-group's, in its work-group
//   load_left, load_right          a fragment from a slab, at a line and a term that are multiples of its sizes
//   multiply_fragments
//   row_of_pair, column_of_pair    where a work-item's sums 2p and 2p + 1 lie: in one column, and in neighbouring rows.
//                                  Its pairs take turns in `item_columns` columns
//   COLUMN_SHARERS, SHARER_PITCH   how many work-items have sums of one column, and how far apart they stand
//   rounded_pair                   two floats as 16-bit ones
//   right_of_sums                  the Right whose terms are 16 rows of sums, from each work-item's rounded pairs
//   term_of_word, right_of_words   a Right from each work-item's RIGHT_WORDS pairs of terms, word w being of the line
//                                  column_of_pair(w)
//   quick_exp                      good to far more digits than 16-bit floats have
// and with UNITS_COPY_AHEAD: start_copy, end_copies and AWAIT_COPIES, which bring 16 bytes into local memory without
// registers.

#if INT8
typedef int8 Fragment;
#else
typedef float8 Fragment;
#endif

#define UNIT_LANE ((int)get_local_id(0) & (UNIT_LANES - 1))

// A slab holds lines of terms in local memory, ALONG_K or, with UNITS_TRANSPOSE, across. Its rows are cut into panels
// that are PANEL wide, so that a fragment's rows are neighbours. The gaps spread what is staged over the banks.
#define PANEL_PITCH(rows) ((rows) * (PANEL + !UNITS_TRANSPOSE) + 8)
#define SLAB_SIZE(lines, terms, along_k) \
  ((along_k) ? (terms) / PANEL * PANEL_PITCH(lines) : (lines) / PANEL * PANEL_PITCH(terms))

// A slab's shape, as the three arguments that follow its address.
#define SLAB_PARAMETERS int lines, int terms, bool along_k

// Places add up, if no two of the lines, and no two of the terms, have a bit in common.
INLINE uint slab_place(SLAB_PARAMETERS, uint line, uint term) {
  const uint row = along_k ? line : term, column = along_k ? term : line;
  return column / PANEL * PANEL_PITCH(along_k ? lines : terms) + row * PANEL + (UNITS_TRANSPOSE ? 0 : row & ~7u) +
         column % PANEL;
}

// Stages eight lines of two neighbouring terms in a slab along k, at the place of the first.
INLINE void stage_transposed(local ushort* to, uint4 even, uint4 odd) {
  const uint4 low = (even & 0xffff) | odd << 16, high = even >> 16 | (odd & 0xffff0000);
  local uint* words = (local uint*)to;
  words[0] = low.s0, words[PANEL / 2] = high.s0, words[PANEL] = low.s1, words[3 * PANEL / 2] = high.s1;
  words[2 * PANEL] = low.s2, words[5 * PANEL / 2] = high.s2, words[3 * PANEL] = low.s3, words[7 * PANEL / 2] = high.s3;
}

INLINE float2 pair_of(Fragment fragment, int pair) {
#if INT8
  const float8 sums = convert_float8(fragment);
#else
  const float8 sums = fragment;
#endif
  return pair == 0 ? sums.s01 : pair == 1 ? sums.s23 : pair == 2 ? sums.s45 : sums.s67;
}

// For families with no instruction of their own.
INLINE uint plainly_rounded_pair(float2 x) {
#if BFLOAT16
  const uint2 bits = as_uint2(x), rounded = x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u);
  return rounded.s0 >> 16 | (rounded.s1 & 0xffff0000);
#else
  uint pair;
  vstore_half2_rte(x, 0, (half*)&pair);
  return pair;
#endif
}
