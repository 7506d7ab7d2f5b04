// A group computes the gradient of a tile of queries, while the keys and values stream past. It leaves each query's
// STAT_CORRECTION for the gradient of the keys.

ATTENTION_KERNEL(TILES_KERNEL, attention_query_grad) {
  FIND_WORK;
  OPEN_TILES;
  Lanes lanes;
  find_lanes(&lanes, &work, &p);
  Line log_sums, dots, total;
  EACH_LANE (v, l) {
    const int row = work.first + MY_OWNED(v, l);
    AT_LANE(log_sums, v, l) = INFINITY;
    AT_LANE(dots, v, l) = 0;
    if (row < work.owned[KEY_SIDE].count) {  // with a choice for each, Intel's compiler spills
      AT_LANE(log_sums, v, l) = stats_of(&work, &p, row)[STAT_LOG_SUM];
      AT_LANE(dots, v, l) = stats_of(&work, &p, row)[STAT_DOT];
    }
  }
  EACH_VECTOR (v) total[v] = 0;
  DECLARE_SUMS(sums);

  EACH_BLOCK (block) {
    Kept kept;
    draw_kept(kept, &work, &p, random_state, block, dropout);
    T scores TABLE(MY_ROWS, VECTORS), gradients TABLE(MY_ROWS, VECTORS);
    dot_products(&tiles, &work, KEY_SIDE, block, scores);
    scale_and_mask(scores, &lanes, &work, &p, block, scale);
    // Were this ahead of the branches of masking, AMD's compiler would load all its operands there, and spill.
    dot_products(&tiles, &work, VALUE_SIDE, block, gradients);
    Line block_total;
    EACH_VECTOR (v) block_total[v] = 0;
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) {
      UNROLL_ON_GPU
      for (int v = 0; v < VECTORS; ++v) {
        const T weight = weight_of(scores[i][v] - log_sums[v]);
        block_total[v] += weight;
        gradients[i][v] = score_gradient(gradients[i][v], weight, dots[v], kept[v], i, boost);
      }
    }
    EACH_VECTOR (v) total[v] += block_total[v];
    add_weighted(&tiles, &work, KEY_SIDE, block, gradients, sums);
  }

  join_lines(&tiles, total, false);
  Line corrections, factors;
  EACH_VECTOR (v) {
    corrections[v] = correction_of(log_sums[v], total[v]);
    factors[v] = corrections[v] * scale;
  }
  EACH_LANE (v, l) {
    const int row = work.first + MY_OWNED(v, l);
    if (LEADS(l) && work.feature == 0 && row < work.owned[KEY_SIDE].count) {
      stats_of(&work, &p, row)[STAT_CORRECTION] = AT_LANE(corrections, v, l);
    }
  }
  Rows dq;
  find_result(&dq, &work, &p, &p.first_result, KEY_SIDE);
  write_tile(first_result, &dq, &work, sums, factors);
  repair_tile(first_result, &dq, &work, &p, KEY_SIDE, random_state, scale, dropout, boost);
}
