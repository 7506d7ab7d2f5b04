// Moves some lines between a tensor and a group's memory, where point i of line l is element i * lines + l. On a CPU
// the lines are the lanes of one element.

#if CPU_STYLE
typedef T Lanes;
#define ITEM 0
#define ELEMENTS_ACROSS(lines) 1
#define SPREAD(element) (element)
#else
typedef S Lanes;
#define ITEM ((int)get_local_id(0))
#define ELEMENTS_ACROSS(lines) (lines)
// Where an element lies. Stages write with strides that are powers of two, which this spreads over the banks.
#define SPREAD(element) ((element) ^ ((element) >> 4 & 3) * 5)
#endif

#if CPU_STYLE
typedef struct {
  Lanes re, im;
} Complex;
#else
// A vector moves in one instruction.
typedef JOIN(S, 2) Complex;
#define re s0
#define im s1
#endif

INLINE Complex complex_of(Lanes re, Lanes im) {
  Complex z;
  z.re = re, z.im = im;
  return z;
}

// In reals, as is the step.
INLINE Index start_of(const FftLines* layout, Index line) {
  const Index own = line / (Index)layout->repeats, block = own / (Index)layout->columns;
  return 2 * (block * (Index)layout->block + (own - block * (Index)layout->columns));
}

#if CPU_STYLE

// Returns whether they are neighbours. Spare lanes repeat the last line.
INLINE bool find_lines(Index starts[W], const FftLines* layout, Index first, int lines) {
  bool neighbours = true;
  ROLLED
  for (int l = 0; l < W; ++l) {
    starts[l] = layout->offset + start_of(layout, first + min(l, lines - 1));
    neighbours &= starts[l] == starts[0] + 2 * l;
  }
  return neighbours;
}

INLINE void read_lines(Complex* to, global const S* x, const FftLines* layout, Index first, int lines) {
  Index starts[W];
  const bool neighbours = find_lines(starts, layout, first, lines);
  const Index step = 2 * layout->columns;
  int i = 0;
  for (; step == 2 && i + W / 2 <= layout->points; i += W / 2) {
    T rows[W];
    UNROLL
    for (int l = 0; l < W; ++l) rows[l] = MOVE_IN(global, S, x + starts[l] + 2 * i);
    transpose(rows);
    UNROLL
    for (int j = 0; j < W / 2; ++j) to[i + j] = complex_of(rows[2 * j], rows[2 * j + 1]);
  }
  for (; neighbours && i < layout->points; ++i) {
    const T low = MOVE_IN(global, S, x + starts[0] + i * step), high = MOVE_IN(global, S, x + starts[0] + i * step + W);
    to[i] = complex_of((T)(low.even, high.even), (T)(low.odd, high.odd));
  }
#define REAL_PART(l) x[starts[l] + i * step]
#define IMAGINARY_PART(l) x[starts[l] + i * step + 1]
  ROLLED
  for (; i < layout->points; ++i) to[i] = complex_of(LANEWISE(S, REAL_PART), LANEWISE(S, IMAGINARY_PART));
}

INLINE void write_lines(global S* y, const Complex* from, const FftLines* layout, Index first, int lines, S scale) {
  Index starts[W];
  const bool neighbours = find_lines(starts, layout, first, lines);
  const Index step = 2 * layout->columns;
  int i = 0;
  for (; step == 2 && i + W / 2 <= layout->points; i += W / 2) {
    T rows[W];
    UNROLL
    for (int j = 0; j < W / 2; ++j) rows[2 * j] = from[i + j].re, rows[2 * j + 1] = from[i + j].im;
    transpose(rows);
    UNROLL
    for (int l = 0; l < W; ++l) MOVE_OUT(global, S, y + starts[l] + 2 * i, rows[l] * scale);
  }
  ROLLED
  for (; i < layout->points; ++i) {
    const T re = from[i].re * scale, im = from[i].im * scale;
    if (neighbours) {
      T low = 0, high = 0;
      low.even = re.lo, low.odd = im.lo, high.even = re.hi, high.odd = im.hi;
      MOVE_OUT(global, S, y + starts[0] + i * step, low);
      MOVE_OUT(global, S, y + starts[0] + i * step + W, high);
      continue;
    }
    UNROLL
    for (int l = 0; l < W; ++l) {
      y[starts[l] + i * step] = LANE_OF(S, re, l), y[starts[l] + i * step + 1] = LANE_OF(S, im, l);
    }
  }
}

#else

// Neighbouring work-items take neighbouring addresses. Returns the element.
INLINE int find_point(Index* address, const FftLines* layout, Index first, int lines, int number) {
  const int inner = layout->columns == 1 ? (int)layout->points : lines, major = number / inner;
  const int point = layout->columns == 1 ? number - major * inner : major;
  const int line = layout->columns == 1 ? major : number - major * inner;
  *address = start_of(layout, first + line) + 2 * point * (Index)layout->columns;
  return point * lines + line;
}

INLINE void read_lines(local Complex* to, global const S* x, const FftLines* layout, Index first, int lines) {
  x += layout->offset;
  const bool is_aligned = layout->offset % 2 == 0;
  ROLLED
  for (int i = ITEM; i < lines * (int)layout->points; i += GROUP) {
    Index address;
    const int element = find_point(&address, layout, first, lines, i);
    to[SPREAD(element)] = is_aligned ? *(global const Complex*)(x + address) : complex_of(x[address], x[address + 1]);
  }
}

INLINE void write_lines(global S* y, local const Complex* from, const FftLines* layout, Index first, int lines,
                        S scale) {
  y += layout->offset;
  ROLLED
  for (int i = ITEM; i < lines * (int)layout->points; i += GROUP) {
    Index address;
    const int element = find_point(&address, layout, first, lines, i);
    const Complex z = from[SPREAD(element)] * scale;
    if (layout->offset % 2 == 0) {
      *(global Complex*)(y + address) = z;
    } else {
      y[address] = z.re, y[address + 1] = z.im;
    }
  }
}

#endif
