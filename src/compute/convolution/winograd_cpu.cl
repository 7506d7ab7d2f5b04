// What the CPU's kernels share: the transforms of a square of vectors of channels, and moving lines of those.

// The large tile's 36 addresses would not fit the registers.
#if TILE == 2
#define UNROLL_IF_SMALL UNROLL
#else
#define UNROLL_IF_SMALL ROLLED
#endif

#if INWARDS
// Stages `count` pixels that lie `step` apart, and asks for those `ahead` of them. Whole vectors are read wherever the
// tensor has them, and their excess is ignored.
INLINE void read_line(global const Stored* pixels, const WinogradImages* images, long at, long step, int lanes,
                      int count, long ahead, T* to) {
  const long channel = images->channel;
  int i = 0;
  const long room = step == 1 && channel > 0 ? images->end - at - (W - 1) * channel : 0;
  ROLLED
  for (; i + 1 < count && i + W <= room; i += W) {
    T rows[W];
    global const Stored* from = pixels + at + i;
    UNROLL
    for (int l = 0; l < W; ++l, from += channel) {
      PREFETCH(from + ahead);
      rows[l] = load(from, 1, W);
    }
    transpose(rows);
    UNROLL
    for (int l = 0; l < W; ++l)
      if (i + l < count) to[i + l] = rows[l];
  }
  ROLLED
  for (; i < count; ++i) {
    global const Stored* from = pixels + at + i * step;
    to[i] = lanes == W ? load(from, channel, W) : load(from, channel, lanes);
  }
}

// Points are float32 whatever the pixels are, unless the weights are in pairs.
#if OF_BFLOAT16
typedef ushort Point;
#define store_point(p, x) store_ushort(p, 1, W, to_bfloat16(x))
#elif OF_LEVELS
typedef ushort Point;
#define store_point(p, x) store_ushort(p, 1, W, CONVERT(ushort, CONVERT(int, x)))
#else
typedef uint Point;
#define store_point(p, x) store_uint(p, 1, W, AS(uint, x))
#endif

// Transforms the columns of a square whose rows have been.
INLINE void store_points(const T halfway[SIDE * IN_BOX], global Point* points, long plane) {
  UNROLL_IF_SMALL
  for (int x = 0; x < SIDE; ++x) {
    T line[SIDE];
    to_points(halfway + IN_BOX * x, line, 1);
    UNROLL
    for (int y = 0; y < SIDE; ++y) {
      PREFETCH(points + (SIDE * y + x) * plane + 2 * W);
      store_point(points + (SIDE * y + x) * plane, line[y]);
    }
  }
}

INLINE void transform_in(const T* staged, int pitch, global Point* points, long plane) {
  T halfway[SIDE * IN_BOX];
  UNROLL
  for (int y = 0; y < IN_BOX; ++y) to_points(staged + y * pitch, halfway + y, IN_BOX);
  store_points(halfway, points, plane);
}
#endif

#if OUTWARDS
// Transforms the columns, and leaves the rows. Returns the sum of the points' sizes.
INLINE T load_points(global const Stored* points, long plane, T halfway[BOX * SIDE]) {
  T size = 0;
  UNROLL_IF_SMALL
  for (int x = 0; x < SIDE; ++x) {
    T line[SIDE];
    UNROLL
    for (int y = 0; y < SIDE; ++y) {
      PREFETCH(points + (SIDE * y + x) * plane + 2 * W);
      line[y] = load(points + (SIDE * y + x) * plane, 1, W);
      size += fabs(line[y]);
    }
    from_points(line, halfway + x, SIDE);
  }
  return size;
}

INLINE T transform_out(global const Stored* points, long plane, T* staged, int pitch) {
  T halfway[BOX * SIDE];
  const T size = load_points(points, plane, halfway);
  UNROLL
  for (int y = 0; y < BOX; ++y) from_points(halfway + SIDE * y, staged + y * pitch, 1);
  return size;
}

// Stores `count` staged pixels of a line, or adds them to what is there. Returns the sum of what it stores.
INLINE T write_line(const T* from, global Stored_out* to, long channel, long step, int lanes, int count, bool adds) {
  T total = 0;
  int i = 0;
  // The last vector overlaps the one before, unless that would add twice.
  ROLLED
  for (; step == 1 && lanes == W && count >= W && i + (OF_FILTER ? W : 1) <= count; i += W) {
    const int first = min(i, count - W);
    T rows[W];
    UNROLL
    for (int l = 0; l < W; ++l) rows[l] = from[first + l];
    transpose(rows);
    UNROLL
    for (int l = 0; l < W; ++l) {
      global Stored_out* line = to + l * channel + first;
      PREFETCH(line + (OF_FILTER ? 4 : 1) * W * channel);
      if (adds) rows[l] += load_out(line, 1, W);
      store_out(line, 1, W, rows[l]);
    }
    UNROLL
    for (int l = 0; l < W; l += 4) total += (rows[l] + rows[l + 1]) + (rows[l + 2] + rows[l + 3]);
  }
  ROLLED
  for (; i < count; ++i) {
    global Stored_out* pixel = to + i * step;
    const T sum = adds ? load_out(pixel, channel, lanes) + from[i] : from[i];
    store_out(pixel, channel, lanes, sum);
    total += sum;
  }
  return total;
}
#endif
