// The CPU's convolution with packed weights, for int8 levels and for windows that meet padding. A task gathers the
// patches of a block of pixels as rows of words, and takes them through some panels of the weights, a tile at a time.

#if TERMS == 1
typedef VEC(int) Words;
#define TERM uint
#define dot_add(sums, a, b) ((sums) + AS(float, a) * AS(float, b))
#elif TERMS == 2
#define TERM ushort
#else
#define TERM uchar
#endif

#if OF_LEVELS
typedef Words Sums;
#else
typedef T Sums;
#endif

#define LIFT (OF_LEVELS ? 0x80808080u : 0)
#define ROWS_AHEAD (3 * ROWS)  // as a tile of few words ends before a fetch from memory does
#define IN_WORDS (TERMS * W)   // the terms in a vector of words

INLINE VEC(TERM) terms_of(VEC(BITS) bits) {
#if !CONVERTS
  return bits ^ (TERM)LIFT;
#elif OF_LEVELS
  return AS(ushort, CONVERT(short, AS(char, bits)));
#else
  return to_bfloat16(decode(bits));
#endif
}

// These move whole vectors, so a run spills into the next one's place before that is written.
INLINE void fill_run(TERM* to, Stored padding, long count) {
  ROLLED
  for (long i = 0; i < count; i += W) MOVE_OUT(private, TERM, to + i, terms_of(padding));
}

INLINE void copy_terms(TERM* to, global const Stored* from) {
  MOVE_OUT(private, TERM, to, terms_of(MOVE_IN(global, BITS, from)));
}

INLINE void copy_vectors(TERM* to, global const Stored* from, long count) {
  ROLLED
  for (long i = 0; i < count; i += IN_WORDS) {
#if CONVERTS
    UNROLL
    for (int j = 0; j < IN_WORDS; j += W) copy_terms(to + i + j, from + i + j);
#else
    MOVE_OUT(private, uint, (uint*)(to + i), MOVE_IN(global, uint, (global const uint*)(from + i)) ^ LIFT);
#endif
  }
}

// Short runs, as of an image's colours, have a loop that moves no more than they need.
INLINE void copy_runs(TERM* to, long pitch, global const Stored* from, long step, long run, long count) {
  if (TERMS > 1 && run <= 2 * W) {
    UNROLL_BY(2)
    for (long i = 0; i < count; ++i, to += pitch, from += step) {
      copy_terms(to, from);
      if (run > W) copy_terms(to + W, from + W);
    }
    return;
  }
  ROLLED
  for (long i = 0; i < count; ++i, to += pitch, from += step) copy_vectors(to, from, run);
}

// A row of taps that has gaps, or meets the padding or the end of x. `line` is null above and below the image.
OUTLINE void gather_taps(TERM* to, global const Stored* line, long left, const GatheredParams* p,
                         global const Stored* end) {
  const long channels = p->channels;
  ROLLED
  for (long tap = 0; tap < p->across.taps; ++tap, to += channels, left += p->across.dilation) {
    global const Stored* from = line + left * channels;
    if (!line || (ulong)left >= p->across.size) {
      fill_run(to, p->zero, channels);
    } else if (from + channels + IN_WORDS <= end) {
      copy_vectors(to, from, channels);
    } else {
      ROLLED
      for (long i = 0; i < channels; ++i) to[i] = terms_of(from[i]).s0;
    }
  }
}

OUTLINE void gather(int* block, long pitch, global const Stored* x, const GatheredParams* p, long first, long count) {
  const long channels = p->channels, width = p->across.size, height = p->down.size, taps = p->across.taps;
  const long stride = p->across.stride, run = taps * channels, depth = p->down.taps * run, outputs = p->across.outputs;
  global const Stored* end = x + p->images * height * width * channels;
  long column = first % outputs, row = first / outputs % p->down.outputs;
  x += first / outputs / p->down.outputs * height * width * channels;
  ROLLED
  for (long pixels = 0; count > 0; count -= pixels, block += pixels * pitch, column = 0) {
    pixels = min(count, outputs - column);
    ROLLED
    for (long ty = 0; ty < p->down.taps; ++ty) {
      const long in_y = p->down.origin + row * p->down.stride + ty * p->down.dilation;
      global const Stored* line = (ulong)in_y < height ? x + in_y * width * channels : 0;
      // From how many columns a row of taps is one run.
      const long spare = line + width * channels + IN_WORDS <= end ? 0 : IN_WORDS;
      const ulong starts = line && p->across.dilation == 1 ? max(width - taps + 1 - spare, 0l) : 0;
      TERM* to = (TERM*)block + ty * run;
      long left = p->across.origin + column * stride;
      ROLLED
      for (long m = 0, taken; m < pixels; m += taken, left += taken * stride, to += taken * pitch * TERMS) {
        if ((ulong)left < starts) {
          taken = min(pixels - m, ((long)starts - left - 1) / stride + 1);
          copy_runs(to, pitch * TERMS, line + left * channels, stride * channels, run, taken);
        } else {
          taken = 1;
          gather_taps(to, line, left, p, end);
        }
      }
    }
    // Its weight is zero, but what has spilled there might not be finite.
    ROLLED
    for (long m = 0; OF_BFLOAT16 && depth % 2 != 0 && m < pixels; ++m) ((TERM*)(block + m * pitch))[depth] = 0;
    if (++row < p->down.outputs) continue;
    row = 0;
    x += height * width * channels;
  }
}

