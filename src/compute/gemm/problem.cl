// As in problem.h.

enum { OF_A, OF_B, OF_C };

typedef struct {
  long count, rank, size[RANGE_RANK];
  struct {
    long along[RANGE_RANK];
  } stride[3];
} Range;

typedef struct {
  Range batch, m, n, k;
  long offset[3], end[2], along_k[2];
  long share_m, share_n, share_k, split_stride, block_m, block_k;
} Problem;

INLINE Index offset_in(const Range* range, int operand, Index index) {
  Index offset = 0;
  UNROLL for (int a = 0; a < RANGE_RANK; ++a) {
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

INLINE Share my_share(const Problem* p) {
  Share share;
  Index group = get_group_id(0);
  take_part(&group, p->m.count, p->share_m, &share.m, &share.m_end);
  take_part(&group, p->n.count, p->share_n, &share.n, &share.n_end);
  take_part(&group, p->k.count, p->share_k, &share.k, &share.k_end);
  share.split = share.k / (Index)p->share_k;
  share.batch = group;
  return share;
}

#if !CPU_SHAPE
// Offsets along k take divisions, so the group works out GROUP of them at a time, into a ring of twice that.
INLINE void tabulate_depths(const Problem* p, const Share* share, Index done, local Index depths[2][2 * GROUP]) {
  const Index step = done + get_local_id(0), k = min(share->k + step, share->k_end - 1);
  depths[OF_A][step % (2 * GROUP)] = offset_in(&p->k, OF_A, k);
  depths[OF_B][step % (2 * GROUP)] = offset_in(&p->k, OF_B, k);
}
#endif
