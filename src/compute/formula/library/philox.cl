// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). The counter is an element's number
// and the generator's offset, so a value depends on nothing else: not the layout, the kernel style or the device.

typedef struct {
  VEC(uint) a, b, c, d;
} Words;

INLINE Words random_words(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element) {
  VEC(uint) key0 = CONVERT(uint, seed), key1 = CONVERT(uint, seed >> 32);
  VEC(uint) a = CONVERT(uint, element), b = CONVERT(uint, element >> 32);
  VEC(uint) c = CONVERT(uint, offset), d = CONVERT(uint, offset >> 32);
  UNROLL for (int round = 0; round < 10; ++round) {
    const VEC(ulong) from_a = CONVERT(ulong, a) * 0xd2511f53ul, from_c = CONVERT(ulong, c) * 0xcd9e8d57ul;
    a = CONVERT(uint, from_c >> 32) ^ b ^ key0;
    b = CONVERT(uint, from_c);
    c = CONVERT(uint, from_a >> 32) ^ d ^ key1;
    d = CONVERT(uint, from_a);
    key0 += 0x9e3779b9u;
    key1 += 0xbb67ae85u;
  }
  const Words words = {a, b, c, d};
  return words;
}

#if FLOATING

// In [0, 1), with as many random bits as T has digits.
INLINE T random_fraction(VEC(uint) high, VEC(uint) low) {
  const T coarse = CONVERT(S, AS(int, high >> 8)) * C(0x1p-24f);
  return sizeof(S) == 4 ? coarse : coarse + CONVERT(S, AS(int, low >> 3)) * C(0x1p-53f);
}

INLINE T random_uniform(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element) {
  const Words words = random_words(seed, offset, element);
  return random_fraction(words.a, words.b);
}

// Never 0, so that it can divide.
INLINE T random_exponential(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element) {
  return -log1p(-larger(random_uniform(seed, offset, element), C(0x1p-54f)));
}

// By the Box-Muller transform.
INLINE T random_normal(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element) {
  const Words words = random_words(seed, offset, element);
  const T radius = sqrt(-2 * log(1 - random_fraction(words.a, words.b)));
  return radius * cos(C(6.283185307179586) * random_fraction(words.c, words.d));
}

#else

// In [0, range), with a bias of at most range / 2^64.
INLINE T random_below(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element, T range) {
  const Words words = random_words(seed, offset, element);
  return CONVERT(S, mul_hi(upsample(words.a, words.b), CONVERT(ulong, range)));
}

#endif
