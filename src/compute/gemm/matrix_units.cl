// The GEMM of 16-bit floats on matrix units. A team of work-items multiplies fragments of 16x16 elements from local
// memory. A vendor's file supplies TEAM, Fragment, load_fragment, multiply_fragments, and where each of a work-item's
// SUMS lies.

#define SLAB 32
#define TEAMS_ACROSS (TILE / 32)
#define MY_ROWS (TILE / 16 / (GROUP / TEAM / TEAMS_ACROSS))  // in fragments; a team has two across
#define FETCHES (TILE * SLAB / 8 / GROUP)
// A slab lies as its source does, with a spare vector after each line to spread it over the banks.
#define PITCH(along_k) ((along_k ? SLAB : TILE) + 8)
#define SLAB_VECTORS (TILE * PITCH(true) / 8)

// Runs of eight elements along k, or else along m or n.
typedef struct {
  global const Stored* data;
  const Range* range;
  int operand;
  Index first, line[FETCHES];
  bool together[FETCHES];
} Fetcher;

INLINE int2 place_of(int fetch, bool along_k) {  // as (line, depth)
  const int i = fetch * GROUP + get_local_id(0);
  return along_k ? (int2)(i / (SLAB / 8), i % (SLAB / 8) * 8) : (int2)(i % (TILE / 8) * 8, i / (TILE / 8));
}

INLINE Index line_offset(const Fetcher* from, int line) {
  return offset_in(from->range, from->operand, min(from->first + line, (Index)from->range->count - 1));
}

INLINE Fetcher make_fetcher(global const Stored* data, const Range* range, int operand, Index first, bool along_k) {
  Fetcher from = {data, range, operand, first};
  UNROLL for (int f = 0; f < FETCHES; ++f) {
    from.line[f] = line_offset(&from, place_of(f, along_k).x);
    from.together[f] = true;
    for (int l = 1; l < 8 && !along_k; ++l) from.together[f] &= line_offset(&from, place_of(f, along_k).x + l) == from.line[f] + l;
  }
  return from;
}

// `depths` has the slab's offsets along k, of which `left` exist.
INLINE ushort8 fetch(const Fetcher* from, int f, local const Index* depths, Index left, bool along_k) {
  const int2 place = place_of(f, along_k);
  if (place.y >= left) return 0;
  bool together = from->together[f];
  UNROLL for (int l = 1; l < 8; ++l) together &= !along_k || depths[place.y + l] == depths[place.y] + l;
  global const Stored* first = from->data + from->line[f] + depths[place.y];
  if (together) return (size_t)first % 16 == 0 ? *(global const ushort8*)first : vload8(0, first);
  ushort lanes[8];
  ROLLED for (int l = 0; l < 8; ++l) {
    const Index at = along_k ? from->line[f] + depths[place.y + l] : line_offset(from, place.x + l) + depths[place.y];
    lanes[l] = along_k && place.y + l >= left ? 0 : from->data[at];
  }
  return vload8(0, lanes);
}

INLINE int position(int line, int depth, bool along_k) {
  return along_k ? line * PITCH(true) + depth : depth * PITCH(false) + line;
}

INLINE Fragment fragment_at(local const ushort8* slab, int line, int depth, bool along_k) {
  return load_fragment((local const ushort*)slab + position(line, depth, along_k), PITCH(along_k), along_k);
}

KERNEL gemm(global const Stored* a, global const Stored* b, global Stored_out* c, Problem p EPILOGUE_PARAMETERS) {
  local ushort8 slab_a[SLAB_VECTORS], slab_b[SLAB_VECTORS];
  local Index depths TABLE(2, 2 * GROUP);
  const Share share = my_share(&p);
  const Index depth = share.k_end - share.k;
  const Fetcher from_a = make_fetcher(a + p.offset[OF_A] + offset_in(&p.batch, OF_A, share.batch), &p.m, OF_A, share.m, A_ALONG_K);
  const Fetcher from_b = make_fetcher(b + p.offset[OF_B] + offset_in(&p.batch, OF_B, share.batch), &p.n, OF_B, share.n, B_ALONG_K);
  const int team = get_local_id(0) / TEAM, top = team / TEAMS_ACROSS * MY_ROWS * 16, left = team % TEAMS_ACROSS * 32;
  float sums TABLE(MY_ROWS * 2, SUMS);
  UNROLL for (int i = 0; i < MY_ROWS * 2 * SUMS; ++i) sums[i / SUMS][i % SUMS] = 0;

  // Each turn fetches one slab while it multiplies the one before.
  ushort8 next_a[FETCHES], next_b[FETCHES];
  for (Index next = 0; next < depth + SLAB; next += SLAB) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int f = 0; f < FETCHES; ++f) {
      if (next == 0) continue;
      slab_a[position(place_of(f, A_ALONG_K).x, place_of(f, A_ALONG_K).y, A_ALONG_K) / 8] = next_a[f];
      slab_b[position(place_of(f, B_ALONG_K).x, place_of(f, B_ALONG_K).y, B_ALONG_K) / 8] = next_b[f];
    }
    if (next % GROUP == 0) tabulate_depths(&p, &share, next, depths);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int f = 0; f < FETCHES; ++f) {
      next_a[f] = fetch(&from_a, f, depths[OF_A] + next % (2 * GROUP), depth - next, A_ALONG_K);
      next_b[f] = fetch(&from_b, f, depths[OF_B] + next % (2 * GROUP), depth - next, B_ALONG_K);
    }
    UNROLL for (int k = 0; k < SLAB; k += 16) {
      if (next == 0) continue;
      const Fragment across[2] = {fragment_at(slab_b, left, k, B_ALONG_K), fragment_at(slab_b, left + 16, k, B_ALONG_K)};
      UNROLL for (int i = 0; i < MY_ROWS; ++i) {
        const Fragment down = fragment_at(slab_a, top + 16 * i, k, A_ALONG_K);
        UNROLL for (int j = 0; j < 2; ++j) multiply_fragments(down, across[j], sums[i * 2 + j]);
      }
    }
  }

  const Epilogue epilogue = EPILOGUE;
  c += p.offset[OF_C];
  const Index start = offset_in(&p.batch, OF_C, share.batch) + share.split * p.split_stride;
  UNROLL for (int i = 0; i < MY_ROWS * 2 * SUMS; ++i) {
    const Index row = share.m + top + i / SUMS / 2 * 16 + row_of_sum(i % SUMS);
    const Index column = share.n + left + i / SUMS % 2 * 16 + column_of_sum(i % SUMS);
    if (row >= share.m_end || column >= share.n_end) continue;
    const Index at = start + offset_in(&p.m, OF_C, row) + offset_in(&p.n, OF_C, column);
    store_out(c + at, 0, 1, finish(&epilogue, sums[i / SUMS][i % SUMS], at, column, 1));
  }
}
