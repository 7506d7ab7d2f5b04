// A work-item packs a block of b into panels of two vectors, then sweeps it with strips of six rows of a, keeping
// twelve sums in registers. Packing reads through tables of offsets, which is what makes a convolution a GEMM.

#define PANEL (2 * W)
#define MOST_ROWS 48
#define CACHE_LINE (64 / (int)sizeof(Stored))
#define SPARE (W > STRIP_ROWS ? W : STRIP_ROWS)  // entries at the end of a table
#define A_PITCH (TILE + ROW_PADDING)
#define MOST_RUNS (TILE > MOST_BLOCK_COLUMNS ? TILE : MOST_BLOCK_COLUMNS)

// The offsets of `count` indices from `first`. The last is repeated, so that whole vectors of them can be used.
OUTLINE void tabulate(const CpuRange* range, int operand, long first, int count, long* table) {
  const long length = range->rank > 0 ? range->size[0] : 1, step = range->stride[operand].along[0];
  ROLLED
  for (int i = 0, position = 0; i < count; i += position) {
    const long offset = offset_in(range, operand, first + i);
    position = min((long)(count - i), i == 0 ? length - first % length : length);
    ROLLED
    for (int j = 0; j < position; ++j) table[i + j] = offset + j * step;
  }
  UNROLL
  for (int l = 0; l < SPARE; ++l) table[count + l] = table[count - 1];
}

INLINE bool neighbours(const long* offsets) {
  long gaps = 0;
  UNROLL
  for (int l = 1; l < W; ++l) gaps |= offsets[l] - offsets[0] - l;
  return gaps == 0;
}

// A table cut into runs of up to W neighbouring elements.
typedef struct {
  int count;
  long highest;
  long from[MOST_RUNS];
  int to[MOST_RUNS];
} Runs;

// Index i goes to i / lanes * pitch + i % lanes * step, and no run crosses a multiple of `lanes`, a power of two.
OUTLINE void find_runs(const long* table, int count, int lanes, int pitch, int step, Runs* runs) {
  int found = 0;
  long highest = table[0];
  ROLLED
  for (int i = 0; i < count; ++found) {
    const int lane = i & (lanes - 1), most = min(min(W, count - i), lanes - lane);
    int length = 1;
    if (most == W && neighbours(table + i)) length = W;
    ROLLED
    while (length < most && table[i + length] == table[i] + length) ++length;
    runs->from[found] = table[i];
    runs->to[found] = (i >> popcount(lanes - 1)) * pitch + lane * step;
    highest = max(highest, table[i]);
    i += length;
  }
  runs->count = found;
  runs->highest = highest;
}

// Packing moves whole vectors whatever a run's length. The excess lands where a later run or line goes, or in padding.
// Only the very end of the tensor needs care.
OUTLINE void copy_near_end(global const Stored* from, long left, local S* to, int step) {
  ROLLED
  for (int l = 0; l < min(left, (long)W); ++l) to[l * step] = load_one(from + l);
}

// For a source whose runs lie along the packed lines.
OUTLINE void pack_lines(global const Stored* source, long end, const Runs* runs, const long* lines, int line_count,
                        local S* packed, int pitch) {
  const int run_count = runs->count, ahead = 4;
  ROLLED
  for (int line = 0; line < line_count; ++line, packed += pitch) {
    global const Stored* from = source + lines[line];
    if (lines[line] + runs->highest + W <= end) {
      global const Stored* later = source + lines[min(line + ahead, line_count - 1)];
      UNROLL_BY(2)
      for (int r = 0; r < run_count; ++r) {
        PREFETCH(later + runs->from[r]);
        MOVE_OUT(local, S, packed + runs->to[r], load(from + runs->from[r], 1, W));
      }
    } else {
      ROLLED
      for (int r = 0; r < run_count; ++r) {
        copy_near_end(from + runs->from[r], end - lines[line] - runs->from[r], packed + runs->to[r], 1);
      }
    }
  }
}

