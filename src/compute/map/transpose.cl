// A GPU's group transposes one tile, and a CPU's work-item `share` of them. `to` is contiguous along axis 0 and
// `from` along axis 1, so both are walked in whole cache lines.

typedef struct {
  long from, to;
  int size0, size1;
} Tile;

INLINE Tile find_tile(const TransposeParams* params, Index number) {
  Tile tile = {params->from, params->to, 0, 0};
  UNROLL
  for (int a = 0; a < TRANSPOSE_RANK; ++a) {
    if (a >= params->rank) continue;
    const Index size = params->axis[a].size, side = a == 0 ? SIDE_0 : a == 1 ? SIDE_1 : 1;
    const Index steps = (size + side - 1) / side, start = number % steps * side;
    number /= steps;
    tile.from += start * params->axis[a].from;
    tile.to += start * params->axis[a].to;
    if (a == 0) tile.size0 = min(side, size - start);
    if (a == 1) tile.size1 = min(side, size - start);
  }
  return tile;
}

#if CPU_STYLE
#define TILE SIDE_0

OUTLINE void run_item(long item, global const S* from, global S* to, TransposeParams params) {
  const Index from_step = params.axis[0].from, to_step = params.axis[1].to;
  // Rows go in and out whole, with the next ones asked for, while their elements are transposed in the cache.
  S staged[TILE * (TILE + W)] __attribute__((aligned(64)));  // flat: TABLE with QUIRK_OVERLAPPING_ROWS is too large
#define STAGED(row, column) staged[(row) * (TILE + W) + (column)]
  const long first = item * params.share;
  for (long number = first; number < min(first + params.share, params.tiles); ++number) {
    const Tile tile = find_tile(&params, number);
    ROLLED
    for (int i = 0; i < tile.size0; i += W) {
      ROLLED
      for (int j = 0; j < tile.size1; j += W) {
        global const S* in = from + tile.from + i * from_step + j;
        if (i + W <= tile.size0 && j + W <= tile.size1) {
          T rows[W];
          UNROLL
          for (int r = 0; r < W; ++r) rows[r] = MOVE_IN(global, S, in + r * from_step);
          transpose(rows);
          UNROLL
          for (int r = 0; r < W; ++r) MOVE_OUT(private, S, &STAGED(j + r, i), rows[r]);
          ROLLED
          for (int k = 0; k < W; ++k)
            PREFETCH_FAR(in - j + (W + (j + k) / (TILE / W)) * from_step + (j + k) % (TILE / W) * W);
          continue;
        }
        ROLLED
        for (int r = 0; r < lanes_for(tile.size1 - j); ++r) {
          ROLLED
          for (int l = 0; l < lanes_for(tile.size0 - i); ++l) STAGED(j + r, i + l) = in[l * from_step + r];
        }
      }
    }
    ROLLED
    for (int j = 0; j < tile.size1; ++j) {
      global S* out = to + tile.to + j * to_step;
      int i = 0;
      ROLLED
      for (; i + W <= tile.size0; i += W) {
        STORE_RESULT(S, out + i, 1, W, MOVE_IN(private, S, &STAGED(j, i)), params.past_cache)
      }
      ROLLED
      for (; i < tile.size0; ++i) out[i] = STAGED(j, i);
    }
  }
}

KERNEL transpose_tiles(global const S* from, global S* to, TransposeParams params) {
  run_item(item_id(), from, to, params);
}
#else
// Each element of a run has a bank of its own.
#if RUN_0 > 1 || RUN_1 > 1
typedef uint Staged;
#else
typedef S Staged;
#endif

KERNEL transpose_tiles(global const S* from, global S* to, TransposeParams params) {
  const Index from_step = params.axis[0].from, to_step = params.axis[1].to;
  // Spare columns spread a column over all banks.
  enum { PITCH = SIDE_1 % 32 == 0 ? SIDE_1 + (31 + SIDE_0) / SIDE_0 : SIDE_1 | 1 };
  local Staged staged[SIDE_0 * PITCH];
  const Tile tile = find_tile(&params, group_id());
  for (uint element = get_local_id(0) * RUN_1; element < tile.size0 * SIDE_1; element += GROUP * RUN_1) {
    const int i = element / SIDE_1, j = element % SIDE_1;
    if (j >= tile.size1) continue;
    global const S* in = from + (tile.from + i * from_step + j);
    const T run = RUN_1 > 1 ? *(global const T*)in : (T)(*in);
    local Staged* row = staged + i * PITCH + j;
    row[0] = run.s0;
    if (RUN_1 > 1) row[1] = run.s1, row[2] = run.s2, row[3] = run.s3;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint element = get_local_id(0) * RUN_0; element < tile.size1 * SIDE_0; element += GROUP * RUN_0) {
    const int j = element / SIDE_0, i = element % SIDE_0;
    if (i >= tile.size0) continue;
    global S* out = to + (tile.to + j * to_step + i);
    local const Staged* column = staged + i * PITCH + j;
    if (RUN_0 > 1) {
      *(global T*)out = (T)((S)column[0], (S)column[PITCH], (S)column[2 * PITCH], (S)column[3 * PITCH]);
    } else {
      *out = *column;
    }
  }
}
#endif
