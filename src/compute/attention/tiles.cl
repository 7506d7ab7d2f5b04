// The two products of attention. A group owns a tile of rows, which lie along the lanes of its vectors, so that a
// softmax needs no sums across lanes. The other side's rows stream past in blocks.
//
// Work-items stand ACROSS the tile, with VECTORS each, and DOWN a block's rows or the features.

#define DOWN (GROUP / ACROSS)
#define LINE (ACROSS * VECTORS)  // vectors in a tile
#define MY_ROWS (ATTENTION_BLOCK / DOWN)
#define MY_FEATURES (FEATURES / DOWN)
#define MY_RUN (CHUNK / DOWN)           // of features, in each chunk
#define PITCH (CHUNK + W * !CPU_STYLE)  // the spare vector spreads a column over the banks
#define ITEM (CPU_STYLE ? 0 : (int)get_local_id(0))
#define MY_VECTOR (ITEM % ACROSS * VECTORS)
#define MY_DEPTH (ITEM / ACROSS)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < VECTORS; ++v)

typedef T Line[VECTORS];

// Row r is head r % group at position r / group.
typedef struct {
  global const Stored* data;
  long start;
  Index head, position;
  int group, count, size, unused;
} Rows;

INLINE long row_offset(const Rows* rows, int row) {
  const int position = rows->group == 1 ? row : row / rows->group;
  return rows->start + (position * rows->position + (row - position * rows->group) * rows->head);
}

// Zeros outside the rows.
INLINE T read_row(const Rows* rows, int row, int feature) {
  if (row >= rows->count || feature >= rows->size) return 0;
  global const Stored* from = rows->data + row_offset(rows, row) + feature;
  if (feature + W <= rows->size) return load(from, 1, W);
  S lanes[W];
  UNROLL_ON_GPU for (int l = 0; l < W; ++l) lanes[l] = feature + l < rows->size ? load_one(from + l) : 0;
  return VLOAD(lanes);
}

// `tile` gets a line of vectors for each feature.
INLINE void read_tile(const Rows* rows, int first, SHARED T* tile) {
  ROLLED for (int i = ITEM; i < LINE * FEATURES / W; i += GROUP) {
    const int vector = i / (FEATURES / W), feature = i % (FEATURES / W) * W;
    T square[W];
    UNROLL_ON_GPU for (int l = 0; l < W; ++l) square[l] = read_row(rows, first + vector * W + l, feature);
    transpose(square);
    UNROLL for (int l = 0; l < W; ++l) tile[(feature + l) * LINE + vector] = square[l];
  }
}

INLINE void write_tile(global Stored_out* to, const Rows* rows, int first, const Line sums[MY_FEATURES], const Line factors) {
#if QUIRK_IGNORES_UNROLL  // if it leaves the loop below rolled, only this copy goes to scratch memory
  T scaled TABLE(MY_FEATURES, VECTORS);
  for (int i = 0; i < MY_FEATURES; ++i) EACH_VECTOR (v) scaled[i][v] = sums[i][v] * factors[v];
#define SCALED(i, v) scaled[i][v]
#else
#define SCALED(i, v) (sums[i][v] * factors[v])
#endif
  UNROLL_ON_GPU for (int i = 0; i < MY_FEATURES / W * VECTORS; ++i) {
    const int v = i % VECTORS, mine = i / VECTORS * W;
    const int feature = mine / MY_RUN * CHUNK + MY_DEPTH * MY_RUN + mine % MY_RUN;
    T square[W];
    UNROLL for (int l = 0; l < W; ++l) square[l] = SCALED(mine + l, v);
    transpose(square);
    UNROLL_ON_GPU for (int l = 0; l < W; ++l) {
      const int row = first + (MY_VECTOR + v) * W + l;
      if (row >= rows->count || feature >= rows->size) continue;
      store_out(to + row_offset(rows, row) + feature, 1, lanes_for(rows->size - feature), square[l]);
    }
  }
}

