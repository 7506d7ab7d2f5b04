// The CPU's Projection with Panels. Rows of x are normalised and packed into tiles of ROWS, block by block. A task then
// takes all tiles through one panel. With WEIGHT_BITS of 8 or fewer, a block of a row becomes int8 levels, followed by
// their scale and by what the lift of the weights adds to a sum.

#define QUANTIZED (WEIGHT_BITS <= 8)
#define WORDS (PANEL_SIDE / TERMS)                   // of a row, in a block
#define PITCH (WORDS + 2 * QUANTIZED)                // between rows
#define BLOCK_VECTORS (2 * WEIGHT_BITS + QUANTIZED)  // of a panel
#define VECTORS_AHEAD 48
#define EACH_SUM(r, v)                  \
  UNROLL                                \
  for (int r = 0; r < ROWS; ++r) UNROLL \
  for (int v = 0; v < 2; ++v)

#if TERMS == 1
typedef VEC(int) Words;
#define dot_add(sums, a, b) ((sums) + AS(float, a) * AS(float, b))
#endif
#if QUANTIZED
typedef Words Sums;
#else
typedef T Sums;
#endif

INLINE void pack_block(global uint* to, T low, T high) {
#if QUANTIZED
  T sizes = larger(fabs(low), fabs(high));
  UNROLL
  for (int round = 1; round < W; round *= 2) sizes = larger((T)(sizes.even, sizes.even), (T)(sizes.odd, sizes.odd));
  const S gain = sizes.s0 > 0x1p-120f ? 127 / sizes.s0 : 0;
  low = nearest_level(low * gain, -127, 127);
  high = nearest_level(high * gain, -127, 127);
  MOVE_OUT(global, uchar, (global uchar*)to, to_level(low));
  MOVE_OUT(global, uchar, (global uchar*)to + W, to_level(high));
  to[WORDS] = as_uint(sizes.s0 / 127);
  to[WORDS + 1] = (int)sum_of_lanes(low + high) * -(1 << (WEIGHT_BITS - 1));
#elif OF_BFLOAT16
  MOVE_OUT(global, ushort, (global ushort*)to, to_bfloat16(low));
  MOVE_OUT(global, ushort, (global ushort*)to + W, to_bfloat16(high));
#else
  MOVE_OUT(global, uint, to, AS(uint, low));
  MOVE_OUT(global, uint, to + W, AS(uint, high));
#endif
}

// Spare rows repeat the last.
OUTLINE void pack_tile(global uint* tile, global const Stored* all_x, global const Stored* gains, long first,
                       const ProjectParams* p) {
  const long depth = p->depth;
  ROLLED
  for (int r = 0; r < ROWS; ++r) {
    global const Stored* x = all_x + p->x + min(first + r, p->rows - 1) * depth;
    T squares = 0;
    ROLLED
    for (long k = 0; p->gains >= 0 && k < depth; k += W) squares += square(load(x + k, 1, W));
    const S inverse_rms = 1 / sqrt(sum_of_lanes(squares) / depth + p->epsilon);
    global uint* to = tile + r * PITCH;
    ROLLED
    for (long k = 0; k < depth; k += PANEL_SIDE, to += ROWS * PITCH) {
      T halves[2];
      UNROLL
      for (int v = 0; v < 2; ++v) {
        halves[v] = load(x + k + v * W, 1, W);
        if (p->gains >= 0) halves[v] = halves[v] * inverse_rms * load(gains + p->gains + k + v * W, 1, W);
      }
      pack_block(to, halves[0], halves[1]);
    }
  }
}

// Word `w` of a block's columns. With 4 bits, two words share their bytes.
INLINE Words weights_at(global const uint* block, int w, int v) {
  const VEC(uint) stored = load_uint(block + ((WEIGHT_BITS == 4 ? w / 2 : w) * 2 + v) * W, 1, W);
  return AS(int, WEIGHT_BITS == 4 ? stored >> w % 2 * 4 & 0x0f0f0f0f : stored);
}

