// A work-item computes one strip of y: its depthwise convolution, or with MAXIMUM its max pooling. Where the inputs are
// spread, the strip's rows lie SPREAD_Y apart, so that all of them meet inputs at the same taps and skip the others.

// The first tap to meet an input, for an output whose tap 0 is at `start`. It is `taps` if none does.
INLINE int first_tap(Index start, int taps, int dilation, int spread) {
  int tap = 0;
  while (spread > 1 && tap < taps && (start + (Index)tap * dilation) % spread != 0) ++tap;
  return tap;
}

// Lets a strip meet the taps from row `ty` down, of the filter's column that starts at `column`.
INLINE void add_chunk(Value* sums, const Value* inputs, global const Stored_tap* filter, Offset column, Offset step,
                      int ty) {
  UNROLL
  for (int t = 0; t < CHUNK; ++t) {
    const int tap = ty + t * TAP_STEP_Y;
    const bool exists = t == 0 || (SPREAD_Y == 1 && TAPS_Y % CHUNK == 0) || tap < TAPS_Y;
    const Value weight =
        MAXIMUM ? NO_SUM : load_weight(ELEMENT(Stored_tap, filter, column, (exists ? tap : ty) * step));
    UNROLL
    for (int r = 0; r < ROWS; ++r) {
      const Value input = inputs[r * STRIDE_Y + t * GAP_Y];
      const Value next = MAXIMUM ? LARGER(input, sums[r]) : sums[r] + input * weight;
      sums[r] = exists ? next : sums[r];
    }
  }
}

KERNEL NAME(global const Stored* x, global const Stored_tap* filter, global Stored_out* y,
            StripParams params EPILOGUE_PARAMETERS) {
  Strip strip;
  FIND_STRIP(strip, item_id(), params.counts);
  if (strip.image >= (Index)params.counts.images || strip.channel >= (Index)params.channels) return;
  x += params.x.lowest;
  filter += params.filter.lowest;
  y += params.y.lowest;

  const Index out_y = strip.band / SPREAD_Y * (SPREAD_Y * ROWS) + strip.band % SPREAD_Y;
  const Index start_y = (Index)params.origin_y + out_y * STRIDE_Y,
              start_x = (Index)params.origin_x + strip.column * STRIDE_X;
  const int first_y = first_tap(start_y, TAPS_Y, DILATION_Y, SPREAD_Y);
  // A pair of columns may start one before the window.
  const int first_x = COLUMNS > 1 ? -(int)(start_x & 1) : first_tap(start_x, TAPS_X, DILATION_X, SPREAD_X);

  Value sums[ROWS];
  UNROLL
  for (int r = 0; r < ROWS; ++r) sums[r] = NO_SUM;
  ROLLED
  for (int member = 0; member < MEMBERS; ++member) {
    Index column = (start_x + (Index)first_x * DILATION_X) / SPREAD_X;
    ROLLED
    for (int tx = first_x; tx < ROLLED_COUNT(TAPS_X); tx += COLUMNS * TAP_STEP_X, column += COLUMNS * GAP_X) {
      const Offset in_x = COLUMN_AT(params.x, strip.image, MEMBER_OF(strip.channel, member), column);
      Index top = (start_y + (Index)first_y * DILATION_Y) / SPREAD_Y;
      ROLLED
      for (int ty = first_y; ty < TAPS_Y; ty += CHUNK * TAP_STEP_Y, top += CHUNK * GAP_Y) {
        Value inputs[COLUMNS * SPAN];
        load_column(inputs, SPAN, x, within(column, params.x.width), in_x, ROW_STEP(params.x), top, params.x.height,
                    PADDING_OF(params));
        UNROLL
        for (int c = 0; c < COLUMNS; ++c) {
          if (COLUMNS > 1 && !within(tx + c, TAPS_X)) continue;
          const Offset in_filter = COLUMN_AT(params.filter, member, strip.channel, tx + c);
          add_chunk(sums, inputs + c * SPAN, filter, in_filter, params.filter.row, ty);
        }
      }
    }
  }

  const Epilogue epilogue = EPILOGUE;
  UNROLL
  for (int r = 0; r < ROWS; ++r) {
    const Index row = out_y + r * SPREAD_Y;
    if (row >= (Index)params.y.height) continue;
    const Offset at = COLUMN_AT(params.y, strip.image, strip.channel, strip.column) + row * ROW_STEP(params.y);
    store_value(y + at, finish(&epilogue, (T)(sums[r]), at, strip.channel, VALUE_LANES));
  }
}
