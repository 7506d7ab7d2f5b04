// A task walks one chunk of the middle axis, with a vector of the inner one. It leaves the chunk's TOTALS, its running
// RESULTS, or the POSITIONS of its set flags.

#if COMPLEX
#define IDENTITY where(mask(LANES(int) % 2 == 0), 1, 0)
INLINE T combine(T a, T b) {
  T product = 0;
  product.even = a.even * b.even - a.odd * b.odd;
  product.odd = a.even * b.odd + a.odd * b.even;
  return product;
}
#else
#define IDENTITY C(PRODUCT)
INLINE T combine(T a, T b) { return PRODUCT ? a * b : a + b; }
#endif

#define AT(tensor, i) (tensor.offset + outer * tensor.outer + (i) * tensor.step + first_lane * tensor.inner)
#define CARRY_LANE(l) carries[AT(carry, chunk) + min(l, count - 1) * carry.inner]

KERNEL scan(global const Stored* from, ScanTensor x, global const S* carries, ScanTensor carry, global Stored_out* to,
            ScanTensor y, long length, long inner, long chunk_length, long exclusive, long has_carries, Tasks tasks) {
  const long chunks = (length + chunk_length - 1) / chunk_length, vectors = (inner + W - 1) / W;
#if CARRIES
  // A task turns a whole line's totals of a product into what comes before each. A total can leave the range of floats
  // though no running product does; such a chunk is walked again.
  EACH_TASK (task, tasks) {
    const long first_lane = task % vectors * W, outer = task / vectors;
    const int count = ALONE ? 1 : lanes_for(inner - first_lane);
    T running = IDENTITY;
  ROLLED for (long chunk = 0; chunk < chunks; ++chunk) {
      const T total = LANEWISE(S, CARRY_LANE);
      store_out(to + AT(y, chunk), y.inner, count, running);
      T size = fabs(total), walked = running;
      if (COMPLEX) size.even = size.odd = size.even + size.odd;
      const long first = chunk * chunk_length, end = all(isnormal(size)) ? first : min(first + chunk_length, length);
      ROLLED for (long i = first; i < end; ++i) walked = combine(walked, load(from + AT(x, i), ALONE ? 0 : x.inner, count));
      running = where(isnormal(size), combine(running, total), walked);
    }
  }
#else
  EACH_TASK (task, tasks) {
    const long first_lane = task % vectors * W, chunk = task / vectors % chunks, outer = task / vectors / chunks;
    const int count = ALONE ? 1 : lanes_for(inner - first_lane);
    const T before = has_carries ? LANEWISE(S, CARRY_LANE) : IDENTITY;
    // A sum is more accurate from zero, but a product must start where it stands so as to stay in range.
    T running = PRODUCT ? before : IDENTITY;
  ROLLED for (long i = chunk * chunk_length, end = min(i + chunk_length, length); i < end; ++i) {
      const T value = load(from + AT(x, i), ALONE ? 0 : x.inner, count), next = combine(running, value);
      const T result = exclusive ? running : next;
      if (RESULTS) store_out(to + AT(y, i), y.inner, count, PRODUCT ? result : before + result);
      if (POSITIONS && value.s0 != 0) to[AT(y, (long)(before + running).s0)] = i;
      running = next;
    }
    if (TOTALS) store_out(to + AT(y, chunk), y.inner, count, running);
  }
#endif
}
