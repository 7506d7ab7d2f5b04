// The built-in functions that our programs call. PoCL reads clang's header of all there are twice for each program,
// which takes longer than a small kernel does. This takes its place, with the same overloads but for vectors of 3.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define IF_DOUBLE_(text) text
#else
#define IF_DOUBLE_(text)
#endif

#define PLAIN_ __attribute__((overloadable))
#define CONST_ __attribute__((overloadable, const))
#define PURE_ __attribute__((overloadable, pure))

// These give `DO` a name, a type, its mask or unsigned form, and a width.
#define VECTORS_(DO, f, t, u) DO(f, t, u, 2) DO(f, t, u, 4) DO(f, t, u, 8) DO(f, t, u, 16)
#define WIDTHS_(DO, f, t, u) DO(f, t, u, ) VECTORS_(DO, f, t, u)
#define FLOATS_(EACH, DO, f) EACH(DO, f, float, int) IF_DOUBLE_(EACH(DO, f, double, long))
#define SIGNED_(EACH, DO, f) \
  EACH(DO, f, char, uchar) EACH(DO, f, short, ushort) EACH(DO, f, int, uint) EACH(DO, f, long, ulong)
#define UNSIGNED_(EACH, DO, f) \
  EACH(DO, f, uchar, uchar) EACH(DO, f, ushort, ushort) EACH(DO, f, uint, uint) EACH(DO, f, ulong, ulong)
#define INTEGERS_(EACH, DO, f) SIGNED_(EACH, DO, f) UNSIGNED_(EACH, DO, f)
#define NUMBERS_(EACH, DO, f) FLOATS_(EACH, DO, f) INTEGERS_(EACH, DO, f)
#define SCALAR_(DO, f, t, u) DO(f, t, u, )

#define OF_ONE_(f, t, u, n) t##n CONST_ f(t##n);
#define OF_TWO_(f, t, u, n) t##n CONST_ f(t##n, t##n);
#define OF_THREE_(f, t, u, n) t##n CONST_ f(t##n, t##n, t##n);
#define WITH_SCALAR_(f, t, u, n) t##n CONST_ f(t##n, t);
#define WITH_SCALARS_(f, t, u, n) t##n CONST_ f(t##n, t, t);
#define WITH_INT_(f, t, u, n) t##n CONST_ f(t##n, int);
#define WITH_INTS_(f, t, u, n) t##n CONST_ f(t##n, int##n);
#define TO_OTHER_(f, t, u, n) u##n CONST_ f(t##n);
#define TWO_TO_OTHER_(f, t, u, n) u##n CONST_ f(t##n, t##n);
#define TO_INT_(f, t, u, n) int CONST_ f(t##n);
#define TO_INTS_(f, t, u, n) int##n CONST_ f(t##n);
#define CONVERT_(to, t, u, n) to##n CONST_ convert_##to##n(t##n);
#define MOVE_(space, t, u, n)                  \
  t##n PURE_ vload##n(size_t, const space t*); \
  void PLAIN_ vstore##n(t##n, size_t, space t*);
#define MOVE_HALF_(space, t, u, n)                     \
  t##n PURE_ vload_half##n(size_t, const space half*); \
  void PLAIN_ vstore_half##n##_rte(t##n, size_t, space half*);
#define ATOMIC_(space, t)                     \
  t PLAIN_ atomic_inc(volatile space t*);     \
  t PLAIN_ atomic_add(volatile space t*, t);  \
  t PLAIN_ atomic_xchg(volatile space t*, t); \
  t PLAIN_ atomic_cmpxchg(volatile space t*, t, t);

#define UNARY_(f) FLOATS_(WIDTHS_, OF_ONE_, f)
#define BINARY_(f) FLOATS_(WIDTHS_, OF_TWO_, f)
#define TEST_(f) FLOATS_(SCALAR_, TO_INT_, f) FLOATS_(VECTORS_, TO_OTHER_, f)
#define BOUND_(TYPES, f) TYPES(WIDTHS_, OF_TWO_, f) TYPES(VECTORS_, WITH_SCALAR_, f)
#define CAST_(to) NUMBERS_(VECTORS_, CONVERT_, to)
#define SPACE_(space) NUMBERS_(VECTORS_, MOVE_, space) WIDTHS_(MOVE_HALF_, space, float, )

// clang-format off
UNARY_(acos) UNARY_(acosh) UNARY_(asin) UNARY_(asinh) UNARY_(atan) UNARY_(atanh) UNARY_(cbrt) UNARY_(ceil) UNARY_(cos)
UNARY_(cosh) UNARY_(cospi) UNARY_(erf) UNARY_(erfc) UNARY_(exp) UNARY_(exp2) UNARY_(expm1) UNARY_(fabs) UNARY_(floor)
UNARY_(lgamma) UNARY_(log) UNARY_(log10) UNARY_(log1p) UNARY_(log2) UNARY_(rint) UNARY_(round) UNARY_(sign) UNARY_(sin)
UNARY_(sinh) UNARY_(sinpi) UNARY_(sqrt) UNARY_(tan) UNARY_(tanh) UNARY_(tgamma) UNARY_(trunc)
BINARY_(atan2) BINARY_(copysign) BINARY_(fmod) BINARY_(hypot) BINARY_(nextafter) BINARY_(pow)
TEST_(isfinite) TEST_(isinf) TEST_(isnan) TEST_(isnormal)
BOUND_(FLOATS_, fmax) BOUND_(FLOATS_, fmin) BOUND_(NUMBERS_, max) BOUND_(NUMBERS_, min)
NUMBERS_(WIDTHS_, OF_THREE_, clamp) NUMBERS_(VECTORS_, WITH_SCALARS_, clamp)
FLOATS_(WIDTHS_, OF_THREE_, fma)
FLOATS_(WIDTHS_, TO_INTS_, ilogb)
FLOATS_(WIDTHS_, WITH_INTS_, ldexp) FLOATS_(VECTORS_, WITH_INT_, ldexp)
WIDTHS_(OF_ONE_, native_exp2, float, )
INTEGERS_(WIDTHS_, TO_OTHER_, abs) INTEGERS_(WIDTHS_, TWO_TO_OTHER_, abs_diff)
INTEGERS_(WIDTHS_, OF_ONE_, clz) INTEGERS_(WIDTHS_, OF_ONE_, popcount) INTEGERS_(WIDTHS_, OF_TWO_, mul_hi)
WIDTHS_(TWO_TO_OTHER_, upsample, uint, ulong)
SIGNED_(WIDTHS_, TO_INT_, all) SIGNED_(WIDTHS_, TO_INT_, any)
CAST_(char) CAST_(uchar) CAST_(short) CAST_(ushort) CAST_(int) CAST_(uint) CAST_(long) CAST_(ulong) CAST_(float)
IF_DOUBLE_(CAST_(double))
SPACE_(global) SPACE_(local) SPACE_(private)
ATOMIC_(global, int) ATOMIC_(global, uint) ATOMIC_(local, int) ATOMIC_(local, uint)
    // clang-format on

    uint CONST_ get_work_dim(void);
size_t CONST_ get_global_offset(uint);
size_t CONST_ get_group_id(uint);
size_t CONST_ get_local_id(uint);
void __attribute__((overloadable, convergent)) barrier(cl_mem_fence_flags);
