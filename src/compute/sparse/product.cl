// A task adds up one vector of the rows of x that the entries of one row of the sparse matrix name.

KERNEL sparse_product(global const long* starts, long starts_offset, global const long* order, long order_offset,
                      global const long* columns, long columns_offset, global const S* values, long values_offset,
                      global const Stored* x, long x_offset, global Stored_out* out, long out_offset, long width,
                      Tasks tasks) {
  const long vectors = (width + W - 1) / W;
  EACH_TASK (task, tasks) {
    const long row = task / vectors, feature = (task - row * vectors) * W, end = starts[starts_offset + row + 1];
    const int count = lanes_for(width - feature);
    T sum = 0;
  ROLLED for (long i = starts[starts_offset + row]; i < end; ++i) {
      const long entry = order[order_offset + i], column = columns[columns_offset + entry];
      if (column >= 0) sum += values[values_offset + entry] * load(x + x_offset + column * width + feature, 1, count);
    }
    store_out(out + out_offset + row * width + feature, 1, count, sum);
  }
}
