// Attention by online softmax (Dao et al., "FlashAttention"). A group owns a tile of queries, or for KEY_GRAD of keys,
// so that every sum has one owner and a fixed order.

#define FORWARD 0
#define WEIGHTS 1
#define QUERY_GRAD 2
#define KEY_GRAD 3
#define OWNS_KEYS (MODE == KEY_GRAD)
#define IS_GRAD (MODE >= QUERY_GRAD)
// PARTS has a bit for each result that this launch makes. Only KEY_GRAD has a second, the gradient of v.
#define HAS_SLOPES (IS_GRAD && (PARTS & 1))
#define MAKES_DV (OWNS_KEYS && (PARTS & 2))

// What is known of a query: the logarithm of its softmax's denominator, dout . out, and a factor for its weights.
enum { LOG_SUM, DOT, REPAIR };

typedef struct {
  long offset, batch, head, position, last;
} Strides;

typedef struct {
  Strides q, k, v, dout, mask, notes, first_result, second_result;
  long heads, group, tiles, queries, keys, key_size, value_size, causal, spans, random_state;
} Plan;

// One entry of the batch, and one head of k.
typedef struct {
  long batch, head, first_query, first_key;
  int queries, keys, shift, unused;
} Span;

INLINE Span find_span(const Plan* plan, global const long* spans, Index task) {
  Span span = {task / (Index)plan->heads, task % (Index)plan->heads, 0, 0, plan->queries, plan->keys,
               plan->keys - plan->queries};
  if (plan->spans < 0) return span;
  global const long* fields = spans + plan->spans + 5 * span.batch;
  span.first_query = fields[0];
  span.queries = fields[1];
  span.first_key = fields[2];
  span.keys = fields[3];
  span.shift = fields[4];
  return span;
}

INLINE long start_of(const Strides* strides, const Span* span, int group, long position) {
  return strides->offset + span->batch * strides->batch + span->head * group * strides->head +
         position * strides->position;
}

INLINE Rows rows_of(global const Stored* data, const Strides* strides, const Plan* plan, const Span* span, bool keys,
                    int size) {
  const int group = keys ? 1 : plan->group;
  const Rows rows = {data,          start_of(strides, span, group, keys ? span->first_key : span->first_query),
                     strides->head, strides->position,
                     group,         keys ? span->keys : span->queries * group,
                     size};
  return rows;
}

// Where a row's part of a matrix [heads, queries, keys] lies.
INLINE Index matrix_offset(const Strides* strides, const Rows* rows, bool keys, int row) {
  row = max(min(row, rows->count - 1), 0);
  if (keys) return row * (Index)strides->last;
  return row / rows->group * (Index)strides->position + row % rows->group * (Index)strides->head;
}

// The number of a row's first random draw.
INLINE long draw_offset(const Plan* plan, const Span* span, bool keys, int row) {
  return keys ? row : ((span->batch * plan->heads + span->head) * plan->group * plan->queries + row) * plan->keys;
}