// For a source whose runs lie across them: fills W lanes of every line.
OUTLINE void pack_across(global const Stored* source, long end, const Runs* runs, const long* lanes, local S* packed,
                         int pitch) {
  long highest = lanes[0];
  UNROLL
  for (int l = 1; l < W; ++l) highest = max(highest, lanes[l]);
  ROLLED
  for (int r = 0; r < runs->count; ++r) {
    const long from = runs->from[r];
    local S* to = packed + runs->to[r];
    if (highest + from + W <= end) {
      T rows[W];
      UNROLL
      for (int l = 0; l < W; ++l) rows[l] = load(source + lanes[l] + from, 1, W);
      transpose(rows);
      UNROLL
      for (int l = 0; l < W; ++l) MOVE_OUT(local, S, to + l * pitch, rows[l]);
    } else {
      ROLLED
      for (int l = 0; l < W; ++l) copy_near_end(source + lanes[l] + from, end - lanes[l] - from, to + l, pitch);
    }
  }
}

#if QUANTIZED
// As pack_across, for the columns from `column` and the depths from `k`.
OUTLINE void pack_quantized(const Quantized* weights, long column, long k, int depth, local S* packed) {
  ROLLED
  for (int i = 0; i < depth; i += W) {
    T rows[W];
    UNROLL
    for (int l = 0; l < W; ++l) rows[l] = dequantize(weights, column + l, k + i);
    transpose(rows);
    UNROLL
    for (int l = 0; l < W; ++l) MOVE_OUT(local, S, packed + (i + l) * PANEL, rows[l]);
  }
}
#endif

#if OF_BFLOAT16
// These turn packed floats into words of two neighbours along k, in place. An odd last one gets a zero beside it.
#define IN_WORDS(depth) (((depth) + 1) / 2)

INLINE void pair_lines(local S* panel, int depth) {
  local VEC(uint)* lines = (local VEC(uint)*)panel;
  UNROLL
  for (int v = 0; v < 2; ++v) {
    if (depth % 2 != 0) lines[2 * depth + v] = 0;
  }
  ROLLED
  for (int k = 0; k < IN_WORDS(depth); ++k) {
    UNROLL
    for (int v = 0; v < 2; ++v) lines[2 * k + v] = lines[4 * k + v] >> 16 | lines[4 * k + 2 + v];
  }
}

INLINE void pair_row(local S* row, int depth) {
  row[depth] = 0;
  ROLLED
  for (int k = 0; k < depth; k += W) {
    MOVE_OUT(local, ushort, (local ushort*)row + k, CONVERT(ushort, MOVE_IN(local, uint, (local uint*)row + k) >> 16));
  }
}
#else
#define IN_WORDS(depth) (depth)
#endif

// Where a strip's results go.
typedef struct {
  global Stored_out* c;
  const long* rows;
  int row_count;
  const long* columns;
  int column_count;
  const bool* whole;  // for each vector of columns, whether it is contiguous
  S alpha, beta;
} Destination;

OUTLINE void scatter(const Destination* to, int column, const T* sums) {
  ROLLED
  for (int v = 0; v < 2; ++v, column += W) {
    const long* columns = to->columns + column;
    const int count = min(W, to->column_count - column);
    ROLLED
    for (int r = 0; r < to->row_count && count > 0; ++r) {
      global Stored_out* row = to->c + to->rows[r];
      const T sum = sums[2 * r + v];
      if (to->whole[column / W]) {
        store_scaled(row + columns[0], 1, W, sum, to->alpha, to->beta);
        continue;
      }
      const S* lanes = (const S*)&sums[2 * r + v];
      ROLLED
      for (int l = 0; l < count; ++l) store_scaled(row + columns[l], 0, 1, lanes[l], to->alpha, to->beta);
    }
  }
}

// Asks for the next block of a, a cache line here and there, while this one is multiplied.
typedef struct {
  global const Stored* a;
  const long *rows, *depths;
  int row_count, row_step, depth, depth_step, per_panel, done;
} Lookahead;

INLINE void look_ahead(Lookahead* next) {
  ROLLED
  for (int i = 0; i < next->per_panel && next->done < next->depth; ++i, next->done += next->depth_step) {
    ROLLED
    for (int r = 0; r < next->row_count; r += next->row_step) {
      PREFETCH(next->a + next->rows[r] + next->depths[next->done]);
    }
  }
}

