// A group computes the rows of the matrix of weights for a tile of queries, whose STAT_LOG_SUM is known.

KERNEL attention_weights(ATTENTION_PARAMETERS) {
  SHARED T tile[FEATURES * LINE], staged[ATTENTION_BLOCK * PITCH / W];
  const Span span = find_span(&p, spans, (Index)group_id() / (Index)p.tiles);
  const int first = first_of_tile(p.tiles);
  const Rows queries = rows_of(q, &p.q, &p, &span, false, p.key_size);
  const Rows keys = rows_of(k, &p.k, &p, &span, true, p.key_size);
  stats += start_of(&p.stats, &span, p.group, span.first_query);
  masks += start_of(&p.mask, &span, p.group, 0);
  global Stored_out* matrix = first_result + start_of(&p.first_result, &span, p.group, 0);
  read_tile(&queries, first, tile);

  Lanes lanes;
  find_lanes(&lanes, &p, &span, &queries, first);
  Line log_sums;
  EACH_LANE(v, l) AT_LANE(log_sums, v, l) = MY_ROW(v, l) < queries.count ? STAT(MY_ROW(v, l), STAT_LOG_SUM) : INFINITY;

  for (int block = 0, end = end_of_keys(&p, &span, first); block < end; block += ATTENTION_BLOCK) {
    const int mine = block + MY_DEPTH * MY_ROWS;
    T scores TABLE(MY_ROWS, VECTORS);
    dot_products(&keys, block, tile, staged, scores);
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      scale_and_mask(scores[i], &lanes, &p, masks, &keys, mine + i, scale);
      UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) {
        const T draw = draw_for(&lanes, v, &p, &span, random_state, mine + i);
        scores[i][v] = after_dropout(exp(scores[i][v] - log_sums[v]), draw, dropout);
      }
    }
    for (int i = 0; i < MY_ROWS && mine + i < keys.count; ++i) {
      EACH_LANE(v, l) {
        if (MY_ROW(v, l) >= queries.count) continue;
        store_one_out(matrix + matrix_offset(&p.first_result, &queries, false, MY_ROW(v, l)) + mine + i,
                      AT_LANE(scores[i], v, l));
      }
    }
  }
}
