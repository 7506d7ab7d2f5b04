// A group computes the rows of the matrix of weights for a tile of queries, whose STAT_LOG_SUM is known.

ATTENTION_KERNEL(TILES_KERNEL, attention_weights) {
  FIND_WORK;
  OPEN_TILES;
  Lanes lanes;
  find_lanes(&lanes, &work, &p);
  const Rows* queries = &work.owned[KEY_SIDE];
  global Stored_out* matrix = first_result + start_of(&p.first_result, &work.span, work.span.group, 0);
  Line log_sums;
  EACH_LANE (v, l) {
    const int row = work.first + MY_OWNED(v, l);
    AT_LANE(log_sums, v, l) = row < queries->count ? stats_of(&work, &p, row)[STAT_LOG_SUM] : INFINITY;
  }

  EACH_BLOCK (block) {
    Kept kept;
    draw_kept(kept, &work, &p, random_state, block, dropout);
    T scores TABLE(MY_ROWS, VECTORS);
    dot_products(&tiles, &work, KEY_SIDE, block, scores);
    scale_and_mask(scores, &lanes, &work, &p, block, scale);
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) {
      const int key = block + MY_PASSING(i);
      Line weights;
      UNROLL_ON_GPU
      for (int v = 0; v < VECTORS; ++v) {
        weights[v] = after_dropout(exp(scores[i][v] - log_sums[v]), kept[v], i, boost);
      }
      EACH_LANE (v, l) {
        const int row = work.first + MY_OWNED(v, l);
        if (row >= queries->count || key >= work.span.keys) continue;
        store_one_out(matrix + matrix_offset(&p.first_result, queries, false, row, 0) + key, AT_LANE(weights, v, l));
      }
    }
  }
}
