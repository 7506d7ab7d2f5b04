// Joins the splits of the keys, always in the same order. A task is one vector of one query's output. `p` has the
// strides of the results, and those between the splits.

KERNEL attention_join(global const Stored* sums, global const S* part_stats, global S* stats, global Stored_out* result,
                      global const long* spans, AttentionStrides of_sums, AttentionStrides of_part_stats,
                      AttentionParams p, Tasks tasks) {
  const Index vectors = ((Index)p.value_size + W - 1) / W, rows = p.queries * p.group;
  EACH_TASK (task, tasks) {
    const int feature = (Index)task % vectors * W, row = (Index)task / vectors % rows;
    Span span;
    find_span(&span, &p, spans, (Index)task / vectors / rows);
    Rows in, parts, out, log_sums;
    find_rows(&in, &of_sums, &span, false, p.value_size);
    find_rows(&parts, &of_part_stats, &span, false, PART_COUNT);
    find_rows(&out, &p.first_result, &span, false, p.value_size);
    find_rows(&log_sums, &p.stats, &span, false, 1);
    if (row >= out.count) continue;

    global const S* first = part_stats + parts.start + row_offset(&parts, row);
    S highest = -INFINITY, total = 0;
    T sum = 0;
    for (int split = 0; split < p.splits; ++split) highest = fmax(highest, first[split * p.split_of_stats + PART_TOP]);
    for (int split = 0; split < p.splits; ++split) {
      global const S* part = first + split * p.split_of_stats;
      const S share = share_of_part(part[PART_TOP], highest);
      total += share * part[PART_TOTAL];
      sum += share * read_row(sums + in.start + split * p.split_of_result, &in, row, feature);
    }
    sum *= finish_query(stats + log_sums.start + row_offset(&log_sums, row), false, feature == 0, highest, total);
    store_out(result + out.start + row_offset(&out, row) + feature, 1, lanes_for(out.size - feature), sum);
  }
}
