// The CPU style of a small window over each channel. A work-item takes `share` tiles. A tile is ROWS vectors of
// outputs, one above the other; a vector runs along a row, or with CHANNEL_LANES along the channels.

#define PADDING (MAXIMUM ? C(-INFINITY) : C(0))
#define SPAN ((ROWS - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y + 1)

typedef struct {
  global const Stored* plane;  // of x
  Index top, left;             // the first tap of the first output
  int rows, lanes;             // how many of each are in use
} Tile;

// One tap of a vector of outputs, reading nothing outside the image.
INLINE T read_guarded(const DepthwiseCpuParams* params, const Tile* tile, Index row, Index column) {
  const Index height = params->x.height, width = params->x.width;
  global const Stored* line = tile->plane + clamp(row, 0l, height - 1) * params->x.row;
#define TAP_AT(l) (line + clamp(column + (l) * STRIDE_X, 0l, width - 1) * params->x.column)
#if CHANNEL_LANES
  const bool inside = row >= 0 && row < height && column >= 0 && column < width;
  return inside ? load(TAP_AT(0), params->x.channel, tile->lanes) : PADDING;
#else
#define TAP_LANE(l) load_one(TAP_AT(l))
  const int first = clamp(-column, 0l, (Index)W * STRIDE_X);
  const int end = clamp(width - column, 0l, (Index)tile->lanes * STRIDE_X);
  const VEC(int) steps = LANES(int) * STRIDE_X;
  const T taps = where(mask((steps >= first) & (steps < end)), LANEWISE(S, TAP_LANE), PADDING);
  return row >= 0 && row < height ? taps : PADDING;
#endif
}

// Adds one tap to the tile's `outputs`; for the filter's gradient, adds all of the tile to that tap's `weight`.
INLINE void take(const Tile* tile, const T taps[ROWS], T outputs[ROWS], T* weight) {
  T sum = 0;
  UNROLL
  for (int r = 0; r < ROWS; ++r) {
    if (FILTER) outputs[r] += taps[r] * *weight;
    if (FILTER_GRAD && r < tile->rows) sum += taps[r] * outputs[r];
    if (MAXIMUM) outputs[r] = LARGER(taps[r], outputs[r]);
  }
  if (FILTER_GRAD) *weight += sum;
}

#if !CHANNEL_LANES && STRIDE_X <= 2
#define HAS_FAST_PATH 1
#define UNROLL_GUARDED ROLLED

// Loads whole vectors, even if they reach into neighbouring rows, and masks what is padding.
INLINE void apply_unguarded(const DepthwiseCpuParams* params, const Tile* tile, T outputs[ROWS],
                            T weights[TAPS_Y][TAPS_X]) {
  UNROLL
  for (int tx = 0; tx < TAPS_X; ++tx) {
    const Index column = tile->left + tx * DILATION_X;
    const int first = max(-column, 0l), end = min(params->x.width - column, (long)tile->lanes * STRIDE_X);
    const VEC(int) inside = (LANES(int) * STRIDE_X >= first) & (LANES(int) * STRIDE_X < end);
    T lines[SPAN];
    UNROLL
    for (int i = 0; i < SPAN; ++i) {
      const Index row = tile->top + i, clamped = clamp(row, 0l, params->x.height - 1);
      global const Stored* from = tile->plane + clamped * params->x.row + column;
      const T line = STRIDE_X == 1 ? load(from, 1, W) : (T)(load(from, 1, W).even, load(from + W, 1, W).even);
      lines[i] = where(mask(inside & -(row == clamped)), line, PADDING);
    }
    UNROLL
    for (int ty = 0; ty < TAPS_Y; ++ty) {
      T taps[ROWS];
      UNROLL
      for (int r = 0; r < ROWS; ++r) taps[r] = lines[r * STRIDE_Y + ty * DILATION_Y];
      take(tile, taps, outputs, &weights[ty][tx]);
    }
  }
}

INLINE bool within_tensor(const DepthwiseCpuParams* params, const Tile* tile, Index plane) {
  const Index top = clamp(tile->top, 0l, params->x.height - 1);
  const Index bottom = clamp(tile->top + SPAN - 1, 0l, params->x.height - 1);
  return params->x.column == 1 && plane + top * params->x.row + tile->left >= 0 &&
         plane + bottom * params->x.row + tile->left + (TAPS_X - 1) * DILATION_X + W * STRIDE_X <= params->x.end;
}
#else
#define HAS_FAST_PATH 0
#define UNROLL_GUARDED UNROLL
#endif