INLINE void add_block(T totals[ROWS][2], global const uint* x, global const uint* block) {
  Sums sums TABLE(ROWS, 2);
  EACH_SUM (r, v) sums[r][v] = QUANTIZED ? (int)x[r * PITCH + PITCH - 1] : 0;
  UNROLL
  for (int w = 0; w < WORDS; ++w) {
    const Words right[2] = {weights_at(block, w, 0), weights_at(block, w, 1)};
    EACH_SUM (r, v) sums[r][v] = dot_add(sums[r][v], right[v], (Words)(int)x[r * PITCH + w]);
  }
#if QUANTIZED
  const VEC(uint) both = load_uint(block + (BLOCK_VECTORS - 1) * W, 1, W);
  const T scales[2] = {AS(float, both << 16), AS(float, both & 0xffff0000u)};
  EACH_SUM (r, v) totals[r][v] += CONVERT(float, sums[r][v]) * (scales[v] * as_float(x[r * PITCH + WORDS]));
#else
  EACH_SUM (r, v) totals[r][v] += sums[r][v];
#endif
}

// A gated panel has gates in one vector and their values in the other.
INLINE void store_row(global float* y, global const Stored* bias, long row, long panel, T first, T second,
                      const ProjectParams* p) {
  const long half_width = p->panels * W, column = p->gated ? panel * W : panel * 2 * W;
  if (p->bias >= 0) {
    first += load(bias + p->bias + column, 1, W);
    second += load(bias + p->bias + column + (p->gated ? half_width : W), 1, W);
  }
  y += p->y + row * (p->gated ? half_width : 2 * half_width) + column;
  if (p->gated) {
    MOVE_OUT(global, S, y, first * sigmoid(first) * second);
    return;
  }
  MOVE_OUT(global, S, y, p->adds ? first + MOVE_IN(global, S, y) : first);
  MOVE_OUT(global, S, y + W, p->adds ? second + MOVE_IN(global, S, y + W) : second);
}

#define PARAMETERS                                                                                               \
  global const Stored *x, global const Stored *gains, global const uint *all_weights, global const Stored *bias, \
      global float *y, global uint *tiles, ProjectParams p CLAIMS_PARAMETERS
#define ARGUMENTS x, gains, all_weights, bias, y, tiles, p CLAIMS_ARGUMENTS

OUTLINED(KERNEL, project_by_panels, PARAMETERS, ARGUMENTS) {
  const long item = launch_group();
  const long blocks = p.depth / PANEL_SIDE, tile_size = blocks * ROWS * PITCH, panel_size = blocks * BLOCK_VECTORS * W;
  const long tile_count = (p.rows + ROWS - 1) / ROWS, vectors_per_turn = (BLOCK_VECTORS + tile_count - 1) / tile_count;
  tiles += p.tiles;
  if (p.work == (PACKS | MULTIPLIES)) pack_tile(tiles += item * tile_size, x, gains, 0, &p);
  EACH_CLAIMED_TASK (item, task) {
    if (p.work == PACKS) {
      pack_tile(tiles + task * tile_size, x, gains, task * ROWS, &p);
      continue;
    }
    global const uint* weights = all_weights + p.weights + task * panel_size;
    // A lone tile reads the weights as one stream. Otherwise the next panel arrives a little with every block.
    global const uint* coming = weights + (tile_count == 1 ? VECTORS_AHEAD * W : panel_size);
    ROLLED
    for (long tile = 0; tile < tile_count; ++tile) {
      if (coming >= weights + 2 * panel_size) coming = weights;
      T totals TABLE(ROWS, 2);
      EACH_SUM (r, v) totals[r][v] = 0;
      ROLLED
      for (long block = 0; block < blocks; ++block) {
        ROLLED
        for (int i = 0; i < vectors_per_turn; ++i, coming += W) PREFETCH_FAR(coming);
        add_block(totals, tiles + tile * tile_size + block * ROWS * PITCH, weights + block * BLOCK_VECTORS * W);
      }
      T spilled TABLE(ROWS, 2);  // a copy, so that `totals` itself can stay in registers
      EACH_SUM (r, v) spilled[r][v] = totals[r][v];
      ROLLED
      for (int r = 0; r < min((long)ROWS, p.rows - tile * ROWS); ++r)
        store_row(y, bias, tile * ROWS + r, task, spilled[r][0], spilled[r][1], &p);
    }
  }
}
