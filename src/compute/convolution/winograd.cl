// What both kernel styles share of Winograd's transforms. A tile of TILE x TILE outputs has SIDE x SIDE points, and
// each point has a plane. The kernels take a square of IN_BOX x IN_BOX pixels INWARDS to the points, or the points
// OUTWARDS to one of BOX x BOX, or do both.
//
// The points along an axis are 0, +-NEAR, +-FAR and infinity, which round less than the usual 1 and 2. The small tile
// has no FAR. With tiles OF_LEVELS nothing rounds: the points are 1 and 2, and the products are integers.

#define SIDE (TILE + 2)
#if OF_LEVELS
#define NEAR 1.0f
#define FAR 2.0f
#else
#define NEAR (TILE == 2 ? 1.0f : WINOGRAD_NEAR)
#define FAR WINOGRAD_FAR
#endif
#define OF_FILTER (BOX == 3)
#define IN_BOX (OUTWARDS ? SIDE : BOX)

// A CPU transforms a vector of channels at a time. On a GPU that would take too many registers.
#if CPU_STYLE
typedef T Value;
#else
typedef S Value;
#endif

#define POWER(p, n) (((n) > 0 ? (p) : 1.0f) * ((n) > 1 ? (p) : 1.0f) * ((n) > 2 ? (p) : 1.0f))

// For the filter, one over the product of a point's distances to the others.
#define AT_ZERO (OF_FILTER && TILE == 4 ? 1 / (NEAR * NEAR * FAR * FAR) : 1.0f)
#define AT_PAIR(p, other) (!OF_FILTER ? 1.0f : TILE == 2 ? 0.5f : 1 / (2 * p * p * (p * p - other * other)))

#if INWARDS && IN_BOX == SIDE
// Lavin and Gray's B transposed.
INLINE void to_points(const Value d[SIDE], Value* out, int step) {
#if TILE == 2
  out[0] = d[0] - d[2];
  out[step] = d[2] + d[1];
  out[2 * step] = d[2] - d[1];
  out[3 * step] = d[3] - d[1];
#else
  const Value even_near = d[4] - FAR * FAR * d[2], odd_near = d[3] - FAR * FAR * d[1];
  const Value even_far = d[4] - NEAR * NEAR * d[2], odd_far = d[3] - NEAR * NEAR * d[1];
  out[0] = NEAR * NEAR * FAR * FAR * d[0] + (d[4] - (NEAR * NEAR + FAR * FAR) * d[2]);
  out[step] = even_near + NEAR * odd_near;
  out[2 * step] = even_near - NEAR * odd_near;
  out[3 * step] = even_far + FAR * odd_far;
  out[4 * step] = even_far - FAR * odd_far;
  out[5 * step] = NEAR * NEAR * FAR * FAR * d[1] + (d[5] - (NEAR * NEAR + FAR * FAR) * d[3]);
#endif
}

#elif INWARDS
// Lavin and Gray's G for a filter, and A for a gradient: the values of a polynomial at the points.
INLINE void to_points(const Value c[BOX], Value* out, int step) {
  out[0] = AT_ZERO * c[0];
  UNROLL
  for (int pair = 0; pair < TILE / 2; ++pair) {
    const float p = pair == 0 ? NEAR : FAR, scale = pair == 0 ? AT_PAIR(NEAR, FAR) : AT_PAIR(FAR, NEAR);
    const Value even = scale * (BOX > 2 ? c[0] + p * p * c[2 % BOX] : c[0]);
    const Value odd = BOX > 3 ? c[1] + p * p * c[3 % BOX] : c[1];
    out[(2 * pair + 1) * step] = even + scale * p * odd;
    out[(2 * pair + 2) * step] = even - scale * p * odd;
  }
  out[(SIDE - 1) * step] = c[BOX - 1];
}
#endif

#if OUTWARDS && OF_LEVELS
// 24 times the transpose of A, modulo 2^32, for the points of whole_points() in int8.cc.
INLINE void from_points(const T bits[SIDE], T* out, int step) {
  VEC(uint) m[SIDE];
  UNROLL
  for (int i = 0; i < SIDE; ++i) m[i] = AS(uint, bits[i]);
  const VEC(uint) even_near = m[1] + m[2], odd_near = m[1] - m[2], even_far = m[3] + m[4], odd_far = m[3] - m[4];
  out[0] = AS(float, m[0] + even_near + even_far);
  out[step] = AS(float, odd_near + 2 * odd_far);
  out[2 * step] = AS(float, even_near + 4 * even_far);
  out[3 * step] = AS(float, odd_near + 8 * odd_far + 4 * m[5]);
}

