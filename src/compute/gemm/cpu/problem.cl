// What the CPU style's products share: where elements lie, and a work-group's part.

INLINE Index offset_in(const CpuRange* range, int operand, Index index) {
  Index offset = 0;
  UNROLL
  for (int a = 0; a < RANGE_RANK; ++a) {
    if (a >= range->rank) continue;
    const Index size = range->size[a], rest = index < size ? 0 : index / size;
    offset += (index - rest * size) * (Index)range->stride[operand].along[a];
    index = rest;
  }
  return offset;
}

// A work-group's part of the problem.
typedef struct {
  Index batch, split, m, m_end, n, n_end, k, k_end;
} Share;

INLINE void take_part(Index* group, Index count, Index size, Index* first, Index* end) {
  const Index parts = (count + size - 1) / size;
  *first = *group % parts * size;
  *end = min(*first + size, count);
  *group /= parts;
}

INLINE Share share_of(Index group, const CpuGemmParams* p) {
  Share share;
  take_part(&group, p->m.count, p->share_m, &share.m, &share.m_end);
  take_part(&group, p->n.count, p->share_n, &share.n, &share.n_end);
  take_part(&group, p->k.count, p->share_k, &share.k, &share.k_end);
  share.split = share.k / (Index)p->share_k;
  share.batch = group;
  return share;
}

#if IS_RAGGED
#define RAGGED_PARAMETERS , global const long *parts, long parts_offset, long ragged
#define RAGGED_ARGUMENTS , parts, parts_offset, ragged
#define ENTER_PART(share, p) enter_part(&share, &p, parts + parts_offset + 2 * share.batch, ragged == RAGGED_M)
#else
#define RAGGED_PARAMETERS
#define RAGGED_ARGUMENTS
#define ENTER_PART(share, p) true
#endif

// Narrows a ragged problem to one entry of the batch, and tells whether this work-group has any rows of it.
INLINE bool enter_part(Share* share, CpuGemmParams* p, global const long* part, bool of_m) {
  UNROLL
  for (int operand = OF_A; operand <= OF_C; ++operand) {
    const long shift = part[0] * (of_m ? p->m.stride[operand].along[0] : p->k.stride[operand].along[0]);
    p->offset[operand] += shift;
    if (operand != OF_C) p->end[operand] -= shift;
  }
  if (of_m)
    share->m_end = min(share->m_end, (Index)part[1]);
  else
    share->k_end = min(share->k_end, (Index)part[1]);
  return share->m < share->m_end;
}

// alpha * sums + beta * c, for `count` elements of c that lie `step` apart.
INLINE void store_scaled(global Stored_out* c, Index step, int count, T sums, S alpha, S beta) {
  store_out(c, step, count, beta != 0 ? alpha * sums + beta * load_out(c, step, count) : alpha * sums);
}
