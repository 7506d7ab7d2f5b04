// A group computes the gradient of a tile of queries, while the keys and values stream past. It leaves each query's
// STAT_CORRECTION for the gradient of the keys.

KERNEL attention_query_grad(ATTENTION_PARAMETERS) {
  SHARED T query_tile[FEATURES * LINE], dout_tile[FEATURES * LINE], staged[ATTENTION_BLOCK * PITCH / W],
      exchange[ATTENTION_BLOCK * LINE];
  const Span span = find_span(&p, spans, (Index)group_id() / (Index)p.tiles);
  const int first = first_of_tile(p.tiles);
  const Rows queries = rows_of(q, &p.q, &p, &span, false, p.key_size);
  const Rows keys = rows_of(k, &p.k, &p, &span, true, p.key_size);
  const Rows values = rows_of(v, &p.v, &p, &span, true, p.value_size);
  const Rows douts = rows_of(dout, &p.dout, &p, &span, false, p.value_size);
  stats += start_of(&p.stats, &span, p.group, span.first_query);
  masks += start_of(&p.mask, &span, p.group, 0);
  read_tile(&queries, first, query_tile);
  read_tile(&douts, first, dout_tile);

  Lanes lanes;
  find_lanes(&lanes, &p, &span, &queries, first);
  Line log_sums, dots, total;
  EACH_LANE(v, l) {
    const int row = MY_ROW(v, l);
    AT_LANE(log_sums, v, l) = INFINITY;
    AT_LANE(dots, v, l) = 0;
    if (row < queries.count) {  // with a choice for each, Intel's compiler spills
      AT_LANE(log_sums, v, l) = STAT(row, STAT_LOG_SUM);
      AT_LANE(dots, v, l) = STAT(row, STAT_DOT);
    }
  }
  EACH_VECTOR(v) total[v] = 0;
  T sums TABLE(MY_FEATURES, VECTORS);
  clear(sums);

  for (int block = 0, end = end_of_keys(&p, &span, first); block < end; block += ATTENTION_BLOCK) {
    const int mine = block + MY_DEPTH * MY_ROWS;
    T scores TABLE(MY_ROWS, VECTORS), gradients TABLE(MY_ROWS, VECTORS);
    dot_products(&keys, block, query_tile, staged, scores);
    dot_products(&values, block, dout_tile, staged, gradients);
    Line block_total;
    EACH_VECTOR(v) block_total[v] = 0;
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i)
        scale_and_mask(scores[i], &lanes, &p, masks, &keys, mine + i, scale);
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) {
        const T weight = exp(scores[i][v] - log_sums[v]), draw = draw_for(&lanes, v, &p, &span, random_state, mine + i);
        block_total[v] += weight;
        gradients[i][v] = score_gradient(gradients[i][v], weight, dots[v], draw, dropout);
      }
    }
    EACH_VECTOR(v) total[v] += block_total[v];
    add_weighted(&keys, block, gradients, exchange, staged, sums);
  }

  combine_down(total, false, exchange);
  Line corrections, factors;
  EACH_VECTOR(v) {
    // Where a mask has made all scores huge, their logarithm has no digits left for the number of keys.
    corrections[v] = where((fabs(log_sums[v]) > 1024) & (total[v] > 0), 1 / total[v], 1);
    factors[v] = corrections[v] * scale;
  }
  EACH_LANE(v, l) {
    if (MY_DEPTH == 0 && MY_ROW(v, l) < queries.count) STAT(MY_ROW(v, l), STAT_CORRECTION) = AT_LANE(corrections, v, l);
  }
  const Rows dq = rows_of(0, &p.first_result, &p, &span, false, p.key_size);
  write_tile(first_result, &dq, first, sums, factors);
}
