// `to` is contiguous along axis 0 and `from` along axis 1. Tiles let both be walked in whole cache lines.

typedef struct {
  long from, to, tiles, share, rank;
  struct {
    long size, from, to;
  } axis[MAX_RANK];
} Layout;

typedef struct {
  long from, to;
  int size0, size1;
} Tile;

INLINE Tile find_tile(const Layout* layout, Index number) {
  Tile tile = {layout->from, layout->to, 0, 0};
  UNROLL for (int a = 0; a < MAX_RANK; ++a) {
    if (a >= layout->rank) continue;
    const Index size = layout->axis[a].size, side = a < 2 ? TILE : 1;
    const Index steps = (size + side - 1) / side, start = number % steps * side;
    number /= steps;
    tile.from += start * layout->axis[a].from;
    tile.to += start * layout->axis[a].to;
    if (a == 0) tile.size0 = min(side, size - start);
    if (a == 1) tile.size1 = min(side, size - start);
  }
  return tile;
}

KERNEL transpose_tiles(global const S* from, global S* to, Layout layout) {
  const Index from_step = layout.axis[0].from, to_step = layout.axis[1].to;
#if CPU_SHAPE
  const long first = get_group_id(0) * layout.share;
  for (long number = first; number < min(first + layout.share, layout.tiles); ++number) {
    const Tile tile = find_tile(&layout, number);
    for (int j = 0; j < tile.size1; j += W) {
      for (int i = 0; i < tile.size0; i += W) {
        const int count0 = lanes_for(tile.size0 - i), count1 = lanes_for(tile.size1 - j);
        global const S* in = from + tile.from + i * from_step + j;
        global S* out = to + tile.to + j * to_step + i;
        if (count0 == W && count1 == W) {
          T rows[W];
          UNROLL for (int r = 0; r < W; ++r) rows[r] = MOVE_IN(global, S, in + r * from_step);
          transpose(rows);
          UNROLL for (int r = 0; r < W; ++r) MOVE_OUT(global, S, out + r * to_step, rows[r]);
        } else {
          ROLLED for (int r = 0; r < count1; ++r) {
            ROLLED for (int l = 0; l < count0; ++l) out[r * to_step + l] = in[l * from_step + r];
          }
        }
      }
    }
  }
#else
  local S staged[TILE][TILE + 1];  // the spare column spreads a column over all banks
  const Tile tile = find_tile(&layout, get_group_id(0));
  const int lane = get_local_id(0) % TILE, first = get_local_id(0) / TILE;
  for (int i = first; i < tile.size0; i += GROUP / TILE) {
    if (lane < tile.size1) staged[i][lane] = from[tile.from + i * from_step + lane];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int j = first; j < tile.size1; j += GROUP / TILE) {
    if (lane < tile.size0) to[tile.to + j * to_step + lane] = staged[lane][j];
  }
#endif
}
