// A group computes the gradients of a tile of keys, of their values, or of both, while the queries and the gradients of
// their outputs stream past.

#define MAKES_DK HAS(ADDS, KEY_SIDE)
#define MAKES_DV HAS(ADDS, VALUE_SIDE)

// Of the queries in a vector's lanes, from the statistics of the `even` and the `odd` one.
#if LANES_PASS
#define STAT(which) (T)(LANE_OF(S, even, which), LANE_OF(S, odd, which))
#else
#define STAT(which) (T)(LANE_OF(S, even, which))
#endif

ATTENTION_KERNEL(TILES_KERNEL, attention_key_grad) {
  FIND_WORK;
  OPEN_TILES;
  Lanes lanes;
  find_lanes(&lanes, &work, &p);
  DECLARE_SUMS(key_sums);
  DECLARE_SUMS(value_sums);

  EACH_BLOCK (block) {
    Kept kept;
    draw_kept(kept, &work, &p, random_state, block, dropout);
    T scores TABLE(MY_ROWS, VECTORS), gradients TABLE(MY_ROWS, VECTORS);
    dot_products(&tiles, &work, KEY_SIDE, block, scores);
    scale_and_mask(scores, &lanes, &work, &p, block, scale);
    T dots[MY_ROWS];
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) {
      const int row = block + MY_PASSING(i);
      const JOIN(S, 4) even = *(global const JOIN(S, 4)*)stats_of(&work, &p, row),
                       odd = *(global const JOIN(S, 4)*)stats_of(&work, &p, row + LANES_PASS);
      dots[i] = STAT(STAT_DOT);
      UNROLL_ON_GPU
      for (int v = 0; v < VECTORS; ++v) {
        scores[i][v] = weight_of(scores[i][v] - STAT(STAT_LOG_SUM)) * STAT(STAT_CORRECTION);
      }
    }
    if (MAKES_DK) dot_products(&tiles, &work, VALUE_SIDE, block, gradients);
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) {
      EACH_VECTOR (v) {
        if (MAKES_DK) gradients[i][v] = score_gradient(gradients[i][v], scores[i][v], dots[i], kept[v], i, boost);
        scores[i][v] = after_dropout(scores[i][v], kept[v], i, boost);
      }
    }
    if (MAKES_DK) add_weighted(&tiles, &work, KEY_SIDE, block, gradients, key_sums);
    if (MAKES_DV) add_weighted(&tiles, &work, VALUE_SIDE, block, scores, value_sums);
  }

  Line factors;
  Rows dk, dv;
  if (MAKES_DK) {
    EACH_VECTOR (v) factors[v] = scale;
    find_result(&dk, &work, &p, &p.first_result, KEY_SIDE);
    write_tile(first_result, &dk, &work, key_sums, factors);
  }
  if (MAKES_DV) {
    EACH_VECTOR (v) factors[v] = 1;
    find_result(&dv, &work, &p, &p.second_result, VALUE_SIDE);
    write_tile(second_result, &dv, &work, value_sums, factors);
  }
  if (MAKES_DK) repair_tile(first_result, &dk, &work, &p, KEY_SIDE, random_state, scale, dropout, boost);
  if (MAKES_DV) repair_tile(second_result, &dv, &work, &p, VALUE_SIDE, random_state, scale, dropout, boost);
}