INLINE void add_step(Sums sums[ROWS][VECTORS], const int* rows, long pitch, global const uint* weights) {
  Words right[VECTORS];
  UNROLL
  for (int v = 0; v < VECTORS; ++v) right[v] = AS(int, load_uint(weights + v * W, 1, W));
  UNROLL
  for (int r = 0; r < ROWS; ++r) {
    const Words left = rows[r * pitch];
    UNROLL
    for (int v = 0; v < VECTORS; ++v) sums[r][v] = dot_add(sums[r][v], left, right[v]);
  }
}

// It goes down the columns, so that the epilogue loads each channel's scales once. Rows beyond the `count` are stored
// first, where the last one then goes.
INLINE void store_tile(const T sums[ROWS][VECTORS], global Stored_out* y, long row, int count, long column,
                       long columns, const Epilogue* epilogue) {
  const int width = min((long)WIDTH, columns - column);
  if (NARROW && width < W) {
    ROLLED
    for (int r = 0; r < count; ++r)
      store_row((const S*)sums[r], y, (row + r) * columns + column, column, width, epilogue);
    return;
  }
  ROLLED
  for (int next = 0; next < width; next += W) {
    const int i = min(next, width - W);
    const long at = row * columns + column + i;
    T results[ROWS];
    UNROLL
    for (int r = 0; r < ROWS; ++r)
      results[r] =
          finish(epilogue, MOVE_IN(private, S, (const S*)sums[r] + i), at + min(r, count - 1) * columns, column + i, W);
    UNROLL
    for (int r = ROWS - 1; r >= 0; --r) store_out(y + at + min(r, count - 1) * columns, 1, W, results[r]);
  }
}

// The same from registers. A tile of levels is so soon summed that the tests and the spill would take a tenth longer.
INLINE void store_whole_tile(Sums sums[ROWS][VECTORS], global Stored_out* y, long at, long column, long columns,
                             const Epilogue* epilogue) {
  UNROLL
  for (int v = 0; v < VECTORS; ++v, at += W, column += W) {
    T results[ROWS];
    UNROLL
    for (int r = 0; r < ROWS; ++r)
      results[r] = finish(epilogue, CONVERT(float, sums[r][v]), at + r * columns, column, W);
    UNROLL
    for (int r = 0; r < ROWS; ++r) store_out(y + at + r * columns, 1, W, results[r]);
  }
}

OUTLINE void run_item(long item, global const Stored* x, global const uint* all_weights, global Stored_out* y,
                      GatheredParams p EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  const Epilogue epilogue = EPILOGUE;
  int block[GATHERED_BLOCK_BYTES / 4] __attribute__((aligned(64)));
  const long words = p.words, pitch = words + GATHERED_ROW_PADDING / 4, columns = p.columns;
  const long pixels = p.images * p.down.outputs * p.across.outputs;
  const long panels = (columns + WIDTH - 1) / WIDTH, parts = (panels + p.panels - 1) / p.panels;
  y += p.y;
  long gathered = -1;
  EACH_CLAIMED_TASK (item, task) {
    const long first = task / parts * p.rows, count = min(p.rows, pixels - first),
               first_panel = task % parts * p.panels;
    if (first != gathered) gather(block, pitch, x + p.x, &p, first, count);
    gathered = first;
    global const Stored* next_pixels = x + p.x + (first + count) * p.advance + p.lead;
    const long lines_ahead = ROWS * p.advance * sizeof(Stored) / (64 * p.panels) + 1;
    ROLLED
    for (long panel = first_panel; panel < min(first_panel + p.panels, panels); ++panel) {
      global const uint* weights = all_weights + p.weights + panel * words * WIDTH;
      global const uint* coming = weights + words * WIDTH;  // the next panel arrives a little with every step
      ROLLED
      for (long m = 0; m < count; m += ROWS) {
        if (coming >= weights + 2 * words * WIDTH) coming = weights;
        ROLLED
        for (int i = 0; i < lines_ahead; ++i, next_pixels += 64 / sizeof(Stored)) PREFETCH_FAR(next_pixels);
        const long at = (first + m) * columns + panel * WIDTH;
        long ahead = at + ROWS_AHEAD * columns;
        UNROLL
        for (int r = 0; r < ROWS; ++r, ahead += columns) {
          HIDE(ahead);
          prefetch_row(y, ahead, &epilogue);
        }
        const int* rows = block + m * pitch;
        Sums sums TABLE(ROWS, VECTORS);
        EACH_SUM (r, v) sums[r][v] = 0;
        ROLLED
        for (long k = 0; k + 1 < words; k += 2, coming += 16) {
          PREFETCH_FAR(coming);
          add_step(sums, rows + k, pitch, weights + k * WIDTH);
          add_step(sums, rows + k + 1, pitch, weights + (k + 1) * WIDTH);
        }
        if (!OF_LEVELS && words % 2 != 0) add_step(sums, rows + words - 1, pitch, weights + (words - 1) * WIDTH);
        if (OF_LEVELS && m + ROWS <= count && (panel + 1) * WIDTH <= columns) {
          store_whole_tile(sums, y, at, panel * WIDTH, columns, &epilogue);
          continue;
        }
        T spilled TABLE(ROWS, VECTORS);
        EACH_SUM (r, v) spilled[r][v] = CONVERT(float, sums[r][v]);
        store_tile(spilled, y, first + m, min((long)ROWS, count - m), panel * WIDTH, columns, &epilogue);
      }
    }
  }
}

KERNEL convolution_gathered(global const Stored* x, global const uint* weights, global Stored_out* y,
                            GatheredParams p EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  run_item(item_id(), x, weights, y, p EPILOGUE_ARGUMENTS CLAIMS_ARGUMENTS);
}
