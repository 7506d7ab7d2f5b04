// A group transforms some lines by Stockham's algorithm, between two arrays of POINTS elements in its own memory.
// `roots` has the 2 * length roots of unity, with the transform's sign. A GPU would gather an even stage's twiddles
// from all over those, so it finds them in order after them: that of input j and output k at j * done + k.

#if CPU_STYLE
INLINE Complex plus(Complex a, Complex b) { return complex_of(a.re + b.re, a.im + b.im); }
INLINE Complex minus(Complex a, Complex b) { return complex_of(a.re - b.re, a.im - b.im); }
INLINE Complex times(Complex a, Complex b) { return complex_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); }
INLINE Complex times_real(Complex a, Lanes x) { return complex_of(a.re * x, a.im * x); }
INLINE Complex times_imaginary(Complex a, Lanes x) { return complex_of(-a.im * x, a.re * x); }
INLINE Complex root(global const S* roots, int i) { return complex_of(roots[2 * i], roots[2 * i + 1]); }
#else
// Whole vectors, so that the compiler does not split their loads.
INLINE Complex plus(Complex a, Complex b) { return a + b; }
INLINE Complex minus(Complex a, Complex b) { return a - b; }
INLINE Complex times_real(Complex a, S x) { return a * x; }
INLINE Complex times_imaginary(Complex a, S x) { return a.s10 * complex_of(-x, x); }
INLINE Complex times(Complex a, Complex b) { return a * b.s00 + times_imaginary(a, 1) * b.s11; }
INLINE Complex root(global const S* roots, int i) { return ((global const Complex*)roots)[i]; }
#endif

// A stage joins `radix` transforms of length `done` into one.
typedef struct {
  int length, across, done, radix;
} Stage;

#define LARGEST_BUTTERFLY 7

// The transform of length `radix`, in place. Root `turn` is its first.
INLINE void butterfly(Complex z[LARGEST_BUTTERFLY], int radix, global const S* roots, int turn, S sign) {
  if (radix == 2) {
    const Complex sum = plus(z[0], z[1]);
    z[1] = minus(z[0], z[1]), z[0] = sum;
  } else if (radix == 4) {
    const Complex a = plus(z[0], z[2]), b = minus(z[0], z[2]), c = plus(z[1], z[3]);
    const Complex d = times_imaginary(minus(z[1], z[3]), sign);
    z[0] = plus(a, c), z[1] = plus(b, d), z[2] = minus(a, c), z[3] = minus(b, d);
  } else {
    // Opposite inputs meet conjugate roots, and so do opposite outputs.
    Complex sums[LARGEST_BUTTERFLY / 2], differences[LARGEST_BUTTERFLY / 2];
    const Complex first = z[0];
    UNROLL
    for (int j = 1; j <= radix / 2; ++j) {
      sums[j - 1] = plus(z[j], z[radix - j]), differences[j - 1] = minus(z[j], z[radix - j]);
      z[0] = plus(z[0], sums[j - 1]);
    }
    UNROLL
    for (int f = 1; f <= radix / 2; ++f) {
      Complex even = first, odd = complex_of(0, 0);
      UNROLL
      for (int j = 1; j <= radix / 2; ++j) {
        const Complex w = root(roots, j * f % radix * turn);
        even = plus(even, times_real(sums[j - 1], w.re)), odd = plus(odd, times_imaginary(differences[j - 1], w.im));
      }
      z[f] = plus(even, odd), z[radix - f] = minus(even, odd);
    }
  }
}

INLINE void butterflies(SHARED Complex* to, SHARED const Complex* from, const Stage* stage, int radix,
                        global const S* roots, S sign) {
  const int count = stage->length / radix * stage->across, run = stage->done * stage->across;
  const int turn = 2 * stage->length / radix, pace = turn / stage->done;
  int within = -1;
  ROLLED
  for (int i = ITEM; i < count; i += GROUP) {
    within = !CPU_STYLE ? i % run : within + 1 == run ? 0 : within + 1;
    const int k = within / stage->across;
    Complex z[LARGEST_BUTTERFLY];
    z[0] = from[SPREAD(i)];
    UNROLL
    for (int j = 1; j < radix; ++j)
      z[j] = times(from[SPREAD(i + j * count)],
                   root(roots, CPU_STYLE || radix % 2 != 0 ? j * k * pace : 2 * stage->length + j * stage->done + k));
    butterfly(z, radix, roots, turn, sign);
    UNROLL
    for (int j = 0; j < radix; ++j) to[SPREAD((i - within) * radix + within + j * run)] = z[j];
  }
}

