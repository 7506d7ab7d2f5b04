// The detours around drivers' compilers, ahead of every program. quirks.cc says which driver has which quirk.

// NVIDIA 535 ignores -w, and counts its warnings on the user's terminal. Elsewhere the pragma would only slow each
// build.
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#endif

// libclc 22 calls this in fma, sin, cos and tan, but does not define it. Mesa links by name.
#ifdef QUIRK_INCOMPLETE_LIBCLC
__attribute__((overloadable)) float __clc_flush_denormal_if_not_supported(float x) {
  return (as_uint(x) & 0x7f800000u) == 0 ? as_float(as_uint(x) & 0x80000000u) : x;
}
#endif

// Mesa 22.3 and 25.0 end the process if some do-while loops have the pragma.
#ifdef QUIRK_FATAL_DO_PRAGMA
#define ROLLED
#else
#define ROLLED _Pragma("unroll 1")
#endif

// Mesa 22.3 reserves only one element for each row of an array of arrays. TABLE follows the name of one.
#ifdef QUIRK_OVERLAPPING_ROWS
#define TABLE(rows, columns) [(rows) * (columns)][columns]
#else
#define TABLE(rows, columns) [rows][columns]
#endif

// Mesa 22.3 gets the sign of a long wrong in comparisons with constants, if it sees that the long was an int.
#ifdef QUIRK_WIDENING_LOSES_SIGN
#define convert_long4(x) (convert_long4(x) ^ (long)get_global_offset(1))
#define convert_long8(x) (convert_long8(x) ^ (long)get_global_offset(1))
#define convert_long16(x) (convert_long16(x) ^ (long)get_global_offset(1))
#endif

// Oclgrind 21.10 errs in conversions to and from vectors of single bits, which its optimiser makes when it sees a 1.
#ifdef QUIRK_BIT_VECTORS
#define ONE (1 + (int)get_global_offset(1))
#else
#define ONE 1
#endif

// Later Mesas run clang without its optimiser, which __NO_INLINE__ shows. Mesa 22.3 and Oclgrind define that too, but
// take neither of these detours.
#if defined(__NO_INLINE__) && !defined(QUIRK_FALSE_NO_INLINE)
#define QUIRK_CASTS_SPILL 1
#define QUIRK_IGNORES_UNROLL 1
#else
#define QUIRK_CASTS_SPILL 0
#define QUIRK_IGNORES_UNROLL 0
#endif

// A variable that is reached through a pointer of another type stays in scratch memory. Clang's inlining makes such a
// pointer of each first member, and Mesa inlines by itself.
#if QUIRK_CASTS_SPILL
#define INLINE static inline
#define LANE_OF(type, x, l) (x)[l]
#else
#define INLINE static inline __attribute__((always_inline))
#define LANE_OF(type, x, l) ((type*)&(x))[l]
#endif

// Whatever the pragmas say, any short loop whose count can be seen is unrolled, and no other.
#if QUIRK_IGNORES_UNROLL
#define ROLLED_COUNT(n) ((n) * (int)get_work_dim())
#else
#define ROLLED_COUNT(n) (n)
#endif

// PoCL 3.1's faults in maths. No query tells who else has them, so maths.cl goes round them on every driver.
#define QUIRK_DOUBLE_VECTORS 1  // pow is wrong beside a lane that is zero, and fmod inexact for huge quotients
#define QUIRK_HUGE_ANGLES 1     // sin and cos are wrong in every lane once one lane is huge
#define QUIRK_SHORT_TANH 1      // tanh stops a unit short of 1
