// The CPU style: a task takes a tile of ROWS x COLUMNS outputs through all the channels. Each input of a row is loaded
// once, for all the outputs that it reaches.

#define SPAN ((COLUMNS - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1)
#define NO_SUM (MAXIMUM ? C(-INFINITY) : C(0))
#define EACH_OUTPUT(r, c)               \
  UNROLL                                \
  for (int r = 0; r < ROWS; ++r) UNROLL \
  for (int c = 0; c < COLUMNS; ++c)
#define EACH_TAP(r, tap)                \
  UNROLL                                \
  for (int r = 0; r < ROWS; ++r) UNROLL \
  for (int tap = 0; tap < TAPS_X; ++tap)

// Of one vector of channels.
typedef struct {
  global const Stored* corner;
  global const Stored_side* taps;
  Index top;
} Tile;

// Only the inputs from `first` up to `end` exist. They reach `rows` rows of outputs.
INLINE void take_row(global const Stored* line, Index pitch, int first, int end, T padding, int rows,
                     const T weights[][TAPS_X], T sums[][COLUMNS]) {
  UNROLL
  for (int i = 0; i < SPAN; ++i, line += pitch) {
    HIDE(line);
    const T input = i >= first && i < end ? load(line, 1, W) : padding;
    EACH_TAP (r, tap) {
      const int from_first = i - tap * DILATION_X, c = from_first / STRIDE_X;
      if (r >= rows || from_first < 0 || from_first % STRIDE_X != 0 || c >= COLUMNS) continue;
      sums[r][c] = MAXIMUM ? RUNNING_MAX(sums[r][c], input) : sums[r][c] + input * weights[r][tap];
    }
  }
}

// The inputs that a row of outputs meets at its taps `first_tap` up to `end_tap`, for it and `rows` - 1 below it.
INLINE void take_rows(const DepthwiseNhwcParams* p, const Tile* tile, int first, int end, int row, int rows,
                      int first_tap, int end_tap, T sums[ROWS][COLUMNS]) {
  const T padding = OF_LEVELS ? (T)((S)p->zero) : NO_SUM;
  ROLLED
  for (int ty = first_tap; ty < end_tap; ++ty) {
    T weights TABLE(ROWS, TAPS_X);
    EACH_TAP (r, tx) {
      const int tap = (ty - r * STRIDE_Y) * TAPS_X + tx;
      weights[r][tx] = MAXIMUM || r >= rows ? C(0) : load_side(tile->taps + tap * p->channels, 1, W);
    }
    const Index down = row * STRIDE_Y + ty * DILATION_Y;
    if (tile->top + down >= 0 && tile->top + down < p->height) {
      take_row(tile->corner + down * p->width * p->channels, p->channels, first, end, padding, rows, weights,
               sums + row);
    } else if (OF_LEVELS) {
      take_row(tile->corner, 0, 0, 0, padding, rows, weights, sums + row);
    }
  }
}

// Tiles at the sides have loops of their own, so that the others test no column. In those, two rows of outputs also
// share the inputs that both meet.
INLINE void take_window(const DepthwiseNhwcParams* p, const Tile* tile, int first, int end, T sums[ROWS][COLUMNS]) {
  if (first > 0 || end < SPAN) {
    UNROLL
    for (int r = 0; r < ROWS; ++r) take_rows(p, tile, first, end, r, 1, 0, TAPS_Y, sums);
  } else if (ROWS == 2 && DILATION_Y == 1 && STRIDE_Y < TAPS_Y) {
    take_rows(p, tile, 0, SPAN, 0, 1, 0, STRIDE_Y, sums);
    take_rows(p, tile, 0, SPAN, 0, ROWS, STRIDE_Y, TAPS_Y, sums);
    take_rows(p, tile, 0, SPAN, ROWS - 1, 1, TAPS_Y - STRIDE_Y, TAPS_Y, sums);
  } else {
    UNROLL
    for (int r = 0; r < ROWS; ++r) take_rows(p, tile, 0, SPAN, r, 1, 0, TAPS_Y, sums);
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
      const Tile tile = {corner, taps + p.taps + channel, top};
      take_window(&p, &tile, first, end, sums);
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
