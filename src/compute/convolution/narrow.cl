// For CPUs. A task has one row of a group's output, and takes a vector of it through all its channels. Patches are
// read where they lie.

#define EACH_OUTPUT(o) \
  UNROLL               \
  for (int o = 0; o < NARROW_OUTPUTS; ++o)

KERNEL narrow_convolution(global const Stored* patches, global const Stored* weights, global Stored_out* y,
                          NarrowParams p, Tasks tasks) {
  EACH_TASK (task, tasks) {
    const long row = task % p.rows, group = task / p.rows % p.groups, batch = task / p.rows / p.groups;
#define START(of) (of + p.of.offset + batch * p.of.batch + group * p.of.group + row * p.of.row)
    long filters[NARROW_OUTPUTS];
    EACH_OUTPUT (o) filters[o] = min((long)o, p.outputs - 1) * p.weights.out;
    ROLLED
    for (long next = 0; next < p.columns; next += W) {
      const long column = min(next, p.columns - W);  // the last vector overlaps the one before
      T sums[NARROW_OUTPUTS];
      EACH_OUTPUT (o) sums[o] = 0;
      ROLLED
      for (long ty = 0; ty < p.tap_rows; ++ty) {
        ROLLED
        for (long tx = 0; tx < p.tap_columns; ++tx) {
          global const Stored* x = START(patches) + ty * p.patches.tap_row + tx * p.patches.tap_column + column;
          global const Stored* w = START(weights) + ty * p.weights.tap_row + tx * p.weights.tap_column;
          ROLLED
          for (long i = 0; i < p.inputs; ++i, x += p.patches.in, w += p.weights.in) {
            const T pixels = load(x, 1, W);
            EACH_OUTPUT (o) sums[o] += pixels * load(w + filters[o], 0, W);
          }
        }
      }
      EACH_OUTPUT (o) {
        if (o < p.outputs) store_out(START(y) + o * p.y.out + column, 1, W, sums[o]);
      }
    }
  }
}
