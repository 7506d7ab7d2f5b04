// A work-item has some columns of a product with GEMV_ROWS rows at most, as in decoding. It takes as long as reading b
// does, so b is read once, where it lies: by dot products if that is along k, or else by adding up its rows.

#define EACH_ROW(r) \
  UNROLL            \
  for (int r = 0; r < GEMV_ROWS; ++r)
#define EACH_COLUMN(j) \
  UNROLL               \
  for (int j = 0; j < GEMV_COLUMNS; ++j)
#define EACH_SUM(r, j) \
  EACH_ROW (r)         \
    EACH_COLUMN (j)

typedef struct {
  global const Stored* a[GEMV_ROWS];  // spare ones repeat the last
  global Stored_out* c[GEMV_ROWS];
  Index a_step, c_step;
} Rows;

#if B_ALONG_K

#define BYTES_PER_STEP (QUANTIZED ? GEMV_COLUMNS * QUANTIZED / 8 : GEMV_COLUMNS * (int)sizeof(Stored))
#if QUANTIZED
typedef uchar Element;
#define READ(p, j, count) unpack(p, j % 2, count)
#else
typedef Stored Element;
#define READ(p, j, count) load(p, 1, count)
#endif

INLINE void add_products(const Rows* rows, global const Element* lines[GEMV_COLUMNS], Index k, int count,
                         T sums[GEMV_ROWS][GEMV_COLUMNS]) {
  T left[GEMV_ROWS];
  EACH_ROW (r) left[r] = load(rows->a[r] + k * rows->a_step, rows->a_step, count);
  UNROLL
  for (int j = 0; j < GEMV_COLUMNS; ++j) {
    const T right = READ(lines[j] + k, j, count);
    EACH_ROW (r) sums[r][j] = where(mask(LANES(int) < count), sums[r][j] + left[r] * right, sums[r][j]);
  }
}

#else

// Adds `depth` rows of b, which is at most 4, to one vector of columns.
INLINE void add_rows(S factors[4][GEMV_ROWS], global const Stored* b, Index pitch, int depth, int count,
                     T sums[GEMV_ROWS]) {
  T part[GEMV_ROWS];
  EACH_ROW (r) part[r] = 0;
  UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i >= depth) continue;
    PREFETCH_FAR(b + (i + 8) * pitch);
    const T right = load(b + i * pitch, 1, count);
    EACH_ROW (r) part[r] += factors[i][r] * right;
  }
  EACH_ROW (r) sums[r] += part[r];
}

#endif

