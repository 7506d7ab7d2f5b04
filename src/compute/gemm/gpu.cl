// A square group of work-items computes a TILE x TILE part of c, each keeping QUADS x QUADS blocks of 4x4 sums. Slabs
// of a and b pass through local memory, the next one being fetched while this one is multiplied.

#define SIDE (GROUP == 256 ? 16 : 8)
#define QUADS (TILE / SIDE / 4)
#define SLAB (SIDE / QUADS)   // so that each work-item fetches four elements of a slab
#define PITCH (TILE / 4 + 1)  // in vectors; the spare one spreads a column over the banks

// A work-item's four elements of each slab: neighbours along k, or else along m or n.
typedef struct {
  global const Stored* data;
  Index lines[4];
  int line, depth;  // the first one's place in the slab
} Fetcher;

INLINE Fetcher make_fetcher(global const Stored* data, const Range* range, int operand, Index first, bool along_k) {
  const int item = get_local_id(0);
  Fetcher fetcher;
  fetcher.data = data;
  fetcher.line = along_k ? item / (SLAB / 4) : item % (TILE / 4) * 4;
  fetcher.depth = along_k ? item % (SLAB / 4) * 4 : item / (TILE / 4);
  UNROLL for (int l = 0; l < 4; ++l) {
    fetcher.lines[l] = offset_in(range, operand, min(first + fetcher.line + (along_k ? 0 : l), (Index)range->count - 1));
  }
  return fetcher;
}

INLINE bool neighbours(const Index at[4]) { return at[1] == at[0] + 1 && at[2] == at[0] + 2 && at[3] == at[0] + 3; }

// `depths` has the slab's offsets along k, of which `left` exist.
INLINE T fetch(const Fetcher* fetcher, local const Index* depths, Index left, bool along_k) {
  Index at[4];
  UNROLL for (int l = 0; l < 4; ++l) at[l] = fetcher->lines[l] + depths[fetcher->depth + (along_k ? l : 0)];
#define FETCH_LANE(l) load_one(fetcher->data + at[l])
  const T quad = neighbours(at) ? load(fetcher->data + at[0], 1, 4) : LANEWISE(S, FETCH_LANE);
  if (left >= SLAB) return quad;
  return where(mask(fetcher->depth + LANES(int) * (int)along_k < (int)left), quad, 0);
}

INLINE void stage(const Fetcher* fetcher, T quad, local T slab[SLAB][PITCH], bool along_k) {
  if (along_k) {
    const S lanes[4] = {quad.s0, quad.s1, quad.s2, quad.s3};
    UNROLL for (int l = 0; l < 4; ++l) ((local S*)slab[fetcher->depth + l])[fetcher->line] = lanes[l];
  } else {
    slab[fetcher->depth][fetcher->line / 4] = quad;
  }
}

// Past the end of k, the zeros of a do for both.
#if QUANTIZED
#define FETCH_B(done) dequantize(&weights, share.n + from_b.line, share.k + (done) + from_b.depth)
#else
#define FETCH_B(done) fetch(&from_b, depths[OF_B] + (done) % (2 * GROUP), depth - (done), B_ALONG_K)
#endif

KERNEL gemm(global const Stored* a, global const Stored* b, global Stored_out* c, Problem p QUANTIZED_PARAMETERS EPILOGUE_PARAMETERS) {
  DECLARE_QUANTIZED(weights);
  local T slabs_a TABLE(2 * SLAB, PITCH), slabs_b TABLE(2 * SLAB, PITCH);
  local Index depths TABLE(2, 2 * GROUP);
  const Share share = my_share(&p);
  const Index depth = share.k_end - share.k;
  const Fetcher from_a =
      make_fetcher(a + p.offset[OF_A] + offset_in(&p.batch, OF_A, share.batch), &p.m, OF_A, share.m, A_ALONG_K);
  const Fetcher from_b =
      make_fetcher(b + p.offset[OF_B] + offset_in(&p.batch, OF_B, share.batch), &p.n, OF_B, share.n, B_ALONG_K);
  const int x = get_local_id(0) % SIDE, y = get_local_id(0) / SIDE;

  T sums TABLE(4 * QUADS, QUADS);
  UNROLL for (int i = 0; i < 4 * QUADS * QUADS; ++i) sums[i / QUADS][i % QUADS] = 0;
  tabulate_depths(&p, &share, 0, depths);
  barrier(CLK_LOCAL_MEM_FENCE);
  T next_a = fetch(&from_a, depths[OF_A], depth, A_ALONG_K), next_b = FETCH_B(0);

  for (Index done = 0; done < depth; done += SLAB) {
    const int turn = done / SLAB % 2;
    const Index next = done + SLAB;
    stage(&from_a, next_a, slabs_a + turn * SLAB, A_ALONG_K);
    stage(&from_b, next_b, slabs_b + turn * SLAB, B_ALONG_K);
    if (next % GROUP == 0) tabulate_depths(&p, &share, next, depths);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (next < depth) {
      next_a = fetch(&from_a, depths[OF_A] + next % (2 * GROUP), depth - next, A_ALONG_K);
      next_b = FETCH_B(next);
    }
    UNROLL for (int k = 0; k < SLAB; ++k) {
      T across[QUADS];
      UNROLL for (int j = 0; j < QUADS; ++j) across[j] = slabs_b[turn * SLAB + k][j * SIDE + x];
      UNROLL for (int i = 0; i < QUADS; ++i) {
        const T down = slabs_a[turn * SLAB + k][i * SIDE + y];
        UNROLL for (int j = 0; j < QUADS; ++j) {
          sums[4 * i][j] += down.s0 * across[j];
          sums[4 * i + 1][j] += down.s1 * across[j];
          sums[4 * i + 2][j] += down.s2 * across[j];
          sums[4 * i + 3][j] += down.s3 * across[j];
        }
      }
    }
  }

  const Epilogue epilogue = EPILOGUE;
  c += p.offset[OF_C];
  const Index start = offset_in(&p.batch, OF_C, share.batch) + share.split * p.split_stride;
  UNROLL for (int j = 0; j < QUADS; ++j) {
    const Index column = share.n + (j * SIDE + x) * 4;
    Index columns[4];
    UNROLL for (int l = 0; l < 4; ++l) columns[l] = offset_in(&p.n, OF_C, min(column + l, share.n_end - 1));
    UNROLL for (int i = 0; i < 4 * QUADS; ++i) {
      const Index row = share.m + (i / 4 * SIDE + y) * 4 + i % 4;
      if (row >= share.m_end) continue;
      const Index at = start + offset_in(&p.m, OF_C, row);
      if (neighbours(columns)) {
        store_out(c + at + columns[0], 1, 4, finish(&epilogue, sums[i][j], at + columns[0], column, 4));
      } else {
        const int count = clamp(share.n_end - column, (Index)0, (Index)4);
        const T results = count > 0 ? finish(&epilogue, sums[i][j], at + columns[0], column, count) : C(0);
        const S lanes[4] = {results.s0, results.s1, results.s2, results.s3};
        UNROLL for (int l = 0; l < 4; ++l) {
          if (l < count) store_one_out(c + at + columns[l], lanes[l]);
        }
      }
    }
  }
}
