// The CPU's product with packed weights. Rows of a are read where they lie, in runs of neighbouring elements, so
// nothing is copied and a tile's sums stay in registers from first to last. A task takes a block of rows through one
// panel.

OUTLINE long row_offset(const CpuRange* range, long index) { return offset_in(range, OF_A, index); }

OUTLINE void run_item(long item, global const Stored* all_a, global const Stored* all_b, global Stored_out* all_c,
                      PackedRanges ranges, GemmBases bases, long columns, long block_rows,
                      long run EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  const Epilogue epilogue = EPILOGUE;
  const long depth = ranges.k.count, runs = depth / run, line = max(ranges.m.size[0], 1l),
             step = ranges.m.stride[OF_A].along[0];
  const long panels = (columns + WIDTH - 1) / WIDTH, blocks = (ranges.m.count + block_rows - 1) / block_rows;
  long starts[MOST_PACKED_RUNS];
  ROLLED
  for (int i = 0; i < runs; ++i) starts[i] = row_offset(&ranges.k, i * run);

  EACH_CLAIMED_TASK (item, task) {
    const long panel = task % panels, first = task / panels % blocks * block_rows, batch = task / panels / blocks;
    const long end = min(first + block_rows, ranges.m.count);
    global const Stored* a = all_a + bases.a + batch * ranges.batch.stride[OF_A].along[0];
    global const Stored* b = all_b + bases.b + batch * ranges.batch.stride[OF_B].along[0] + panel * depth * WIDTH;
    global Stored_out* c = all_c + bases.c + batch * ranges.batch.stride[OF_C].along[0];
    // The next panel arrives a little with every step.
    global const Stored* coming = b + depth * WIDTH;
    long at = row_offset(&ranges.m, first), left_in_line = line - first % line;

    ROLLED
    for (long m = first; m < end; m += ROWS) {
      global const Stored* rows[ROWS];
      UNROLL
      for (int r = 0; r < ROWS; ++r) {
        rows[r] = a + at;
        if (m + r + 1 >= end) continue;
        at += step;
        if (--left_in_line > 0) continue;
        at = row_offset(&ranges.m, m + r + 1);
        left_in_line = line;
      }
      UNROLL
      for (int r = 0; r < ROWS; ++r) prefetch_row(c, (m + r) * columns + panel * WIDTH, &epilogue);
      if (coming >= b + 2 * depth * WIDTH) coming = b;

      T sums TABLE(ROWS, VECTORS);
      EACH_SUM (r, v) sums[r][v] = 0;
      global const Stored* weights = b;
      ROLLED
      for (int i = 0; i < runs; ++i) {
        long k = starts[i];
        global const Stored* next_rows = a + at + k;
        ROLLED
        for (const long stop = k + run - 1; k < stop;
             k += 2, weights += 2 * WIDTH, coming += 8, next_rows += 2 * ROWS) {
          PREFETCH_FAR(coming);
          PREFETCH_FAR(next_rows);
          add_step(sums, rows, k, weights);
          add_step(sums, rows, k + 1, weights + WIDTH);
        }
        if (run % 2 == 0) continue;
        add_step(sums, rows, k, weights);
        weights += WIDTH;
      }

      T spilled TABLE(ROWS, VECTORS);  // a copy, so that `sums` itself can stay in registers
      EACH_SUM (r, v) spilled[r][v] = sums[r][v];
      ROLLED
      for (int r = 0; r < min((long)ROWS, end - m); ++r) {
        store_row((const S*)spilled[r], c, (m + r) * columns + panel * WIDTH, panel * WIDTH,
                  min((long)WIDTH, columns - panel * WIDTH), &epilogue);
      }
    }
  }
}

KERNEL multiply_packed(global const Stored* all_a, global const Stored* all_b, global Stored_out* all_c,
                       PackedRanges ranges, GemmBases bases, long columns, long block_rows,
                       long run EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  run_item(item_id(), all_a, all_b, all_c, ranges, bases, columns, block_rows, run EPILOGUE_ARGUMENTS CLAIMS_ARGUMENTS);
}