// Both axes leave a factor of 9 * 64. The product with the inverse of 9 is exact, so a sum may have 26 bits.
#define SUM_OF(bits) CONVERT(float, AS(int, AS(uint, bits) * 0x38e38e39u) >> 6)

#elif OUTWARDS
#define SUM_OF(result) (result)

// The transposes of G and A.
INLINE void from_points(const Value m[SIDE], Value* out, int step) {
  UNROLL
  for (int i = 0; i < BOX; ++i) {
    Value sum = i == 0 ? AT_ZERO * m[0] : i == BOX - 1 ? m[SIDE - 1] : (Value)(-0.0f);
    UNROLL
    for (int pair = 0; pair < TILE / 2; ++pair) {
      const float weight = pair == 0 ? AT_PAIR(NEAR, FAR) * POWER(NEAR, i) : AT_PAIR(FAR, NEAR) * POWER(FAR, i);
      sum += weight * (i % 2 == 0 ? m[2 * pair + 1] + m[2 * pair + 2] : m[2 * pair + 1] - m[2 * pair + 2]);
    }
    out[i * step] = sum;
  }
}
#endif

#if OUTWARDS
// The transforms spread a NaN or infinity over a tile, and turn infinity into NaN. The large tile also spreads the
// rounding error of a huge pixel, such as one that stands for "no data". Such results are summed again directly.
#define REPAIR_PARAMETERS , global const Stored_side *all_x, global const Stored_tap *all_weights, WinogradTerms terms
#define REPAIR_ARGUMENTS , all_x, all_weights, terms

// PACKED weights are words: of float32, or of the bfloat16 pair for two steps k of the depth.
#if PACKED
typedef Stored Stored_tap;
#define load_tap load
#else
typedef Stored_side Stored_tap;
#define load_tap load_side
#endif

#if OF_BFLOAT16
#define WORD_OF(k) ((k) / 2)
#define TERM_OF(word, k) AS(float, (k) % 2 == 0 ? AS(uint, word) << 16 : AS(uint, word) & 0xffff0000u)
#define POINT_ROUNDING 0x1p-8f
#else
#define WORD_OF(k) (k)
#define TERM_OF(word, k) (word)
#define POINT_ROUNDING 0x1p-23f
#endif

// In the small tile, a pixel meets only the results of its own windows. A filter's gradient has all pixels in them.
#define SPREADS_ROUNDING (BOX == 4)

// The sum and the least of the sizes of a tile's results.
typedef struct {
  Value total, least;
} Sizes;

INLINE void start_sizes(Sizes* sizes) { sizes->total = 0, sizes->least = INFINITY; }

INLINE void add_size(Sizes* sizes, Value result) {
  const Value size = fabs(result);
  sizes->total += size;
  sizes->least = size < sizes->least ? size : sizes->least;
}

// Above 0 if rounding at the size `total` would take half the digits of a result of the size `least`, or of 1. In an
// ordinary tile the ratio is below 200, but one result may be small by chance, so several channels must agree.
INLINE Value excess_of(Value total, Value least) { return total * 0x1p-12f - (least > 1 ? least : (Value)(1)); }

// A filter's gradient is lost if its points cancel, as when a huge pixel meets only zeros. A NaN has it summed again.
INLINE void mark_cancelled(Value taps[BOX * BOX], Value size_of_points) {
  Sizes sizes;
  start_sizes(&sizes);
  UNROLL
  for (int i = 0; i < BOX * BOX; ++i) add_size(&sizes, taps[i]);
  const Value mark = excess_of(size_of_points, sizes.total) > 0 ? (Value)(NAN) : (Value)(0);
  UNROLL
  for (int i = 0; i < BOX * BOX; ++i) taps[i] += mark;
}

// Of `lanes` channels. A GPU has one.
#define LOAD_CHANNELS(load, p, step, lanes) load(p, CPU_STYLE ? step : 0, lanes)

