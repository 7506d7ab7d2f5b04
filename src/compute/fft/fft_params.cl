// What a launch transforms: complex numbers, reals into half a spectrum, or half a spectrum into reals.
#define FFT_COMPLEX 0
#define FFT_FROM_REAL 1
#define FFT_TO_REAL 2

// Lines of `points` complex numbers that lie `columns` apart. So many neighbouring lines are interleaved, and the next
// ones start `block` later. `repeats` lines in a row are the same one. The offset alone counts reals.
typedef struct {
  long offset, points, columns, block, repeats;
} FftLines;

typedef struct {
  FftLines x, y, twiddles;
  long roots, length, lines, lines_at_once, kind, sign;
} FftParams;
