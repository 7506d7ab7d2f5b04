// A group computes the output and the STAT_LOG_SUM of a tile of queries, while the keys and values stream past. Each
// query keeps its highest score so far, and its sums shrink when that rises.

ATTENTION_KERNEL(TILES_KERNEL, attention_forward) {
  FIND_WORK;
  OPEN_TILES;
  Lanes lanes;
  find_lanes(&lanes, &work, &p);
  Line top, total;
  EACH_VECTOR (v) top[v] = -INFINITY, total[v] = 0;
  DECLARE_SUMS(sums);

  EACH_BLOCK (block) {
    Kept kept;
    draw_kept(kept, &work, &p, random_state, block, dropout);
    T scores TABLE(MY_ROWS, VECTORS);
    dot_products(&tiles, &work, KEY_SIDE, block, scores);
    scale_and_mask(scores, &lanes, &work, &p, block, scale);
    Line shift, decay, block_total;
    EACH_VECTOR (v) shift[v] = top[v];
    // A NaN need not become the largest: it reaches the sums by itself.
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) {
      EACH_VECTOR (v)
        shift[v] = CPU_STYLE ? where(scores[i][v] > shift[v], scores[i][v], shift[v]) : fmax(scores[i][v], shift[v]);
    }
    join_lines(&tiles, shift, true);
    EACH_VECTOR (v) {
      const T highest = shift[v];
      shift[v] = where(highest == -INFINITY, 0, highest);
      decay[v] = weight_of(top[v] - shift[v]);
      total[v] *= decay[v];
      top[v] = highest;
      block_total[v] = 0;
    }
    scale_sums(sums, decay);
    UNROLL_ON_GPU
    for (int i = 0; i < MY_ROWS; ++i) {
      UNROLL_ON_GPU
      for (int v = 0; v < VECTORS; ++v) {
        const T weight = weight_of(scores[i][v] - shift[v]);
        block_total[v] += weight;
        scores[i][v] = after_dropout(weight, kept[v], i, boost);
      }
    }
    EACH_VECTOR (v) total[v] += block_total[v];
    add_weighted(&tiles, &work, VALUE_SIDE, block, scores, sums);
  }

  join_lines(&tiles, total, false);
  Line factors;
  EACH_LANE (v, l) {
    const int row = work.first + MY_OWNED(v, l);
    const bool writes = LEADS(l) && work.feature == 0 && row < work.owned[KEY_SIDE].count;
    AT_LANE(factors, v, l) =
        finish_query(stats_of(&work, &p, row), p.splits > 1, writes, AT_LANE(top, v, l), AT_LANE(total, v, l));
  }
  Rows out;
  find_result(&out, &work, &p, &p.first_result, VALUE_SIDE);
  write_tile(first_result, &out, &work, sums, factors);
  repair_tile(first_result, &out, &work, &p, VALUE_SIDE, random_state, scale, dropout, boost);
}