// A PACKED filter has only its points. Along each axis the first tap follows from the point 0, the last from infinity,
// and the middle one from the difference of +-NEAR.
INLINE T tap_at(global const Stored_tap* weights, const WinogradFactor* strides, Index k, Index i, Index j, int lanes) {
  weights += WORD_OF(k) * strides->depth;
  const Index row = strides->row, column = strides->column;
  if (!PACKED) return LOAD_CHANNELS(load_tap, weights + i * row + j * column, strides->channel, lanes);
#define POINT_OF(tap) ((tap) == 2 ? SIDE - 1 : (tap))
#define FACTOR_OF(tap) \
  (TILE == 2 ? 1.0f : (tap) == 0 ? NEAR * NEAR * FAR * FAR : (tap) == 1 ? NEAR * (NEAR * NEAR - FAR * FAR) : 1.0f)
  T sum = 0, size = 0;
  ROLLED
  for (int y = 0; y <= (i == 1); ++y) {
    ROLLED
    for (int x = 0; x <= (j == 1); ++x) {
      const T word = LOAD_CHANNELS(load_tap, weights + (POINT_OF(i) + y) * row + (POINT_OF(j) + x) * column, 1, lanes);
      const T point = TERM_OF(word, k);
      sum += x == y ? point : -point;
      size += fabs(point);
    }
  }
  return where(fabs(sum) < size * POINT_ROUNDING, 0, sum * (FACTOR_OF(i) * FACTOR_OF(j)));  // a tap of 0 must stay 0
}

// Adds results by the definition to `total`. The padding's zeros are multiplied too. Nothing can follow a NaN, so a
// tensor that is full of them costs little.
INLINE T sum_directly(T total, global const Stored_side* x, global const Stored_tap* weights, const WinogradTerms* t,
                      Index top, Index left, int lanes) {
  ROLLED
  for (Index k = 0; k < t->depth && any(total == total); ++k, x += t->x.depth) {
    ROLLED
    for (Index i = 0; i < t->rows; ++i) {
      T sum = 0;
      ROLLED
      for (Index j = 0; j < t->columns; ++j) {
        const Index row = top + (Index)t->top + i, column = left + (Index)t->left + j;
        const bool inside = row >= 0 && row < (Index)t->height && column >= 0 && column < (Index)t->width;
        global const Stored_side* pixel = x + row * (Index)t->x.row + column * (Index)t->x.column;
        sum += (inside ? LOAD_CHANNELS(load_side, pixel, OF_FILTER ? t->x.channel : 0, lanes) : C(0)) *
               tap_at(weights, &t->weights, k, i, j, lanes);
      }
      total += sum;
    }
  }
  return total;
}

// A part of the results that a work-item has stored.
typedef struct {
  Index image, channel, channels, top, left, rows, columns;
} Region;

// Sums a region again: `wholly`, or else what is not finite. The latter cannot be told after an epilogue.
INLINE void repair(global Stored_out* pixels, const WinogradImages* images, const Region* region, bool wholly,
                   const Epilogue* epilogue, global const Stored_side* x, global const Stored_tap* weights,
                   const WinogradTerms* t) {
  const Index end = region->channel + region->channels, step = CPU_STYLE ? images->channel : 0;
  x += t->x.offset + region->image * t->x.image;
  weights += t->weights.offset + region->image * t->weights.image;
  ROLLED
  for (Index channel = region->channel, lanes = 0; channel < end; channel += lanes) {
    const Index panel = PACKED ? channel / (Index)t->panel_width : 0,
                in_panel = channel - panel * (Index)t->panel_width;
    lanes = CPU_STYLE ? lanes_for(min(end - channel, (Index)t->panel_width - in_panel)) : 1;
    ROLLED
    for (Index top = region->top; top < region->top + region->rows; ++top) {
      ROLLED
      for (Index left = region->left; left < region->left + region->columns; ++left) {
        const Index pixel = region->image * (Index)images->image + channel * (Index)images->channel +
                            top * (Index)images->row + left * (Index)images->column;
        const T stored = wholly ? C(NAN) : load_out(pixels + pixel, step, lanes);
        const T sum = sum_directly(where(isfinite(stored), NAN, 0), x + channel * t->x.channel,
                                   weights + panel * t->panel + in_panel * t->weights.channel, t, top, left, lanes);
        store_out(pixels + pixel, step, lanes,
                  where(isfinite(stored), stored, finish(epilogue, sum, pixel, channel, lanes)));
      }
    }
  }
}
#endif
