// A work-group finds whether a mask hides one cell of a Survey wholly. Its work-items stop at the first score that
// shows, so only hidden cells are read to their end. `shape` is that of the table.

KERNEL attention_survey(global const Stored* masks, global uchar* table, AttentionStrides strides, Survey survey,
                        AttentionStrides shape, long group, long rows, long keys, long shift) {
  SHARED VEC(int) exchange[GROUP];
  const long cell = group_id(), across = cell % shape.last, down = cell / shape.last % shape.position;
  const long entry = cell / shape.last / shape.position;
  masks += strides.offset + entry / shape.head * strides.batch + entry % shape.head * group * strides.head;
  const int first_row = down * survey.queries, first_key = across * survey.keys;
  const int width = min(survey.keys, keys - first_key), vectors = (width + W - 1) / W;
  const int count = min(survey.queries, rows - first_row) * vectors;
  bool found = false;
  for (int i = CPU_STYLE ? 0 : get_local_id(0); i < count && !found; i += GROUP) {
    const int row = first_row + i / vectors, key = i % vectors * W;
    global const Stored* from =
        masks + (row / (int)group >> shift) * strides.position + row % (int)group * strides.head;
    found = any(load(from + ((first_key + key) >> shift) * strides.last, shift > 0 ? 0 : strides.last,
                     lanes_for(width - key)) != -INFINITY);
  }
  VEC(int) shows = (int)found;
  JOIN_CLUSTER(int, MAX, shows, GROUP, 1, exchange)
  if (get_local_id(0) == 0) table[survey.strides.offset + cell] = shows.s0 != 0;
}
