// A work-item sums one piece of the filter's gradient, CHUNK taps of one column for one member, over its share of dy's
// strips. The `workers` step over the strips together, and each leaves its sums in params.filter, an image for each
// tap.

// Neighbouring sub-groups take the pieces of the same strips, so that a group finds those in its nearest cache.
#define PIECES ((TAPS_Y + CHUNK - 1) / CHUNK * MEMBERS * TAPS_X)

KERNEL NAME(global const Stored* x, global const Stored* dy, global Stored_out* partial, StripParams params,
            StripCounts workers, long per_tap) {
  const Index item = item_id(), sub_group = item / STRIP_SUB_GROUP;
  const int piece = sub_group % PIECES, tx = piece % TAPS_X, member = piece / TAPS_X % MEMBERS,
            ty = piece / (TAPS_X * MEMBERS) * CHUNK;
  Strip first;
  FIND_STRIP(first, sub_group / PIECES * STRIP_SUB_GROUP + item % STRIP_SUB_GROUP, workers);
  if (first.image >= (Index)workers.images || first.channel >= (Index)params.channels) return;
  x += params.x.lowest;
  dy += params.y.lowest;
  partial += params.filter.lowest;

  Value sums[CHUNK];
  UNROLL
  for (int t = 0; t < CHUNK; ++t) sums[t] = 0;
  ROLLED
  for (Index out_y = first.band * ROWS; out_y < (Index)params.y.height; out_y += (Index)workers.bands * ROWS) {
    const Index top = (Index)params.origin_y + out_y * STRIDE_Y + (Index)ty * DILATION_Y;
    ROLLED
    for (Index out_x = first.column; out_x < (Index)params.y.width; out_x += (Index)workers.columns) {
      const Index column = (Index)params.origin_x + out_x * STRIDE_X + (Index)tx * DILATION_X;
      ROLLED
      for (Index image = first.image; image < (Index)params.counts.images; image += (Index)workers.images) {
        const Offset in_x = COLUMN_AT(params.x, image, MEMBER_OF(first.channel, member), column);
        const Offset in_dy = COLUMN_AT(params.y, image, first.channel, out_x);
        Value inputs[SPAN], gradients[ROWS];
        load_column(inputs, SPAN, x, within(column, params.x.width), in_x, ROW_STEP(params.x), top, params.x.height, 0);
        load_column(gradients, ROWS, dy, true, in_dy, ROW_STEP(params.y), out_y, params.y.height, 0);
        UNROLL
        for (int r = 0; r < ROWS; ++r) {
          const bool exists = out_y + r < (Index)params.y.height;  // a zero would turn an infinite input into NaN
          UNROLL
          for (int t = 0; t < CHUNK; ++t) {
            const Value next = sums[t] + inputs[r * STRIDE_Y + t * GAP_Y] * gradients[r];
            sums[t] = exists ? next : sums[t];
          }
        }
      }
    }
  }

  const Offset at =
      COLUMN_AT(params.filter, first.image, first.channel, first.column) + first.band * (Offset)params.filter.row;
  UNROLL
  for (int t = 0; t < CHUNK; ++t) {
    if (ty + t < TAPS_Y)
      store_value(partial + (((member * TAPS_Y + ty + t) * TAPS_X + tx) * (Offset)per_tap + at), (T)(sums[t]));
  }
}
