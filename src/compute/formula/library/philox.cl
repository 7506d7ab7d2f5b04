// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). The counter is an element's number
// and the generator's offset, so a value depends on nothing else: not the layout, the kernel style or the device.

typedef struct {
  VEC(uint) a, b, c, d;
} Words;

INLINE Words random_words(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element) {
  VEC(uint) key0 = CONVERT(uint, seed), key1 = CONVERT(uint, seed >> 32);
  VEC(uint) a = CONVERT(uint, element), b = CONVERT(uint, element >> 32);
  VEC(uint) c = CONVERT(uint, offset), d = CONVERT(uint, offset >> 32);
  UNROLL
  for (int round = 0; round < 10; ++round) {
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

// The samplers below try again until every lane has accepted. An attempt counts in the element's top byte.
#define ATTEMPTS 64
#define ATTEMPT(n) (element + ((ulong)(n) << 56))
#define ANY_LANE(m) (sum_of_lanes(where(m, ONE, 0)) != 0)

// Marsaglia and Tsang (2000). As a logarithm, since small shapes give numbers below every float.
INLINE T random_log_gamma(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element, T shape) {
  const T d = where(shape < 1, shape + 1, shape) - C(1) / 3, c = 1 / sqrt(9 * d);
  T cube = where(shape >= 0, -1, NAN);
  ROLLED
  for (int attempt = 1; attempt < ATTEMPTS && ANY_LANE(cube < 0); attempt += 2) {
    const T x = random_normal(seed, offset, ATTEMPT(attempt)), y = c * x;
    const T bound = x * x / 2 + d * (3 * (log1p(y) - y) - y * y * (3 + y));
    cube = where((cube < 0) & (-random_exponential(seed, offset, ATTEMPT(attempt + 1)) < bound),
                 (1 + y) * (1 + y) * (1 + y), cube);
  }
  return log(d * fabs(cube)) - where(shape < 1, random_exponential(seed, offset, element) / shape, 0);
}

// The logarithm of Poisson's probability of k, without the large terms that would cancel.
INLINE T log_poisson(T k, T mean) {
  const T stirling =
      log(C(6.283185307179586) * k) / 2 + (C(1) / 12 - (C(1) / 360 - C(1) / 1260 / (k * k)) / (k * k)) / k;
  return where(k == 0, -mean, k - mean - k * log1p((k - mean) / mean) - stirling);
}

// Poisson's count, or the binomial one of n trials with a p up to 1/2. Means below 10 are found by inversion, and
// others by Hoermann's transformed rejection (1993).
INLINE T random_count(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element, bool binomial, T mean, T n, T p) {
  T left = where(mean < 10, random_uniform(seed, offset, element), -1), small = 0;
  T chance = exp(binomial ? n * log1p(-p) : -mean);
  ROLLED
  for (int k = 0; k < ATTEMPTS && ANY_LANE(left >= 0); ++k) {
    left = where(chance > C(1e-20f), left - chance, -1);
    chance *= (binomial ? (n - k) * p / (1 - p) : mean) / (k + 1);
    small += where((left >= 0) & (chance > C(1e-20f)), ONE, 0);
  }
  const T deviation = sqrt(binomial ? mean * (1 - p) : mean), b = C(binomial ? 1.15f : 0.931f) + C(2.53f) * deviation;
  const T a = binomial ? C(0.0248f) * b + C(0.01f) * p - C(0.0873f) : C(0.02483f) * b - C(0.059f),
          mode = floor(mean + p);
  const T height =
      binomial ? log((C(2.83f) + C(5.1f) / b) * deviation) + log_poisson(mode, mean) + log_poisson(n - mode, n - mean)
               : log(C(1.1239f) + C(1.1328f) / (b - C(3.4f)));
  T count = where(mean >= 0, where(mean < 10, small, where(isinf(mean), mean, -1)), NAN);
  ROLLED
  for (int attempt = 1; attempt < ATTEMPTS && ANY_LANE(count < 0); ++attempt) {
    const Words words = random_words(seed, offset, ATTEMPT(attempt));
    const T u = random_fraction(words.a, words.b) - C(0.5f), edge = C(0.5f) - fabs(u);
    const T k = floor(mean) + floor((2 * a / edge + b) * u + (mean - floor(mean)) + C(binomial ? 0.5f : 0.43f));
    const T density = log_poisson(k, mean) + (binomial ? log_poisson(n - k, n - mean) : C(0));
    const T drawn = log((1 - random_fraction(words.c, words.d)) / (a / (edge * edge) + b)) + height;
    count = where((count < 0) & (k >= 0) & (drawn <= density), k, count);
  }
  return where(count < 0, floor(mean), count);
}

INLINE T random_poisson(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element, T mean) {
  return random_count(seed, offset, element, false, mean, C(0), C(0));
}

INLINE T random_binomial(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element, T n, T p) {
  const T rarer = fmax(fmin(p, 1 - p), C(0)), count = random_count(seed, offset, element, true, n * rarer, n, rarer);
  return where(p > C(0.5f), n - count, count);
}

#else

// In [0, range), with a bias of at most range / 2^64.
INLINE T random_below(VEC(ulong) seed, VEC(ulong) offset, VEC(ulong) element, T range) {
  const Words words = random_words(seed, offset, element);
  return CONVERT(S, mul_hi(upsample(words.a, words.b), CONVERT(ulong, range)));
}

#endif
