// The CPU style: a task takes a tile of ROWS x COLUMNS outputs through all the channels. Each input of a row is loaded
// once, for all the outputs that it reaches.

#define SPAN ((COLUMNS - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1)
#define PADDING (MAXIMUM ? C(-INFINITY) : C(0))
#define EACH_OUTPUT(r, c) UNROLL for (int r = 0; r < ROWS; ++r) UNROLL for (int c = 0; c < COLUMNS; ++c)

// Only the inputs from `first` up to `end` exist.
INLINE void take_row(global const Stored* line, Index pitch, int first, int end, const T weights[TAPS_X],
                     T sums[COLUMNS]) {
  UNROLL for (int i = 0; i < SPAN; ++i) {
    const T input = i >= first && i < end ? load(line + i * pitch, 1, W) : PADDING;
    UNROLL for (int tap = 0; tap < TAPS_X; ++tap) {
      const int from_first = i - tap * DILATION_X, c = from_first / STRIDE_X;
      if (from_first < 0 || from_first % STRIDE_X != 0 || c >= COLUMNS) continue;
      sums[c] = MAXIMUM ? LARGER(input, sums[c]) : sums[c] + input * weights[tap];
    }
  }
}

KERNEL depthwise_nhwc(global const Stored* x, global const Stored* taps, global Stored_out* y, DepthwiseNhwcParams p EPILOGUE_PARAMETERS, Tasks tasks) {
  const Epilogue epilogue = EPILOGUE;
  const Index channels = p.channels, width = p.width, out_width = p.out_width;
  y += p.y;
  EACH_TASK (task, tasks) {
    const Index band = task / p.across, image = band / p.down;
    const Index out_y = (band - image * p.down) * ROWS, out_x = (task - band * p.across) * COLUMNS;
    const Index top = p.top + out_y * STRIDE_Y, left = p.left + out_x * STRIDE_X;
    const int first = clamp(-left, (Index)0, (Index)SPAN), end = clamp(width - left, (Index)0, (Index)SPAN);
    const int rows = min(p.out_height - out_y, (Index)ROWS), columns = min(out_width - out_x, (Index)COLUMNS);
    ROLLED for (Index next = 0; next < channels; next += W) {
      const Index channel = min(next, channels - W);  // the last vector overlaps the one before
      T sums TABLE(ROWS, COLUMNS);
      EACH_OUTPUT (r, c) sums[r][c] = PADDING;
      ROLLED for (int ty = 0; ty < TAPS_Y; ++ty) {
        T weights[TAPS_X];
        UNROLL for (int tx = 0; tx < TAPS_X; ++tx) {
          weights[tx] = MAXIMUM ? C(0) : load(taps + p.taps + (ty * TAPS_X + tx) * channels + channel, 1, W);
        }
        UNROLL for (int r = 0; r < ROWS; ++r) {
          const Index row = top + r * STRIDE_Y + ty * DILATION_Y;
          if (row < 0 || row >= p.height || r >= rows) continue;
          global const Stored* line = x + p.x + ((image * p.height + row) * width + left) * channels + channel;
          if (first == 0 && end == SPAN) {
            take_row(line, channels, 0, SPAN, weights, sums[r]);
          } else {
            take_row(line, channels, first, end, weights, sums[r]);
          }
          if (ty < TAPS_Y - STRIDE_Y) continue;
          UNROLL for (int i = 0; i < COLUMNS * STRIDE_X; ++i) PREFETCH_FAR(line + (SPAN + i) * channels);
        }
      }
      T spilled TABLE(ROWS, COLUMNS);  // a copy, so that `sums` itself can stay in registers
      EACH_OUTPUT (r, c) spilled[r][c] = sums[r][c];
      ROLLED for (int r = 0; r < ROWS; ++r) {
        ROLLED for (int c = 0; c < COLUMNS; ++c) {
          if (r >= rows || c >= columns) continue;
          const Index at = ((image * p.out_height + out_y + r) * out_width + out_x + c) * channels + channel;
          PREFETCH_FAR(y + at + COLUMNS * channels);
          store_out(y + at, 1, W, finish(&epilogue, spilled[r][c], at, channel, W));
        }
      }
    }
  }
}