// `rows` is a constant once this is inlined, but loops are unrolled before that, so they cannot have it as a bound.
INLINE void multiply_strip(const int rows, local const S* a, local const S* b, int depth, int panel_pitch,
                           const Destination* to, Lookahead* next) {
  ROLLED
  for (int column = 0; column < to->column_count; column += PANEL, b += panel_pitch) {
    look_ahead(next);
    UNROLL
    for (int r = 0; r < STRIP_ROWS; ++r) PREFETCH(to->c + to->rows[r] + to->columns[column + W - 1] + W);
    T sums[2 * STRIP_ROWS];
    UNROLL
    for (int i = 0; i < 2 * STRIP_ROWS; ++i) sums[i] = 0;
    UNROLL_BY(4)
    for (long k = 0; k < depth; ++k) {
      const T left = ((local const T*)b)[2 * k], right = ((local const T*)b)[2 * k + 1];
      UNROLL
      for (int r = 0; r < STRIP_ROWS; ++r) {
        if (r >= rows) continue;
#if OF_BFLOAT16
        const Words factor = ((local const int*)a)[r * A_PITCH + k];
        sums[2 * r] = dot_add(sums[2 * r], factor, AS(int, left));
        sums[2 * r + 1] = dot_add(sums[2 * r + 1], factor, AS(int, right));
#else
        const T factor = (T)(a[r * A_PITCH + k]);
        sums[2 * r] += factor * left;
        sums[2 * r + 1] += factor * right;
#endif
      }
    }
    if (to->row_count == rows && to->whole[column / W] && to->whole[column / W + 1]) {
      UNROLL
      for (int i = 0; i < 2 * STRIP_ROWS; ++i) {
        if (i >= 2 * rows) continue;
        global Stored_out* out = to->c + to->rows[i / 2] + to->columns[column + i % 2 * W];
        store_scaled(out, 1, W, sums[i], to->alpha, to->beta);
      }
    } else {
      T spilled[2 * STRIP_ROWS];  // a copy, so that `sums` itself can stay in registers
      UNROLL
      for (int i = 0; i < 2 * STRIP_ROWS; ++i) spilled[i] = sums[i];
      scatter(to, column, spilled);
    }
  }
}

