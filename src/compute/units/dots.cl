// dot_add(sums, a, b) adds the products of the TERMS numbers in a word of a with those in a word of b. They are
// OF_BFLOAT16, or signed integers, or a's are LIFTED by 128. A CPU takes a vector of words at a time. The host defines
// whose DOTS they are.

#define TERM_BITS (32 / TERMS)
#if CPU_STYLE
typedef VEC(int) Words;
#else
typedef int Words;
#endif

#if OF_BFLOAT16
INLINE T plain_dot_add(T sums, Words a, Words b) {
  sums += AS(float, a & -0x10000) * AS(float, b & -0x10000);
  return sums + AS(float, a << 16) * AS(float, b << 16);
}
#else
#define SIGNED_TERM(word, t) ((word) << (32 - TERM_BITS * (t + 1)) >> (32 - TERM_BITS))

INLINE Words plain_dot_add(Words sums, Words a, Words b) {
  UNROLL
  for (int t = 0; t < TERMS; ++t) sums += (LIFTED ? a >> 8 * t & 0xff : SIGNED_TERM(a, t)) * SIGNED_TERM(b, t);
  return sums;
}
#endif

// The widest vector that the compiler has x86's integer instructions for, in words.
#if !CPU_STYLE || !defined(__x86_64__) || defined(__SPIR__)
#define X86_WORDS 0
#elif defined(__AVX512BW__)
#define X86_WORDS 16
#elif defined(__AVX2__)
#define X86_WORDS 8
#elif defined(__SSSE3__)
#define X86_WORDS 4
#else
#define X86_WORDS 0
#endif

#if defined(DOTS_VNNI) && W == 16 && X86_WORDS == 16
#define HAS_VNNI 1
#else
#define HAS_VNNI 0
#endif

#if HAS_VNNI && OF_BFLOAT16
// It takes subnormal numbers and sums for zero.
INLINE T dot_add(T sums, Words a, Words b) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
#elif OF_BFLOAT16
#define dot_add plain_dot_add
#elif HAS_VNNI
INLINE Words dot_add(Words sums, Words a, Words b) {
#if LIFTED
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#endif
  return sums;
}
#elif (defined(DOTS_X86) || (defined(DOTS_VNNI) && W < 16)) && W <= X86_WORDS
#define BITS_OF_4 128
#define BITS_OF_8 256
#define BITS_OF_16 512
#define X86(name, Lanes, a, b) \
  __builtin_astype(            \
      JOIN(__builtin_ia32_##name, JOIN(BITS_OF_, W))(__builtin_astype(a, Lanes), __builtin_astype(b, Lanes)), Words)
typedef char Bytes __attribute__((vector_size(4 * W)));
typedef short Shorts __attribute__((vector_size(4 * W)));

// With bytes, the sum of each two products must fit 16 bits.
INLINE Words dot_add(Words sums, Words a, Words b) {
#if LIFTED
  a = X86(pmaddubsw, Bytes, a, b);
  b = 0x10001;
#endif
  return sums + X86(pmaddwd, Shorts, a, b);
}
#elif CPU_STYLE
#define dot_add plain_dot_add
#else
INLINE int dot_add(int sum, int a, int b) {
#if defined(DOTS_KHRONOS) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
  return sum + dot_4x8packed_ss_int(a, b);
#elif defined(DOTS_ARM)
  return arm_dot_acc(as_char4(a), as_char4(b), sum);
#elif defined(DOTS_RDNA2)
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#elif defined(DOTS_RDNA3)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif defined(DOTS_NVIDIA)
  asm("dp4a.s32.s32 %0,%1,%2,%0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
#else
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return sum + products.s0 + products.s1 + products.s2 + products.s3;
#endif
}
#endif
