// Pooling and nearest-neighbour resizing over three spatial axes, with boxes of any size. On a GPU a work-item has one
// element of the result, and a maximum's gradient gets the POSITIONS in place of y. On a CPU it has rows of the output,
// or whole channels of the gradient.

typedef struct {
  Index z, y, x;
} Point;

// The inputs of one output along one axis. Both ends rise with the output.
typedef struct {
  Index begin, end, counted;
} Span;

typedef struct {
  Span z, y, x;
} Box;

INLINE Span span_of(const PoolAxis* axis, Index output) {
  const Index inputs = axis->inputs;
  Span span;
#if SLIDING
  const Index begin = axis->origin + output * (Index)axis->stride, end = begin + (Index)axis->taps;
  span.begin = clamp(begin, (Index)0, inputs);
  span.end = clamp(end, (Index)0, inputs);
  // Paddle counts as much padding after the image as there is before it.
  span.counted = MEAN_WITH_PADDING ? min(end, inputs - (Index)axis->origin) - begin : span.end - span.begin;
#elif ADAPTIVE
  span.begin = output * axis->inputs / axis->outputs;
  span.end = ((output + 1) * axis->inputs + axis->outputs - 1) / axis->outputs;
  span.counted = span.end - span.begin;
#else
  const float source = axis->ratio * (float)output;
  span.begin = min((Index)(ROUND ? round(source) : source), inputs - 1);
  span.end = span.begin + 1;
  span.counted = 1;
#endif
  return span;
}

INLINE Box box_of(const PoolParams* params, Point output) {
  const Box box = {span_of(&params->axis[0], output.z), span_of(&params->axis[1], output.y),
                   span_of(&params->axis[2], output.x)};
  return box;
}

INLINE S count_of(Box box) { return (S)(box.z.counted * box.y.counted * box.x.counted); }

INLINE long plane_of(const PoolTensor* tensor, Index image, Index channel) {
  return tensor->offset + image * tensor->batch + channel * tensor->channel;
}

INLINE Index at(const PoolTensor* tensor, Point p) {
  return p.z * (Index)tensor->spatial[0] + p.y * (Index)tensor->spatial[1] + p.x * (Index)tensor->spatial[2];
}

#define EACH_POINT(p, box)                                           \
  ROLLED                                                             \
  for (Point p = {box.z.begin, 0, 0}; p.z < box.z.end; ++p.z) ROLLED \
  for (p.y = box.y.begin; p.y < box.y.end; ++p.y) ROLLED             \
  for (p.x = box.x.begin; p.x < box.x.end; ++p.x)

// Runs the statement for each input of a box in a plane of x, which is `value` at `p`.
#define EACH_INPUT(p, value, plane, box, statement)                                 \
  ROLLED                                                                            \
  for (Point first = {box.z.begin, 0, 0}; first.z < box.z.end; ++first.z) ROLLED    \
  for (first.y = box.y.begin; first.y < box.y.end; ++first.y) ROLLED                \
  for (first.x = box.x.begin & -COLUMNS; first.x < box.x.end; first.x += COLUMNS) { \
    const T columns = load_columns(plane + at(&params->x, first));                  \
    UNROLL                                                                          \
    for (int c = 0; c < COLUMNS; ++c) {                                             \
      const Point p = {first.z, first.y, first.x + c};                              \
      const S value = c == 0 ? columns.s0 : columns.s1;                             \
      if (COLUMNS == 1 || (p.x >= box.x.begin && p.x < box.x.end)) statement;       \
    }                                                                               \
  }

INLINE S combine(const PoolParams* params, global const Stored* plane, Box box) {
  if (NEAREST) return load_one(plane + at(&params->x, (Point){box.z.begin, box.y.begin, box.x.begin}));
  S result = MAXIMUM ? (S)(-INFINITY) : 0;
  EACH_INPUT(p, value, plane, box, result = MAXIMUM ? LARGER(value, result) : result + value);
  return MAXIMUM ? result : divided((T)result, (T)count_of(box)).s0;
}

INLINE bool same(S a, S b) { return (a == b) | ((a != a) & (b != b)); }

// The offset in `tensor` of the first input that equals `top`, or -1 if the box is empty.
INLINE Index first_attaining(const PoolParams* params, global const Stored* plane, Box box, S top,
                             const PoolTensor* tensor) {
  Index found = -1;
  EACH_INPUT(p, value, plane, box, found = (found < 0) & same(value, top) ? at(tensor, p) : found);
  return found;
}

