// A group computes the output and the STAT_LOG_SUM of a tile of queries, while the keys and values stream past. Each
// query keeps its highest score so far, and its sums shrink when that rises.

KERNEL attention_forward(ATTENTION_PARAMETERS) {
  SHARED T tile[FEATURES * LINE], staged[ATTENTION_BLOCK * PITCH / W], exchange[ATTENTION_BLOCK * LINE];
  const Span span = find_span(&p, spans, (Index)group_id() / (Index)p.tiles);
  const int first = first_of_tile(p.tiles);
  const Rows queries = rows_of(q, &p.q, &p, &span, false, p.key_size);
  const Rows keys = rows_of(k, &p.k, &p, &span, true, p.key_size);
  const Rows values = rows_of(v, &p.v, &p, &span, true, p.value_size);
  stats += start_of(&p.stats, &span, p.group, span.first_query);
  masks += start_of(&p.mask, &span, p.group, 0);
  read_tile(&queries, first, tile);

  Lanes lanes;
  find_lanes(&lanes, &p, &span, &queries, first);
  Line top, total;
  EACH_VECTOR(v) top[v] = -INFINITY, total[v] = 0;
  T sums TABLE(MY_FEATURES, VECTORS);
  clear(sums);

  for (int block = 0, end = end_of_keys(&p, &span, first); block < end; block += ATTENTION_BLOCK) {
    const int mine = block + MY_DEPTH * MY_ROWS;
    T scores TABLE(MY_ROWS, VECTORS);
    dot_products(&keys, block, tile, staged, scores);
    Line shift, decay, block_total;
    EACH_VECTOR(v) shift[v] = top[v];
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      scale_and_mask(scores[i], &lanes, &p, masks, &keys, mine + i, scale);
      // A NaN need not become the largest: it reaches the sums by itself.
      EACH_VECTOR(v) shift[v] = where(scores[i][v] > shift[v], scores[i][v], shift[v]);
    }
    combine_down(shift, true, exchange);
    EACH_VECTOR(v) {
      const T highest = shift[v];
      shift[v] = where(highest == -INFINITY, 0, highest);
      decay[v] = exp(top[v] - shift[v]);
      total[v] *= decay[v];
      top[v] = highest;
      block_total[v] = 0;
    }
    UNROLL_ON_GPU for (int i = 0; i < MY_FEATURES; ++i) EACH_VECTOR(v) sums[i][v] *= decay[v];
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) {
        const T weight = exp(scores[i][v] - shift[v]);
        block_total[v] += weight;
        scores[i][v] = after_dropout(weight, draw_for(&lanes, v, &p, &span, random_state, mine + i), dropout);
      }
    }
    EACH_VECTOR(v) total[v] += block_total[v];
    add_weighted(&values, block, scores, exchange, staged, sums);
  }

  combine_down(total, false, exchange);
  Line log_sums, factors;
  EACH_VECTOR(v) {
    log_sums[v] = where(total[v] == 0, INFINITY, top[v] + log(total[v]));
    factors[v] = where(total[v] == 0, 0, 1 / total[v]);
  }
  EACH_LANE(v, l) {
    if (MY_DEPTH == 0 && MY_ROW(v, l) < queries.count) STAT(MY_ROW(v, l), STAT_LOG_SUM) = AT_LANE(log_sums, v, l);
  }
  const Rows out = rows_of(0, &p.first_result, &p, &span, false, p.value_size);
  write_tile(first_result, &out, first, sums, factors);
}