// For a larger prime, each output is a sum over its inputs.
INLINE void direct_sums(SHARED Complex* to, SHARED const Complex* from, const Stage* stage, global const S* roots) {
  const int count = stage->length / stage->radix * stage->across, run = stage->done * stage->across;
  const int period = 2 * stage->length, pace = period / (stage->radix * stage->done);
  ROLLED
  for (int i = ITEM; i < count * stage->radix; i += GROUP) {
    const int joined = i / (run * stage->radix), within = i - joined * run * stage->radix;
    const int first = joined * run + within % run, step = within / stage->across * pace;
    Complex sum = from[SPREAD(first)];
    ROLLED
    for (int j = 1, angle = step; j < stage->radix; ++j, angle += angle + step < period ? step : step - period) {
      sum = plus(sum, times(from[SPREAD(first + j * count)], root(roots, angle)));
    }
    to[SPREAD(i)] = sum;
  }
}

// Multiplies point i of each line by the i-th power of its twiddle. `squares` has the powers 1, 2, 4 and so on.
INLINE void twist(SHARED Complex* points, SHARED const Complex* squares, const Stage* stage) {
  ROLLED
  for (int i = ITEM; i < stage->length * stage->across; i += GROUP) {
    const int power = i / stage->across, line = i - power * stage->across;
    Complex z = points[SPREAD(i)];
    ROLLED
    for (int left = power; left != 0; left &= left - 1) {
      z = times(z, squares[SPREAD((31 - clz(left & -left)) * stage->across + line)]);
    }
    points[SPREAD(i)] = z;
  }
}

// Reals are transformed as half as many complex numbers. This turns that transform into twice their own, or with
// `inverse`, theirs into that.
INLINE void untangle(SHARED Complex* to, SHARED const Complex* from, const Stage* stage, global const S* roots,
                     bool inverse) {
  const int all = stage->length * stage->across;
  ROLLED
  for (int i = ITEM; i < (inverse ? all : all + stage->across); i += GROUP) {
    const int k = i / stage->across, opposite = all + i - 2 * k * stage->across;
    Complex a = from[SPREAD(i < all ? i : i - all)],
            b = from[SPREAD(inverse || opposite < all ? opposite : opposite - all)];
    if (inverse && k == 0) a.im = b.im = 0;
    b.im = -b.im;
    to[SPREAD(i)] = plus(plus(a, b), times(minus(a, b), times_imaginary(root(roots, k), inverse ? 1 : -1)));
  }
}

#define FROM (points + current)
#define TO (points + (POINTS - current))

KERNEL fft(global const S* x, global const S* twiddles, global const S* roots, global S* y, FftParams p, S scale,
           long share) {
  SHARED Complex points[2 * POINTS];
  roots += p.roots;
  // A GPU's group has one turn.
  ROLLED
  for (long turn = 0; turn < (CPU_STYLE ? share : 1); ++turn) {
    const long first = (group_id() * share + turn) * p.lines_at_once;
    if (CPU_STYLE && first >= p.lines) return;
    const int lines = min(p.lines_at_once, p.lines - first);
    Stage stage;
    stage.length = p.length, stage.across = ELEMENTS_ACROSS(lines), stage.done = stage.radix = 1;
    int current = 0;
    read_lines(FROM, x, &p.x, first, lines);
    if (p.twiddles.points > 0) read_lines(TO, twiddles, &p.twiddles, first, lines);
    WAIT_FOR_GROUP();
    if (p.twiddles.points > 0) twist(FROM, TO, &stage);
    if (p.kind == FFT_TO_REAL) untangle(TO, FROM, &stage, roots, true), current = POINTS;
    WAIT_FOR_GROUP();
    ROLLED
    for (; stage.done < stage.length; stage.done *= stage.radix) {
      const int left = stage.length / stage.done;
      stage.radix = left % 4 == 0 ? 4 : 2;
      while (left % stage.radix != 0) ++stage.radix;
      switch (stage.radix) {
#define WITH_RADIX(n)                                \
  case n:                                            \
    butterflies(TO, FROM, &stage, n, roots, p.sign); \
    break
        WITH_RADIX(2);
        WITH_RADIX(3);
        WITH_RADIX(4);
        WITH_RADIX(5);
        WITH_RADIX(7);
        default:
          direct_sums(TO, FROM, &stage, roots);
      }
      current = POINTS - current;
      WAIT_FOR_GROUP();
    }
    if (p.kind == FFT_FROM_REAL) untangle(TO, FROM, &stage, roots, false), current = POINTS - current;
    WAIT_FOR_GROUP();
    write_lines(y, FROM, &p.y, first, lines, scale);
  }
}