// The outputs whose spans hold `input`.
INLINE Span holders_of(const PoolAxis* axis, Index input, Index stride) {
  Span holders = {0, axis->outputs, 0};
  if (SLIDING) {
    const Index reach = input - (Index)axis->origin, past = reach - (Index)axis->taps;
    holders.begin = past < 0 ? 0 : past / stride + 1;
    holders.end = reach < 0 ? 0 : min(reach / stride + 1, holders.end);
    return holders;
  }
  while (holders.begin < holders.end) {
    const Index middle = holders.begin + (holders.end - holders.begin) / 2;
    if (span_of(axis, middle).end <= input) {
      holders.begin = middle + 1;
    } else {
      holders.end = middle;
    }
  }
  while (holders.end < axis->outputs && span_of(axis, holders.end).begin <= input) ++holders.end;
  return holders;
}

INLINE Index take_digit(Index* number, Index base) {
  const Index digit = *number % base;
  *number /= base;
  return digit;
}

#define RESULT_SIZE(a) (GRADIENT ? params.axis[a].inputs : params.axis[a].outputs)

KERNEL pool(global const Stored* xs, global const Stored* ys, global const Stored* dys, global Stored_out* results,
            PoolParams params) {
  const Index first = item_id() * params.share;
  for (Index task = first; task < min(first + (Index)params.share, (Index)params.tasks); ++task) {
    Index image = task, channel = 0;
    Point here = {0, 0, 0};
    if (params.channels_last) channel = take_digit(&image, params.channels);
    if (!CPU_STYLE) here.x = take_digit(&image, RESULT_SIZE(2));
    if (!CPU_STYLE || !GRADIENT) {
      here.y = take_digit(&image, RESULT_SIZE(1));
      here.z = take_digit(&image, RESULT_SIZE(0));
    }
    if (!params.channels_last) channel = take_digit(&image, params.channels);
    global const Stored* x = xs + plane_of(&params.x, image, channel);
    global const Stored* y = ys + plane_of(&params.y, image, channel);
    global const Stored* dy = dys + plane_of(&params.dy, image, channel);
    global Stored_out* result = results + plane_of(&params.result, image, channel);

#if !GRADIENT
    for (const Index end = CPU_STYLE ? RESULT_SIZE(2) : here.x + 1; here.x < end; ++here.x) {
      const Box box = box_of(&params, here);
      if (POSITIONS) {
        result[at(&params.result, here)] =
            first_attaining(&params, x, box, load_one(y + at(&params.y, here)), &params.x);
      } else {
        store_one_out(result + at(&params.result, here), combine(&params, x, box));
      }
    }
#elif CPU_STYLE
    // One work-item has the whole channel, so it can add to inputs without a race.
    const Box all = {{0, params.axis[0].outputs, 0}, {0, params.axis[1].outputs, 0}, {0, params.axis[2].outputs, 0}};
    EACH_POINT (output, all) {
      const Box box = box_of(&params, output);
      const S gradient = load_one(dy + at(&params.dy, output));
      if (MAXIMUM) {
        const Index winner = first_attaining(&params, x, box, load_one(y + at(&params.y, output)), &params.result);
        if (winner >= 0) store_one_out(result + winner, load_one_out(result + winner) + gradient);
        continue;
      }
      EACH_POINT (input, box) {
        global Stored_out* sum = result + at(&params.result, input);
        store_one_out(sum, load_one_out(sum) + gradient / count_of(box));
      }
    }
#else
    const Box holders = {holders_of(&params.axis[0], here.z, STRIDE_Z), holders_of(&params.axis[1], here.y, STRIDE_Y),
                         holders_of(&params.axis[2], here.x, STRIDE_X)};
    S sum = 0;
    EACH_POINT (output, holders) {
      const Box box = box_of(&params, output);
      const S gradient = load_one(dy + at(&params.dy, output));
      if (MAXIMUM) {
        global const int* winners = (global const int*)ys + plane_of(&params.y, image, channel);
        if (winners[at(&params.y, output)] == at(&params.x, here)) sum += gradient;
      } else {
        sum += gradient / count_of(box);
      }
    }
    store_one_out(result + at(&params.result, here), sum);
#endif
  }
}
