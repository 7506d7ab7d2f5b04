// The CPU's whole convolution by Winograd's method, with packed weights. A task takes a block of tiles inwards, through
// the products and outwards. Each work-item has planes of its own, so that no point passes from one core to another.

// For one point, and whole tiles of rows. The weights that come `next` arrive meanwhile.
INLINE void multiply_points(global const Stored* inputs, long depth, global const Stored* weights,
                            global const Stored* next, global uint* products, long columns, long count) {
  ROLLED
  for (long column = 0; column < columns; column += WIDTH, weights += depth * WIDTH) {
    global const Stored* coming = column + WIDTH < columns ? weights + depth * WIDTH : next;
    ROLLED
    for (long m = 0; m < count; m += ROWS) {
      global const Stored* rows[ROWS];
      UNROLL
      for (int r = 0; r < ROWS; ++r) rows[r] = inputs + min(m + r, count - 1) * depth;
      T sums TABLE(ROWS, VECTORS);
      EACH_SUM (r, v) sums[r][v] = 0;
      UNROLL_BY(2)
      for (long k = 0; k < depth; ++k, coming += 16) {
        PREFETCH_FAR(coming);
        add_step(sums, rows, k, weights + k * WIDTH);
      }
      EACH_SUM (r, v) store_uint(products + (m + r) * columns + column + v * W, 1, W, AS(uint, sums[r][v]));
    }
  }
}

OUTLINE void run_item(long item, global Stored_out* y, global uint* points,
                      WinogradWhole p REPAIR_PARAMETERS EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  const Epilogue epilogue = EPILOGUE;
  const long block = p.tiles.piece, words = p.words, columns = p.columns,
             parts = (p.y.channels + columns - 1) / columns;
  const long per_word = sizeof(uint) / sizeof(Point), per_point = terms.weights.column;
  WinogradTiles results = p.tiles;
  results.top = results.left = 0;
  global uint* products = points + p.points + item * SIDE * SIDE * p.plane;
  global uint* inputs = products + block * columns;
  long transformed = -1;
  EACH_CLAIMED_TASK (item, task) {
    const long first = task / parts * block, count = min(block, p.tiles.count - first), start = task % parts * columns;
    ROLLED
    for (long i = 0; first != transformed && i < count; ++i) {
      tile_inwards(all_x + p.x.offset, &p.x, corner_of(first + i, &p.tiles, &p.x), 0, p.x.channels,
                   (global Point*)(inputs + i * words), p.plane * per_word, OF_LEVELS ? p.zero : 0);
    }
    transformed = first;
    global const Stored* weights = all_weights + terms.weights.offset + start * words;
    ROLLED
    for (long point = 0; point < SIDE * SIDE; ++point) {
      global const Stored* next = weights + (point + 1 < SIDE * SIDE ? (point + 1) * per_point : columns * words);
      multiply_points(inputs + point * p.plane, words, weights + point * per_point, next, products + point * p.plane,
                      columns, count);
    }
    ROLLED
    for (long i = 0; i < count; ++i) {
      tile_outwards(products + i * columns, p.plane, y + p.y.offset, &p.y, corner_of(first + i, &results, &p.y), start,
                    min(start + columns, p.y.channels), &epilogue, all_x, all_weights, &terms);
    }
  }
}

KERNEL winograd(global Stored_out* y, global uint* points,
                WinogradWhole p REPAIR_PARAMETERS EPILOGUE_PARAMETERS CLAIMS_PARAMETERS) {
  run_item(item_id(), y, points, p REPAIR_ARGUMENTS EPILOGUE_ARGUMENTS CLAIMS_ARGUMENTS);
}
