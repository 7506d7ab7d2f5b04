// A group computes the gradients of a tile of keys (MAKES_DK) and of their values (MAKES_DV), while the queries and the
// gradients of their outputs stream past.

KERNEL attention_key_grad(ATTENTION_PARAMETERS) {
  SHARED T key_tile[FEATURES * LINE], value_tile[MAKES_DK ? FEATURES * LINE : 1], staged[ATTENTION_BLOCK * PITCH / W],
      exchange[ATTENTION_BLOCK * LINE];
  const Span span = find_span(&p, spans, (Index)group_id() / (Index)p.tiles);
  const int first = first_of_tile(p.tiles);
  const Rows queries = rows_of(q, &p.q, &p, &span, false, p.key_size);
  const Rows keys = rows_of(k, &p.k, &p, &span, true, p.key_size);
  const Rows values = rows_of(v, &p.v, &p, &span, true, p.value_size);
  const Rows douts = rows_of(dout, &p.dout, &p, &span, false, p.value_size);
  stats += start_of(&p.stats, &span, p.group, span.first_query);
  masks += start_of(&p.mask, &span, p.group, 0);
  read_tile(&keys, first, key_tile);
  if (MAKES_DK) read_tile(&values, first, value_tile);

  Lanes lanes;
  find_lanes(&lanes, &p, &span, &keys, first);
  T key_sums TABLE(MY_FEATURES, VECTORS), value_sums TABLE(MY_FEATURES, VECTORS);
  clear(key_sums);
  clear(value_sums);

  const int start = p.causal ? max(first - span.shift, 0) * (int)p.group : 0,
            end = first < keys.count ? queries.count : 0;
  for (int block = start; block < end; block += ATTENTION_BLOCK) {
    const int mine = block + MY_DEPTH * MY_ROWS;
    T scores TABLE(MY_ROWS, VECTORS), gradients TABLE(MAKES_DK ? MY_ROWS : 1, VECTORS);
    dot_products(&queries, block, key_tile, staged, scores);
    if (MAKES_DK) dot_products(&douts, block, value_tile, staged, gradients);
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i)
        scale_and_mask(scores[i], &lanes, &p, masks, &queries, mine + i, scale);
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      const int row = mine + i;
      const S log_sum = STAT(row, STAT_LOG_SUM), dot = STAT(row, STAT_DOT), correction = STAT(row, STAT_CORRECTION);
      UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) {
        const T weight = exp(scores[i][v] - log_sum) * correction,
                draw = draw_for(&lanes, v, &p, &span, random_state, row);
        scores[i][v] = after_dropout(weight, draw, dropout);
        if (MAKES_DK) gradients[i][v] = score_gradient(gradients[i][v], weight, dot, draw, dropout);
      }
    }
    if (MAKES_DK) add_weighted(&queries, block, gradients, exchange, staged, key_sums);
    if (MAKES_DV) add_weighted(&douts, block, scores, exchange, staged, value_sums);
  }

  Line factors;
#if MAKES_DK
  const Rows dk = rows_of(0, &p.first_result, &p, &span, true, p.key_size);
  EACH_VECTOR(v) factors[v] = scale;
  write_tile(first_result, &dk, first, key_sums, factors);
#endif
#if MAKES_DV
  const Rows dv = rows_of(0, &p.second_result, &p, &span, true, p.value_size);
  EACH_VECTOR(v) factors[v] = 1;
  write_tile(second_result, &dv, first, value_sums, factors);
#endif
}