KERNEL gemm(global const Stored* a, global const Stored* b, global Stored_out* c, CpuGemmParams p, S alpha,
            S beta QUANTIZED_PARAMETERS RAGGED_PARAMETERS) {
  DECLARE_QUANTIZED(weights);
  Share share = share_of(group_id(), &p);
  if (!ENTER_PART(share, p)) return;
  a += p.offset[OF_A] + offset_in(&p.batch, OF_A, share.batch);
  b += p.offset[OF_B] + offset_in(&p.batch, OF_B, share.batch);
  c += p.offset[OF_C] + offset_in(&p.batch, OF_C, share.batch) + share.split * p.split_stride;
  Rows rows = {.a_step = p.k.stride[OF_A].along[0], .c_step = p.n.stride[OF_C].along[0]};
  EACH_ROW (r) {
    rows.a[r] = a + offset_in(&p.m, OF_A, min((Index)r, share.m_end - 1));
    rows.c[r] = c + offset_in(&p.m, OF_C, min((Index)r, share.m_end - 1));
  }

#if B_ALONG_K
#if QUANTIZED
  const Index run = (weights.group + W - 1) / W * W;
#else
  const Index run = 64 * W;
#endif
  for (Index first = share.n; first < share.n_end; first += GEMV_COLUMNS) {
    Index columns[GEMV_COLUMNS];
    global const Element* lines[GEMV_COLUMNS];
    UNROLL
    for (int j = 0; j < GEMV_COLUMNS; ++j) {
      columns[j] = min(first + j, share.n_end - 1);
#if QUANTIZED
      lines[j] = QUANTIZED == 4 && j % 2 ? lines[j - 1] : bytes_of(&weights, columns[j]);
#else
      lines[j] = b + columns[j] * (Index)p.n.stride[OF_B].along[0];
#endif
    }
    // The next lines mostly follow these in memory, where they are asked for in one stream.
    global const char* next = (global const char*)(lines[0] + 2 * (lines[2] - lines[0]));
    T totals TABLE(GEMV_ROWS, GEMV_COLUMNS);
    EACH_SUM (r, j) totals[r][j] = 0;
    // A run shares its scales. Summing by runs is also more accurate.
    ROLLED
    for (Index start = share.k; start < share.k_end; start += run) {
      const Index stop = min(start + run, share.k_end);
      T sums TABLE(GEMV_ROWS, GEMV_COLUMNS);
      EACH_SUM (r, j) sums[r][j] = 0;
      Index k = start;
      ROLLED
      for (; k + W <= stop; k += W) {
        UNROLL
        for (int i = 0; i < W * BYTES_PER_STEP; i += 64) PREFETCH_FAR(next + k * BYTES_PER_STEP + i);
        add_products(&rows, lines, k, W, sums);
      }
      if (k < stop) add_products(&rows, lines, k, stop - k, sums);
#if QUANTIZED
      EACH_SUM (r, j) sums[r][j] *= scale_of(&weights, columns[j], start);
#endif
      EACH_SUM (r, j) totals[r][j] += sums[r][j];
    }
    S sums[GEMV_ROWS * GEMV_COLUMNS];
    EACH_SUM (r, j) sums[r * GEMV_COLUMNS + j] = sum_of_lanes(totals[r][j]);
    for (int i = 0; i < share.m_end * GEMV_COLUMNS; ++i) {
      const Index column = first + i % GEMV_COLUMNS;
      if (column < share.n_end)
        store_scaled(rows.c[i / GEMV_COLUMNS] + column * rows.c_step, 0, 1, sums[i], alpha, beta);
    }
  }

#else
  const Index first = share.n, pitch = p.k.stride[OF_B].along[0];
  const Index end = min(first + GEMV_STRIP * W, share.n_end);
  const int whole = max(end - first, (Index)0) / W, rest = max(end - first, (Index)0) % W;
  T sums TABLE(GEMV_STRIP, GEMV_ROWS);
  for (int v = 0; v < GEMV_STRIP && v <= whole; ++v)
    EACH_ROW (r) sums[v][r] = 0;
  ROLLED
  for (Index k = share.k; k < share.k_end; k += 4) {
    const int depth = min(share.k_end - k, (Index)4);
    S factors TABLE(4, GEMV_ROWS);
    UNROLL
    for (int i = 0; i < 4; ++i) {
      EACH_ROW (r) factors[i][r] = load_one(rows.a[r] + (k + min(i, depth - 1)) * rows.a_step);
    }
    global const Stored* line = b + k * pitch + first;
    int v = 0;
    for (; v < GEMV_STRIP && v < whole && depth == 4; ++v) add_rows(factors, line + v * W, pitch, 4, W, sums[v]);
    for (; v < GEMV_STRIP && v < whole + (rest > 0); ++v) {
      add_rows(factors, line + v * W, pitch, depth, v < whole ? W : rest, sums[v]);
    }
  }
  for (int v = 0; v < GEMV_STRIP && v < whole + (rest > 0); ++v) {
    ROLLED
    for (int r = 0; r < share.m_end; ++r) {
      store_scaled(rows.c[r] + (first + v * W) * rows.c_step, rows.c_step, v < whole ? W : rest, sums[v][r], alpha,
                   beta);
    }
  }
#endif
}
