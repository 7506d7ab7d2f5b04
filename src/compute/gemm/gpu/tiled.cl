// A work-group computes a TILE_M x TILE_N part of c. Slabs of a and b pass through STAGES of local memory: the loaders
// fetch the next ones while the multiplier works on these. The sums leave through the same memory, in strips of rows.

#define SLAB_BYTES ((SLAB_A + SLAB_B) * (int)sizeof(Staged))
#define SLABS_AT(k) \
  ((local char*)memory + (STAGES == 2 ? (k) & TILE_K ? SLAB_BYTES : 0 : (uint)(k) / TILE_K % STAGES * SLAB_BYTES))
#define AHEAD ((STAGES - 1) * TILE_K)  // terms between those that are multiplied and those that are fetched
#define STRIP_PITCH (TILE_N / 4 + 1)

#if !COPIES_AHEAD
#define end_copies()
#define AWAIT_COPIES(few)
#endif

#if PHASED
#define PHASE_PARAMETERS , Phases phases
#else
#define PHASE_PARAMETERS
#endif

#if IS_RAGGED
#define RAGGED_PARAMETERS , global const long *parts, long parts_offset, long ragged
#else
#define RAGGED_PARAMETERS
#endif

// Stores `count` sums in these columns of a row of c.
INLINE void store_sums(global Stored_out* c, Index row, JOIN(INDEX, 4) columns, int count, T sums, S beta,
                       const Epilogue* epilogue, Index channel) {
  const JOIN(INDEX, 4) at = row + columns;
  const bool is_vector =
      count == 4 && columns.s1 == columns.s0 + 1 && columns.s2 == columns.s0 + 2 && columns.s3 == columns.s0 + 3;
  if (beta != 0 && is_vector) {
    sums += beta * load_out(c + at.s0, 1, 4);
  } else if (beta != 0) {
    sums += beta * decode_out((VEC(BITS_out))(c[at.s0], c[count > 1 ? at.s1 : at.s0], c[count > 2 ? at.s2 : at.s0],
                                              c[count > 3 ? at.s3 : at.s0]));
  }
  const T results = finish(epilogue, sums, at.s0, channel, count);
  if (is_vector) {
    store_out(c + at.s0, 1, 4, results);
    return;
  }
  store_one_out(c + at.s0, results.s0);
  if (count > 1) store_one_out(c + at.s1, results.s1);
  if (count > 2) store_one_out(c + at.s2, results.s2);
  if (count > 3) store_one_out(c + at.s3, results.s3);
}

PRODUCT_KERNEL NAME(PRODUCT_PARAMETERS PHASE_PARAMETERS RAGGED_PARAMETERS) {
  local T memory[STAGES * SLAB_BYTES / sizeof(T)];
  local Tables tables;

  WorkTile work;
  start_work(&work, &p);
  Offset group = group_id();
#if PHASED
  enter_phase(&work, &group, &p, &phases);
#endif
  take_tile(&work, &group, parts_of(p.m.count, TILE_M), parts_of(p.n.count, TILE_N));
  const Index split = take_digit(&group, parts_of(p.k.count, p.share_k));
  work.k = split * p.share_k;
  work.first += locate(&p.batch, group);
#if IS_RAGGED
  enter_part(&work, &p, parts + parts_offset + 2 * group, ragged == RAGGED_M);
#endif
  cut_work(&work, p.share_k);

  tabulate_lines(&tables, &work, &p);
  tabulate_terms(&tables, &work, &p, AHEAD - CHUNK);
  barrier(CLK_LOCAL_MEM_FENCE);

  Loader_a from_a;
  Loader_b from_b;
  start_a(&from_a, a + bases.a, &tables, p.k.axes[0].x, work.k - work.skipped);
  start_b(&from_b, b + bases.b, &tables, p.k.axes[0].y, work.k - work.skipped);
#if OF_WORDS
  from_a.padding = from_b.padding = p.padding;
#endif
#if QUANTIZED
  from_b.scales = SCALES;
#endif
  UNROLL
  for (int k = 0; k < AHEAD; k += TILE_K) {
    if (k == 0 || k < work.depth) {
      fetch_a(&from_a, &tables, p.top_bits, p.lift, k, k == 0 ? work.skipped : 0, SLABS_AT(k));
      fetch_b(&from_b, &tables, p.top_bits, p.lift, k, k == 0 ? work.skipped : 0, SLABS_AT(k));
    }
    end_copies();
  }

  Sums sums;
  clear_sums(sums);
  const uint2 corners = my_corners();
  Index k = 0;
  // These loops test at their ends: PoCL miscompiles barriers in loops that may be skipped.
#if TABULATED
  ROLLED
  do {
    tabulate_terms(&tables, &work, &p, k + AHEAD);
    const Index stop = min(k + CHUNK, work.depth);
#else
  const Index stop = work.depth;
#endif
    ROLLED
    do {
      local char* slabs = SLABS_AT(k);
      stage_a(&from_a, slabs);
      stage_b(&from_b, slabs);
      AWAIT_COPIES(STAGES - 2);
      barrier(CLK_LOCAL_MEM_FENCE);
      const Index fetched = k + AHEAD;
      k += TILE_K;
      if (fetched < work.depth) {
        fetch_a(&from_a, &tables, p.top_bits, p.lift, fetched, 0, SLABS_AT(fetched));
        fetch_b(&from_b, &tables, p.top_bits, p.lift, fetched, 0, SLABS_AT(fetched));
      }
      end_copies();
      multiply_slabs(sums, slabs, corners);
    } while (k < stop);
#if TABULATED
  } while (k < work.depth);
#endif

  const Epilogue epilogue = EPILOGUE;
  const Index first_c = (Index)work.first.z + split * p.split_stride;
  int top = 0;
  ROLLED
  do {
    barrier(CLK_LOCAL_MEM_FENCE);
    write_strip(sums, top, memory);
    barrier(CLK_LOCAL_MEM_FENCE);
#if PHASED && !A_PADDED
    // The columns are pixels that lie a stride apart, so neighbours take neighbouring ones, and not vectors.
    const int column = ITEM % TILE_N, rows = column < work.columns ? min((int)work.rows - top, STRIP) : 0;
    ROLLED
    for (int row = ITEM / TILE_N; row < rows; row += GROUP / TILE_N) {
      const S sum = ((local const S*)memory)[row * STRIP_PITCH * 4 + column];
      store_sums(c + bases.c, first_c + tables.line_in_c[top + row], tables.line_in_c[TILE_M + column], 1, alpha * sum,
                 beta, &epilogue, work.n + column);
    }
#else
    const int column = ITEM % (TILE_N / 4) * 4, count = min((int)work.columns - column, 4);
    const int rows = count > 0 ? min((int)work.rows - top, STRIP) : 0;
    const JOIN(INDEX, 4) columns = vload4(0, tables.line_in_c + TILE_M + column);
    ROLLED
    for (int row = ITEM / (TILE_N / 4); row < rows; row += GROUP / (TILE_N / 4)) {
      store_sums(c + bases.c, first_c + tables.line_in_c[top + row], columns, count,
                 alpha * memory[row * STRIP_PITCH + column / 4], beta, &epilogue, work.n + column);
    }
#endif
    top += STRIP;
  } while (top < work.rows);
}
