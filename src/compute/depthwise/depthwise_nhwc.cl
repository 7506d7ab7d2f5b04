// The CPU style: a task takes a tile of ROWS x COLUMNS outputs through all the channels. Each input of a row is loaded
// once, for all the outputs that it reaches.

#define SPAN ((COLUMNS - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1)
#define NO_SUM (MAXIMUM ? C(-INFINITY) : C(0))
#define EACH_OUTPUT(r, c)               \
  UNROLL                                \
  for (int r = 0; r < ROWS; ++r) UNROLL \
  for (int c = 0; c < COLUMNS; ++c)

// Only the inputs from `first` up to `end` exist.
INLINE void take_row(global const Stored* line, Index pitch, int first, int end, T padding, const T weights[TAPS_X],
                     T sums[COLUMNS]) {
  UNROLL
  for (int i = 0; i < SPAN; ++i, line += pitch) {
    HIDE(line);
    const T input = i >= first && i < end ? load(line, 1, W) : padding;
    UNROLL
    for (int tap = 0; tap < TAPS_X; ++tap) {
      const int from_first = i - tap * DILATION_X, c = from_first / STRIDE_X;
      if (from_first < 0 || from_first % STRIDE_X != 0 || c >= COLUMNS) continue;
      sums[c] = MAXIMUM ? RUNNING_MAX(sums[c], input) : sums[c] + input * weights[tap];
    }
  }
}

INLINE void take_window(const DepthwiseNhwcParams* p, global const Stored* corner, Index top, int first, int end,
                        global const Stored_side* taps, T sums[ROWS][COLUMNS]) {
  const T padding = OF_LEVELS ? (T)((S)p->zero) : NO_SUM;
  ROLLED
  for (int ty = 0; ty < TAPS_Y; ++ty) {
    T weights[TAPS_X];
    UNROLL
    for (int tx = 0; tx < TAPS_X; ++tx)
      weights[tx] = MAXIMUM ? C(0) : load_side(taps + (ty * TAPS_X + tx) * p->channels, 1, W);
    UNROLL
    for (int r = 0; r < ROWS; ++r) {
      const Index down = r * STRIDE_Y + ty * DILATION_Y;
      if (top + down >= 0 && top + down < p->height) {
        take_row(corner + down * p->width * p->channels, p->channels, first, end, padding, weights, sums[r]);
      } else if (OF_LEVELS) {
        take_row(corner, 0, 0, 0, padding, weights, sums[r]);
      }
    }
  }
}

OUTLINE void run_item(long item, global const Stored* x, global const Stored_side* taps, global Stored_out* y,
                      DepthwiseNhwcParams p EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  const Epilogue epilogue = EPILOGUE;
  const Index channels = p.channels, width = p.width, out_width = p.out_width;
  y += p.y;
  EACH_CLAIMED_TASK (item, task) {
    const Index band = task / p.across, image = band / p.down;
    const Index out_y = (band - image * p.down) * ROWS, out_x = (task - band * p.across) * COLUMNS;
    const Index top = p.top + out_y * STRIDE_Y, left = p.left + out_x * STRIDE_X;
    const int first = clamp(-left, (Index)0, (Index)SPAN), end = clamp(width - left, (Index)0, (Index)SPAN);
    const int rows = min(p.out_height - out_y, (Index)ROWS), columns = min(out_width - out_x, (Index)COLUMNS);
    ROLLED
    for (Index next = 0; next < channels; next += W) {
      const Index channel = min(next, channels - W);  // the last vector overlaps the one before
      T sums TABLE(ROWS, COLUMNS);
      EACH_OUTPUT (r, c) sums[r][c] = NO_SUM;
      global const Stored* const corner = x + p.x + ((image * p.height + top) * width + left) * channels + channel;
      // Tiles at the sides have a loop of their own, so that the others test no column.
      if (first == 0 && end == SPAN) {
        take_window(&p, corner, top, 0, SPAN, taps + p.taps + channel, sums);
      } else {
        take_window(&p, corner, top, first, end, taps + p.taps + channel, sums);
      }
      // The rows that the tile above did not read, for the next tile.
      UNROLL
      for (int r = 0; r < ROWS * STRIDE_Y; ++r) {
        global const Stored* line = corner + ((ROWS - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y - r) * width * channels;
        if (next * sizeof(Stored) % 64 != 0) continue;
        UNROLL
        for (int i = 0; i < COLUMNS * STRIDE_X; ++i) PREFETCH_FAR(line + (SPAN + i) * channels);
      }
      T spilled TABLE(ROWS, COLUMNS);  // a copy, so that `sums` itself can stay in registers
      EACH_OUTPUT (r, c) spilled[r][c] = sums[r][c];
      Index at = ((image * p.out_height + out_y) * out_width + out_x) * channels + channel;
      ROLLED
      for (int r = 0; r < rows; ++r, at += (out_width - columns) * channels) {
        ROLLED
        for (int c = 0; c < columns; ++c, at += channels) {
          PREFETCH_FAR(y + at + COLUMNS * channels);
          store_out(y + at, 1, W, finish(&epilogue, spilled[r][c], at, channel, W));
        }
      }
    }
  }
}

KERNEL depthwise_nhwc(global const Stored* x, global const Stored_side* taps, global Stored_out* y,
                      DepthwiseNhwcParams p EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  run_item(item_id(), x, taps, y, p EPILOGUE_ARGUMENTS CLAIMS_ARGUMENTS);
}
