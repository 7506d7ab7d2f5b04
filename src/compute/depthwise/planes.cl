// Depthwise convolution of dense images whose rows are too short to fill a sector. A group brings a few whole planes
// into local memory. A work-item then has a strip of PLANE_ROWS outputs in one column, or for the filter's GRADIENT one
// column of taps at one column of dy.

#define ITEM ((uint)get_local_id(0))
#define TAPS (TAPS_Y * TAPS_X)
#define SPAN (PLANE_ROWS + TAPS_Y - 1)

// Macros, because Rusticl copies a kernel's argument to scratch memory if a function takes it.
#define PIXELS(of) ((uint)of.height * (uint)of.width)
#define STAGED(i, of) (i / PIXELS(of) * (uint)of.pitch + i % PIXELS(of))
#define EACH_PIXEL(i, of, planes) \
  ROLLED                          \
  for (uint i = ITEM; i < (planes) * PIXELS(of); i += GROUP)
#define STAGE(staged, from, of, first, planes) \
  EACH_PIXEL (i, of, planes) staged[STAGED(i, of)] = load_one(from + of.offset + ((first) * PIXELS(of) + i))
#define READ_COLUMN(values, count, staged, of, plane, top, column) \
  read_column(values, count, staged + (plane) * (uint)of.pitch, top, column, of.height, of.width)

INLINE void read_column(S* values, int count, local const S* plane, int top, int column, uint height, uint width) {
  UNROLL
  for (int i = 0; i < count; ++i) {
    values[i] = (uint)(top + i) < height && (uint)column < width ? plane[(top + i) * (int)width + column] : 0;
  }
}

#if !GRADIENT
KERNEL depthwise_planes(global const Stored* x, global const Stored* filter, global Stored_out* y, PlaneParams p) {
  local S pixels[STAGED_PIXELS], taps[STAGED_TAPS];
  const Index first = group_id() * (Index)p.share;
  const uint planes = min((Index)p.share, (Index)p.images * (Index)p.channels - first);
  STAGE(pixels, x, p.x, first, planes);
  ROLLED
  for (uint i = ITEM; i < planes * TAPS; i += GROUP) {
    const Index channel = (first + (Index)(i / TAPS)) % (Index)p.channels, ty = i % TAPS / TAPS_X, tx = i % TAPS_X;
    const Index at = channel * (Index)p.filter_channel + ty * (Index)p.filter_row + tx * (Index)p.filter_column;
    taps[i] = load_one(filter + p.filter_offset + at);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint width = p.y.width, bands = ((uint)p.y.height + PLANE_ROWS - 1) / PLANE_ROWS;
  const int column = ITEM % width, top = ITEM / width % bands * PLANE_ROWS, plane = ITEM / width / bands;
  S sums[PLANE_ROWS];
  UNROLL
  for (int r = 0; r < PLANE_ROWS; ++r) sums[r] = 0;
  ROLLED
  for (int tx = 0; tx < (plane < planes ? TAPS_X : 0); ++tx) {
    S inputs[SPAN];
    READ_COLUMN(inputs, SPAN, pixels, p.x, plane, (int)p.origin_y + top, (int)p.origin_x + column + tx);
    UNROLL
    for (int ty = 0; ty < TAPS_Y; ++ty) {
      const S weight = taps[plane * TAPS + ty * TAPS_X + tx];
      UNROLL
      for (int r = 0; r < PLANE_ROWS; ++r) sums[r] += inputs[r + ty] * weight;
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL
  for (int r = 0; r < PLANE_ROWS; ++r) {
    if (plane < planes && top + r < (int)p.y.height)
      pixels[plane * (uint)p.y.pitch + (top + r) * width + column] = sums[r];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_PIXEL (i, p.y, planes) store_one_out(y + p.y.offset + (first * PIXELS(p.y) + i), pixels[STAGED(i, p.y)]);
}
#else
// `partial` is dense [slices, channels, taps].
KERNEL depthwise_planes_filter_grad(global const Stored* x, global const Stored* dy, global Stored_out* partial,
                                    PlaneParams p) {
  local S pixels[STAGED_PIXELS], gradients[STAGED_PIXELS];
  const Index slice = (Index)group_id() % (Index)p.slices, first = (Index)group_id() / (Index)p.slices * (Index)p.share;
  const uint planes = min((Index)p.share, (Index)p.channels - first), width = p.y.width;
  const int column = ITEM % width, tx = ITEM / width % TAPS_X, plane = ITEM / width / TAPS_X;
  S sums[TAPS_Y];
  UNROLL
  for (int ty = 0; ty < TAPS_Y; ++ty) sums[ty] = 0;
  Index image = slice;
  ROLLED
  do {  // PoCL miscompiles barriers in loops that may be skipped
    STAGE(pixels, x, p.x, image * (Index)p.channels + first, planes);
    STAGE(gradients, dy, p.y, image * (Index)p.channels + first, planes);
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED
    for (int top = 0; top < (plane < planes ? (int)p.y.height : 0); top += PLANE_ROWS) {
      S inputs[SPAN], strip[PLANE_ROWS];
      READ_COLUMN(inputs, SPAN, pixels, p.x, plane, (int)p.origin_y + top, (int)p.origin_x + column + tx);
      READ_COLUMN(strip, PLANE_ROWS, gradients, p.y, plane, top, column);
      UNROLL
      for (int r = 0; r < PLANE_ROWS; ++r) {
        if (top + r >= (int)p.y.height) continue;  // a zero would turn an infinite input into NaN
        UNROLL
        for (int ty = 0; ty < TAPS_Y; ++ty) sums[ty] += inputs[r + ty] * strip[r];
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    image += (Index)p.slices;
  } while (image < (Index)p.images);

  UNROLL
  for (int ty = 0; ty < TAPS_Y; ++ty) pixels[ty * (GROUP + 1) + ITEM] = sums[ty];
  barrier(CLK_LOCAL_MEM_FENCE);
  ROLLED
  for (uint i = ITEM; i < planes * TAPS; i += GROUP) {
    local const S* columns = pixels + i % TAPS / TAPS_X * (GROUP + 1) + (i / TAPS * TAPS_X + i % TAPS_X) * width;
    S sum = 0;
    ROLLED
    for (uint c = 0; c < width; ++c) sum += columns[c];
    store_one_out(partial + p.filter_offset + ((slice * (Index)p.channels + first) * TAPS + i), sum);
  }
}
#endif