KERNEL attend(global Stored* q, global Stored* k, global Stored* v, global Stored* dout,
              global const Stored_side* masks, global S* notes, global Stored_out* first_result,
              global Stored_out* second_result, global const long* spans, global const ulong* random_state, Plan plan,
              S scale, S dropout) {
  SHARED T tile[FEATURES * LINE], other_tile[HAS_SLOPES ? FEATURES * LINE : 1], slab[BLOCK * PITCH / W],
      board[BLOCK * LINE];
  const Index tiles = plan.tiles, task = group_id();
  const Span span = find_span(&plan, spans, task / tiles);
  // The longest causal tiles start first.
  const int first = (OWNS_KEYS ? task % tiles : tiles - 1 - task % tiles) * (LINE * W), group = plan.group;
  const Rows queries = rows_of(q, &plan.q, &plan, &span, false, plan.key_size);
  const Rows keys = rows_of(k, &plan.k, &plan, &span, true, plan.key_size);
  const Rows values = rows_of(v, &plan.v, &plan, &span, true, plan.value_size);
  const Rows douts = rows_of(dout, &plan.dout, &plan, &span, false, plan.value_size);
  const Rows *owned = OWNS_KEYS ? &keys : &queries, *passing = OWNS_KEYS ? &queries : &keys;
  notes += start_of(&plan.notes, &span, group, span.first_query);
  masks += start_of(&plan.mask, &span, group, 0);
#define NOTE(row, which) notes[matrix_offset(&plan.notes, &queries, false, row) + which]
#define MY_ROW(v, l) (first + (MY_VECTOR + v) * W + l)
#define EACH_LANE(v, l) UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) UNROLL_ON_GPU for (int l = 0; l < W; ++l)
#define AT_LANE(line, v, l) LANE_OF(S, line[v], l)

  read_tile(owned, first, tile);
  if (HAS_SLOPES) read_tile(OWNS_KEYS ? &values : &douts, first, other_tile);

  // A query sees the keys up to its limit, so a key is seen by the queries from its limit on.
  VEC(int) limits[VECTORS];
  VEC(long) draws[VECTORS];
  Index mask_offsets TABLE(VECTORS, W);
  Line top, total, dots;
  T sums TABLE(MY_FEATURES, VECTORS), other_sums TABLE(OWNS_KEYS ? MY_FEATURES : 1, VECTORS);
  EACH_LANE(v, l) {
    const int row = MY_ROW(v, l);
    const bool has_notes = !OWNS_KEYS && MODE != FORWARD && row < queries.count;
    LANE_OF(int, limits[v], l) = OWNS_KEYS ? (plan.causal ? max(row - span.shift, 0) * group : 0)
                                           : min(plan.causal ? row / group + span.shift : INT_MAX, keys.count - 1);
    if (MASKED) mask_offsets[v][l] = matrix_offset(&plan.mask, owned, OWNS_KEYS, row);
    if (DROPOUT) LANE_OF(long, draws[v], l) = draw_offset(&plan, &span, OWNS_KEYS, row);
    AT_LANE(top, v, l) = MODE == FORWARD ? -INFINITY : has_notes ? NOTE(row, LOG_SUM) : INFINITY;
    AT_LANE(dots, v, l) = IS_GRAD && has_notes ? NOTE(row, DOT) : 0;
    AT_LANE(total, v, l) = 0;
  }
  UNROLL_ON_GPU for (int i = 0; i < MY_FEATURES; ++i) EACH_VECTOR(v) sums[i][v] = other_sums[OWNS_KEYS ? i : 0][v] = 0;

  int start = 0, end = first < owned->count ? passing->count : 0;
  if (plan.causal && OWNS_KEYS) start = max(first - span.shift, 0) * group;
  if (plan.causal && !OWNS_KEYS) end = min(end, (first + LINE * W - 1) / group + span.shift + 1);

  for (int block = start; block < end; block += BLOCK) {
    const int mine = block + MY_DEPTH * MY_ROWS;
    T scores TABLE(MY_ROWS, VECTORS), slopes TABLE(HAS_SLOPES ? MY_ROWS : 1, VECTORS);
    Line floor;
    dot_products(passing, block, tile, slab, scores);
    if (HAS_SLOPES) dot_products(OWNS_KEYS ? &douts : &values, block, other_tile, slab, slopes);

    EACH_VECTOR(v) floor[v] = top[v];
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      const int row = mine + i;
      global const Stored_side* line = masks + (MASKED ? matrix_offset(&plan.mask, passing, !OWNS_KEYS, row) : 0);
      EACH_VECTOR(v) {
#define MASK_LANE(l) line[mask_offsets[v][l]]
        const T score =
            MASKED ? scores[i][v] * scale + decode_side(LANEWISE(BITS_side, MASK_LANE)) : scores[i][v] * scale;
        const VEC(int) seen = OWNS_KEYS ? limits[v] <= (row < queries.count ? row : -1) : limits[v] >= row;
        scores[i][v] = where(mask(seen), score, -INFINITY);
        // A NaN need not become the largest: it reaches the sums by itself.
        if (MODE == FORWARD) floor[v] = where(scores[i][v] > floor[v], scores[i][v], floor[v]);
      }
    }

#if MODE == FORWARD
    combine_down(floor, true, board);
    Line decay;
    EACH_VECTOR(v) {
      const T highest = floor[v];
      floor[v] = where(highest == -INFINITY, 0, highest);
      decay[v] = exp(top[v] - floor[v]);
      total[v] *= decay[v];
      top[v] = highest;
    }
    UNROLL_ON_GPU for (int i = 0; i < MY_FEATURES; ++i) EACH_VECTOR(v) sums[i][v] *= decay[v];
#endif

    Line block_total;
    EACH_VECTOR(v) block_total[v] = 0;
    UNROLL_ON_GPU for (int i = 0; i < MY_ROWS; ++i) {
      const int row = mine + i;
      const S log_sum = OWNS_KEYS ? NOTE(row, LOG_SUM) : 0, dot = OWNS_KEYS ? NOTE(row, DOT) : 0;
      const S repair = OWNS_KEYS ? NOTE(row, REPAIR) : 1;
      UNROLL_ON_GPU for (int v = 0; v < VECTORS; ++v) {
        const T weight = exp(scores[i][v] - (OWNS_KEYS ? (T)(log_sum) : floor[v])) * repair;
        T kept = 1;
#if DROPOUT
        const VEC(ulong) element = AS(ulong, draws[v] + draw_offset(&plan, &span, !OWNS_KEYS, row));
        const T draw = random_uniform(random_state[plan.random_state], random_state[plan.random_state + 1], element);
        kept = where(draw >= dropout, 1 / (1 - dropout), 0);
        // Intel's CPU compiler gets the product with `kept` wrong.
        if (HAS_SLOPES) slopes[i][v] = where(draw >= dropout, slopes[i][v] * (1 / (1 - dropout)), 0);
#endif
        block_total[v] += weight;
        scores[i][v] = weight * kept;
        if (HAS_SLOPES) slopes[i][v] = weighted(slopes[i][v] - (OWNS_KEYS ? (T)(dot) : dots[v]), weight);
      }
    }
    EACH_VECTOR(v) total[v] += block_total[v];

    if (MODE == FORWARD) add_weighted(&values, block, scores, board, slab, sums);
    if (HAS_SLOPES) add_weighted(passing, block, slopes, board, slab, sums);
    if (MAKES_DV) add_weighted(&douts, block, scores, board, slab, other_sums);
#if MODE == WEIGHTS
    global Stored_out* matrix = first_result + start_of(&plan.first_result, &span, group, 0);
    for (int i = 0; i < MY_ROWS && mine + i < keys.count; ++i) {
      EACH_LANE(v, l) {
        if (MY_ROW(v, l) >= queries.count) continue;
        store_one_out(matrix + matrix_offset(&plan.first_result, &queries, false, MY_ROW(v, l)) + mine + i,
                      AT_LANE(scores[i], v, l));
      }
    }
#endif
  }