OUTLINE void run_item(long item, global const Stored* a, global const Stored* b, global Stored_out* c, CpuGemmParams p,
                      S alpha, S beta QUANTIZED_PARAMETERS RAGGED_PARAMETERS, local T* memory) {
  DECLARE_QUANTIZED(weights);
  Share share = share_of(item, &p);
  if (!ENTER_PART(share, p)) return;
  const long a_start = offset_in(&p.batch, OF_A, share.batch), b_start = offset_in(&p.batch, OF_B, share.batch);
  const long a_end = p.end[OF_A] - a_start, b_end = p.end[OF_B] - b_start;
  a += p.offset[OF_A] + a_start;
  b += p.offset[OF_B] + b_start;
  c += p.offset[OF_C] + offset_in(&p.batch, OF_C, share.batch) + share.split * p.split_stride;
  local S* const packed_a = (local S*)memory;
  local S* const packed_b = packed_a + (p.block_m + W) * A_PITCH;
  const int panel_pitch = (IN_WORDS(p.block_k) + W) * PANEL, columns = share.n_end - share.n;
  const int unbroken = 1 << 20;

  long b_columns[MOST_BLOCK_COLUMNS + SPARE], c_columns[MOST_BLOCK_COLUMNS + SPARE], a_depths[TILE + SPARE],
      b_depths[TILE + SPARE];
  long a_rows[2 * MOST_ROWS + SPARE], c_rows[MOST_ROWS + SPARE];
  bool whole[MOST_BLOCK_COLUMNS / W + 1];
  Runs a_runs, b_runs;
  tabulate(&p.n, OF_B, share.n, columns, b_columns);
  tabulate(&p.n, OF_C, share.n, columns, c_columns);
  ROLLED
  for (int i = 0; i < columns + W; i += W) {
    whole[i / W] = i + W <= columns && neighbours(c_columns + i);
  }
  const int row_step = p.along_k[OF_A] ? 1 : CACHE_LINE, depth_step = p.along_k[OF_A] ? CACHE_LINE : 1;
  const int per_panel = p.block_k / (depth_step * (p.block_m / STRIP_ROWS) * ((columns + PANEL - 1) / PANEL)) + 1;
  if (!p.along_k[OF_B]) find_runs(b_columns, columns, PANEL, panel_pitch, 1, &b_runs);

  // A ragged sum may have no terms here.
  ROLLED
  for (long m = share.m; IS_RAGGED && share.k >= share.k_end && m < share.m_end; ++m) {
    ROLLED
    for (int i = 0; i < columns; ++i) c[offset_in(&p.m, OF_C, m) + c_columns[i]] = 0;
  }
  ROLLED
  for (long k = share.k; k < share.k_end; k += p.block_k) {
    const int depth = min(p.block_k, share.k_end - k);
    tabulate(&p.k, OF_A, k, depth, a_depths);
    tabulate(&p.k, OF_B, k, depth, b_depths);
    if (p.along_k[OF_A]) find_runs(a_depths, depth, unbroken, 0, 1, &a_runs);
    // Stale numbers in spare lanes reach no result, but subnormal ones would be slow.
    local T* last_panel = (local T*)(packed_b + columns / PANEL * panel_pitch);
    ROLLED
    for (int i = 0; i < 2 * depth && columns % PANEL != 0 && !OF_BFLOAT16; ++i) last_panel[i] = 0;
    if (p.along_k[OF_B]) {
      find_runs(b_depths, depth, unbroken, 0, PANEL, &b_runs);
      ROLLED
      for (int i = 0; i < columns; i += W) {
        local S* lanes = packed_b + i / PANEL * panel_pitch + i % PANEL;
#if QUANTIZED
        pack_quantized(&weights, share.n + i, k, depth, lanes);
#else
        pack_across(b, b_end, &b_runs, b_columns + i, lanes, PANEL);
#endif
#if OF_BFLOAT16
        if (i % PANEL != 0 || i + W >= columns) pair_lines(lanes - i % PANEL, depth);
#endif
      }
    } else {
#if OF_BFLOAT16
      ROLLED
      for (int i = 0; i < depth; i += W / 2) {
        local S* lines = packed_b + i / 2 * PANEL;
        pack_lines(b, b_end, &b_runs, b_depths + i, min(depth - i, W / 2), lines, PANEL);
        ROLLED
        for (int j = 0; j < columns; j += PANEL, lines += panel_pitch) pair_lines(lines, min(depth - i, W / 2));
      }
#else
      pack_lines(b, b_end, &b_runs, b_depths, depth, packed_b, PANEL);
#endif
    }

    ROLLED
    for (long m = share.m; m < share.m_end; m += p.block_m) {
      const int rows = min(p.block_m, share.m_end - m), even_rows = rows + rows % 2;
      const int next_rows = min(p.block_m, share.m_end - m - rows);
      tabulate(&p.m, OF_A, m, rows + next_rows, a_rows);
      tabulate(&p.m, OF_C, m, rows, c_rows);
      if (p.along_k[OF_A]) {
        pack_lines(a, a_end, &a_runs, a_rows, even_rows, packed_a, A_PITCH);
      } else {
        find_runs(a_rows, even_rows, unbroken, 0, A_PITCH, &a_runs);
        ROLLED
        for (int i = 0; i < depth; i += W) pack_across(a, a_end, &a_runs, a_depths + i, packed_a + i, A_PITCH);
      }
#if OF_BFLOAT16
      ROLLED
      for (int r = 0; r < even_rows; ++r) pair_row(packed_a + r * A_PITCH, depth);
#endif
      Lookahead next = {a, a_rows + rows, a_depths, next_rows, row_step, depth, depth_step, per_panel, 0};
      ROLLED
      for (int r = 0; r < rows; r += STRIP_ROWS) {
        const Destination to = {c,     c_rows + r, min(STRIP_ROWS, rows - r), c_columns, columns,
                                whole, alpha,      k > share.k ? 1 : beta};
        local const S* strip = packed_a + r * A_PITCH;
        if (to.row_count > 4) {
          multiply_strip(6, strip, packed_b, IN_WORDS(depth), panel_pitch, &to, &next);
        } else if (to.row_count > 2) {
          multiply_strip(4, strip, packed_b, IN_WORDS(depth), panel_pitch, &to, &next);
        } else {
          multiply_strip(2, strip, packed_b, IN_WORDS(depth), panel_pitch, &to, &next);
        }
      }
    }
  }
}

KERNEL gemm(global const Stored* a, global const Stored* b, global Stored_out* c, CpuGemmParams p, S alpha,
            S beta QUANTIZED_PARAMETERS RAGGED_PARAMETERS, local T* memory) {
  run_item(item_id(), a, b, c, p, alpha, beta QUANTIZED_ARGUMENTS RAGGED_ARGUMENTS, memory);
}