INLINE void stage(const Rows* rows, int first, int feature, SHARED T* staged) {
  WAIT_FOR_GROUP();
  ROLLED for (int i = ITEM; i < ATTENTION_BLOCK * CHUNK / W; i += GROUP) {
    const int row = i / (CHUNK / W), vector = i % (CHUNK / W);
    staged[row * (PITCH / W) + vector] = read_row(rows, first + row, feature + vector * W);
  }
  WAIT_FOR_GROUP();
}

// Adds a [4, depth] times b [depth, this work-item's vectors] to the sums from `first` on, of `count` in all.
INLINE void multiply(Line* sums, int count, int first, SHARED const S* a, int row_step, int depth_step,
                     SHARED const T* b, int depth) {
  SHARED const Line* lines = (SHARED const Line*)b + ITEM % ACROSS;
  T held TABLE(4, VECTORS);
  UNROLL for (int r = 0; r < 4; ++r) EACH_VECTOR (v) held[r][v] = 0;
#if QUIRK_IGNORES_UNROLL  // it would unroll all the depth, and spill
  for (int four = 0; four < ROLLED_COUNT(depth); four += 4) for (int j = 0, k = four; j < 4; ++j, ++k) {
#else
  UNROLL_BY(4) for (int k = 0; k < depth; ++k) {
#endif
    UNROLL for (int r = 0; r < 4; ++r) {
      EACH_VECTOR (v) held[r][v] += a[r * row_step + k * depth_step] * lines[k * ACROSS][v];
    }
  }
#if QUIRK_IGNORES_UNROLL  // it unrolls no loop around a rolled one, so `first` is not the constant that registers need
  UNROLL for (int i = 0; i < count; i += 4) {
    if (i == first) UNROLL for (int r = 0; r < 4; ++r) EACH_VECTOR (v) sums[i + r][v] += held[r][v];
  }
#else
  UNROLL for (int r = 0; r < 4; ++r) EACH_VECTOR (v) sums[first + r][v] += held[r][v];
#endif
}

// Of a block's rows with the tile's.
INLINE void dot_products(const Rows* rows, int first, SHARED const T* tile, SHARED T* staged, Line products[MY_ROWS]) {
  UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) EACH_VECTOR (v) products[i][v] = 0;
  ROLLED for (int feature = 0; feature < FEATURES; feature += CHUNK) {
    stage(rows, first, feature, staged);
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; i += 4) {
      multiply(products, MY_ROWS, i, (SHARED const S*)staged + (MY_DEPTH * MY_ROWS + i) * PITCH, PITCH, 1,
               tile + feature * LINE, CHUNK);
    }
  }
}

// Adds a block's rows to `sums`, each lane with its own weights.
INLINE void add_weighted(const Rows* rows, int first, const Line weights[MY_ROWS], SHARED T* exchange, SHARED T* staged,
                         Line sums[MY_FEATURES]) {
#if CPU_STYLE
  exchange = (T*)weights;
#else
  WAIT_FOR_GROUP();
  UNROLL for (int i = 0; i < MY_ROWS; ++i) EACH_VECTOR (v) exchange[(MY_DEPTH * MY_ROWS + i) * LINE + MY_VECTOR + v] = weights[i][v];
#endif
  UNROLL for (int feature = 0; feature < FEATURES; feature += CHUNK) {
    stage(rows, first, feature, staged);
    UNROLL_ON_GPU for (int i = 0; i < MY_RUN; i += 4) {
      multiply(sums, MY_FEATURES, feature / DOWN + i, (SHARED const S*)staged + MY_DEPTH * MY_RUN + i, 1, PITCH, exchange,
               ATTENTION_BLOCK);
    }
  }
}

// Gives the work-items of each column the largest of their values, or the sum.
INLINE void combine_down(Line values, bool largest, SHARED T* exchange) {
#if !CPU_STYLE
  WAIT_FOR_GROUP();
  EACH_VECTOR (v) exchange[MY_DEPTH * LINE + MY_VECTOR + v] = values[v];
  WAIT_FOR_GROUP();
  EACH_VECTOR (v) {
    values[v] = exchange[MY_VECTOR + v];
    UNROLL for (int i = 1; i < DOWN; ++i) {
      const T other = exchange[i * LINE + MY_VECTOR + v];
      values[v] = largest ? larger(values[v], other) : values[v] + other;
    }
  }
#endif
}