#if MODE != WEIGHTS
  Line factors, note;
  if (!OWNS_KEYS) combine_down(total, false, board);
  EACH_VECTOR(v) {
    // Where a mask has made all scores huge, their logarithm has no digits left for the number of keys.
    const T repair = where((fabs(top[v]) > 1024) & (total[v] > 0), 1 / total[v], 1);
    note[v] = IS_GRAD ? repair : where(total[v] == 0, INFINITY, top[v] + log(total[v]));
    factors[v] = OWNS_KEYS ? (T)(scale) : IS_GRAD ? repair * scale : where(total[v] == 0, 0, 1 / total[v]);
  }
  EACH_LANE(v, l) {
    if (!OWNS_KEYS && MY_DEPTH == 0 && MY_ROW(v, l) < queries.count)
      NOTE(MY_ROW(v, l), (IS_GRAD ? REPAIR : LOG_SUM)) = AT_LANE(note, v, l);
  }
  const Rows result =
      rows_of(0, &plan.first_result, &plan, &span, OWNS_KEYS, IS_GRAD ? plan.key_size : plan.value_size);
  if (PARTS & 1) write_tile(first_result, &result, first, sums, factors);
#endif
#if MAKES_DV
  const Rows dv = rows_of(0, &plan.second_result, &plan, &span, true, plan.value_size);
  EACH_VECTOR(v) factors[v] = 1;
  write_tile(second_result, &dv, first, other_sums, factors);
#endif
}
