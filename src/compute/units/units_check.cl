// Each sub-group multiplies small whole numbers in every way that the family's file offers, and each work-item compares
// its sums with plain ones. Nothing rounds, so they must be equal.

#define SIDE 16
#define SLAB(along_k) SIDE, SIDE, along_k
#define ACROSS_K (!UNITS_TRANSPOSE)  // `along_k` of the second layout, if the family has one

INLINE int element(int matrix, int line, int term) {
  return (line * (5 + matrix) + term * 3 + line * term + matrix) % 7 - 3;
}

INLINE uint word(int matrix, int line, int term) {
#if INT8
  return as_uint((char4)(element(matrix, line, 2 * term), element(matrix, line, 2 * term + 1),
                         element(matrix, line, 2 * term + 2), element(matrix, line, 2 * term + 3)));
#else
  return rounded_pair((float2)(element(matrix, line, term), element(matrix, line, term + 1)));
#endif
}

INLINE int product(int row, int column) {
  int sum = 0;
  ROLLED
  for (int term = 0; term < SIDE << INT8; ++term) sum += element(0, row, term) * element(1, column, term);
  return sum;
}

UNIT_KERNEL check_matrix_units(global int* right) {
  bool agree = true;
#if UNITS_COPY_AHEAD
  local int4 copied[GROUP];
  const int item = get_local_id(0);
  right[item] = -item;
  barrier(CLK_GLOBAL_MEM_FENCE);
  start_copy(copied + item, right + item / 4 * 4, item % 2);
  end_copies();
  AWAIT_COPIES(0);
  agree = all(copied[item] == (item / 4 * 4 + (int4)(0, 1, 2, 3)) * -(item % 2));
#endif

  // Each matrix along k, and then the other way.
  local ushort slabs[4][SLAB_SIZE(SIDE, SIDE, true)] __attribute__((aligned(16)));
  for (int i = get_local_id(0); i < 4 * SIDE * SIDE; i += GROUP) {
    const int slab = i / (SIDE * SIDE), line = i / SIDE % SIDE, term = i % SIDE;
    slabs[slab][slab_place(SLAB(slab < 2 || ACROSS_K), line, term)] = word(slab % 2, line, term);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  uint words[RIGHT_WORDS], pairs[4 * SIDE / UNIT_ROWS];
  UNROLL
  for (int w = 0; w < RIGHT_WORDS; ++w) words[w] = word(1, column_of_pair(w), term_of_word(w));
  UNROLL
  for (int top = 0; top < SIDE; top += UNIT_ROWS) {
    const Left along = load_left(slabs[0] + slab_place(SLAB(true), top, 0), SLAB(true));
    const Left across = load_left(slabs[2] + slab_place(SLAB(ACROSS_K), top, 0), SLAB(ACROSS_K));
    const Fragment once = multiply_fragments(along, load_right(slabs[1], SLAB(true)), 0);
    Fragment thrice = multiply_fragments(across, load_right(slabs[3], SLAB(ACROSS_K)), once);
    thrice = multiply_fragments(along, right_of_words(words), thrice);
    UNROLL
    for (int p = 0; p < 4; ++p) {
      const int row = top + row_of_pair(p), column = column_of_pair(p);
      agree &= all(pair_of(thrice, p) == 3 * (float2)(product(row, column), product(row + 1, column)));
      pairs[top / 2 + p] = rounded_pair(pair_of(once, p));
    }
  }

#if !INT8
  // The sums become the next product's terms, as in attention.
  const float8 chained = multiply_fragments(load_left(slabs[0], SLAB(true)), right_of_sums(pairs), 0);
  UNROLL
  for (int p = 0; p < 4; ++p) {
    float2 plain = 0;
    ROLLED
    for (int term = 0; term < SIDE; ++term) {
      plain += (float2)(element(0, row_of_pair(p), term), element(0, row_of_pair(p) + 1, term)) *
               product(term, column_of_pair(p));
    }
    agree &= all(pair_of(chained, p) == plain);
  }
#endif
  right[get_local_id(0)] = agree && quick_exp(-INFINITY) == 0 && fabs(quick_exp(agree) - M_E_F) < 1e-4f;
}
