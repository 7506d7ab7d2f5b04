// The arguments of the GPU style's products, which geometry.cc compiles too, for both widths of Index. An Offset is an
// unsigned Index, and may wrap while it is added up.

// An axis has three strides. The batch's are of a, b and c; m's of a, c and the place; n's of b, c and the place; k's
// of a, b and the place.
typedef struct {
  Offset size, x, y, z;
} Axis;

typedef struct {
  Index count;
  Axis axes[RANGE_RANK];
} Range;

typedef struct {
  Range batch, m, n, k;
  Offset first_a, first_b, first_place, top_bits, lift, padding;
  Index share_k, split_stride;
} Problem;

typedef struct {
  Index size, taps, stride, dilation, origin, tap_step;
  Offset filter_stride, c_stride;
} PhaseAxis;

typedef struct {
  PhaseAxis axes[3];
} Phases;
