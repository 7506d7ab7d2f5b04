// Work stealing for the CPU style. A work-item claims pieces from the front of its core's range, and then from the back
// of the others. So the cores end together, and each meets the part of an image that it wrote in the layer before.
// The first counter has the work-items that are done, and each further one a range's claims from either end.

#define CLAIMS_PARAMETERS , volatile global uint *counters, Claims claims
#define CLAIMS_ARGUMENTS , counters, claims

typedef struct {
  long first, end;  // of the tasks
  uint home, turn;  // ranges
} Claim;

INLINE uint core_of(uint item) {
#if defined(__clang__) && defined(__x86_64__) && !defined(__SPIR__)
  __asm__ volatile("lsl %1, %0" : "+r"(item) : "r"(0x7b) : "cc");  // where Linux keeps the core's number
#endif
  return item & 0xfff;
}

OUTLINE bool claim_next(Claim* claim, volatile global uint* counters, const Claims* claims) {
  const uint ranges = claims->ranges, pieces = (claims->count + claims->share - 1) / claims->share;
  ROLLED
  for (; claim->turn < ranges; ++claim->turn) {
    const uint range = (claim->home + claim->turn) % ranges;
    const uint first = pieces * range / ranges, end = pieces * (range + 1) / ranges;
    const bool steals = claim->turn > 0;
    const uint taken = atomic_add(counters + (1 + range) * CLAIMS_SPACING, steals ? 0x10000 : 1);
    const uint front = taken & 0xffff, back = taken >> 16;
    if (first + front + back >= end) continue;
    claim->first = (steals ? end - 1 - back : first + front) * claims->share;
    claim->end = min(claim->first + claims->share, claims->count);
    return true;
  }
  if (atomic_inc(counters) + 1 < ranges) return false;
  ROLLED
  for (uint i = 0; i <= ranges; ++i) atomic_xchg(counters + i * CLAIMS_SPACING, 0);
  return false;
}

// Every work-item must run this loop once, to its end.
#define EACH_CLAIMED_TASK(item, task)                                                    \
  for (Claim claim_ = {0, 0, core_of(item), 0}; claim_next(&claim_, counters, &claims);) \
    for (long task = claim_.first; task < claim_.end; ++task)