INLINE void apply_guarded(const DepthwiseCpuParams* params, const Tile* tile, T outputs[ROWS],
                          T weights[TAPS_Y][TAPS_X]) {
  UNROLL_GUARDED
  for (int tx = 0; tx < TAPS_X; ++tx) {
    UNROLL_GUARDED
    for (int ty = 0; ty < TAPS_Y; ++ty) {
      T taps[ROWS];
      UNROLL
      for (int r = 0; r < ROWS; ++r) {
        taps[r] = read_guarded(params, tile, tile->top + r * STRIDE_Y + ty * DILATION_Y, tile->left + tx * DILATION_X);
      }
      take(tile, taps, outputs, &weights[ty][tx]);
    }
  }
}

OUTLINE void run_item(long item, global const Stored* x, global Stored* y, global Stored_out* filter,
                      DepthwiseCpuParams params) {
  const Index units = params.units, chunks = params.chunks;
  const Index chunk = CHANNEL_LANES ? item / units : item % chunks;
  const Index channel = CHANNEL_LANES ? item % units * W : item / chunks;
  const int channels = CHANNEL_LANES ? lanes_for(params.channels - channel) : 1;
  const Index y_step = CHANNEL_LANES ? params.y.channel : params.y.column;
  const Index filter_step = CHANNEL_LANES ? params.filter.channel : 0;
  filter += params.filter.offset + channel * params.filter.channel + (FILTER_GRAD ? chunk * params.filter.batch : 0);
#define FILTER_AT(ty, tx) (filter + (ty) * params.filter.row + (tx) * params.filter.column)

  T weights TABLE(TAPS_Y, TAPS_X);
  UNROLL_GUARDED
  for (int ty = 0; ty < TAPS_Y; ++ty) {
    UNROLL
    for (int tx = 0; tx < TAPS_X; ++tx) {
      weights[ty][tx] = FILTER ? load_out(FILTER_AT(ty, tx), filter_step, channels) : C(0);
    }
  }

  const Index first = chunk * params.share, columns = params.columns, bands = params.bands;
  Index column = first % columns, band = first / columns % bands, image = first / columns / bands;
  for (Index left = min(params.share, params.tiles - first); left > 0; --left) {
    const Index out_x = column * (CHANNEL_LANES ? 1 : W), out_y = band * ROWS;
    const Index plane = image * params.x.batch + channel * params.x.channel;
    const Tile tile = {x + params.x.offset + plane, params.origin_y + out_y * STRIDE_Y,
                       params.origin_x + out_x * STRIDE_X, min((Index)ROWS, params.y.height - out_y),
                       CHANNEL_LANES ? channels : lanes_for(params.y.width - out_x)};
    global Stored* out = y + params.y.offset + image * params.y.batch + channel * params.y.channel +
                         out_y * params.y.row + out_x * params.y.column;
    T outputs[ROWS];
    UNROLL
    for (int r = 0; r < ROWS; ++r) {
      outputs[r] = PADDING;
      if (FILTER_GRAD && r < tile.rows) {
        outputs[r] = where(mask(LANES(int) < tile.lanes), load(out + r * params.y.row, y_step, tile.lanes), 0);
      }
    }
#if HAS_FAST_PATH
    if (within_tensor(&params, &tile, plane)) {
      apply_unguarded(&params, &tile, outputs, weights);
    } else
#endif
    {
      apply_guarded(&params, &tile, outputs, weights);
    }
    UNROLL
    for (int r = 0; r < ROWS; ++r) {
      if (!FILTER_GRAD && r < tile.rows) store(out + r * params.y.row, y_step, tile.lanes, outputs[r]);
    }
    if (++column < columns) continue;
    column = 0;
    if (++band < bands) continue;
    band = 0;
    ++image;
  }

#if FILTER_GRAD
  UNROLL_GUARDED
  for (int ty = 0; ty < TAPS_Y; ++ty) {
    UNROLL
    for (int tx = 0; tx < TAPS_X; ++tx) {
      const T sum = CHANNEL_LANES ? weights[ty][tx] : (T)(sum_of_lanes(weights[ty][tx]));
      store_out(FILTER_AT(ty, tx), filter_step, channels, sum);
    }
  }
#endif
}

KERNEL depthwise_cpu(global const Stored* x, global Stored* y, global Stored_out* filter, DepthwiseCpuParams params) {
  run_item(item_id(), x, y, filter, params);
}
