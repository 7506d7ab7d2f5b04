// A product with few rows. It takes as long as reading b does, so b is read where it lies, straight into registers.
// A group has ROWS of the rows, and its neighbours the others, so that they find b in the cache.
// A work-item has one of the 2^blocks_log blocks of COLUMNS columns in its group, and one of the interleaved
// slices of k: vectors of terms if b lies ALONG_K, or else single terms of all the columns.

#define COLUMNS (ALONG_K ? 4 : W)
#define AHEAD 4  // loads that a work-item has under way
#define EACH_ROW(r) \
  UNROLL            \
  for (int r = 0; r < ROWS; ++r)

#if VECTORS
#define READ(type, p, step, count) (*(global const VEC(type)*)(p))
#else
#define READ(type, p, step, count) JOIN(load_, type)(p, step, count)
#endif

#if ALONG_K
INLINE S add_four(S sum, JOIN(S, 4) x, JOIN(S, 4) y) {
  return sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;
}

INLINE S add_products(S sum, T x, T y) {
#if W == 4
  return add_four(sum, x, y);
#elif W == 8
  return add_four(add_four(sum, x.lo, y.lo), x.hi, y.hi);
#else
  sum = add_four(add_four(sum, x.s0123, y.s0123), x.s4567, y.s4567);
  return add_four(add_four(sum, x.s89ab, y.s89ab), x.scdef, y.scdef);
#endif
}

// Spare lanes repeat the last term, which must not count.
INLINE T first_lanes(T x, int count) { return VECTORS ? x : where(mask(LANES(int) < count), x, 0); }
#endif

KERNEL few_rows(PRODUCT_PARAMETERS, int blocks_log, uint scale_group) {
  // A line of sums for each row and slice, with gaps that spread both over the banks.
  local JOIN(S, 4) memory[ROWS * ((GROUP + ALONG_K * MOST_SLICES) * COLUMNS + 16) / 4];
  local S* const parts = (local S*)memory;
  const int blocks = 1 << blocks_log, slices = GROUP >> blocks_log, width = blocks * COLUMNS,
            pitch = width + ALONG_K * 4, row_pitch = slices * pitch + width % 32;
  const int block = ALONG_K ? ITEM * blocks / GROUP : ITEM & (blocks - 1);
  const int slice = ALONG_K ? ITEM & (slices - 1) : ITEM >> blocks_log;

  Offset group = group_id();
  const Index top = take_digit(&group, parts_of(p.m.count, ROWS)) * ROWS;
  const int height = min((Index)ROWS, p.m.count - top);
  const Index left = take_digit(&group, parts_of(p.n.count, width)) * width, column = left + block * COLUMNS;
  const Index split = take_digit(&group, parts_of(p.k.count, p.share_k));
  const Index start = split * p.share_k, end = min(start + p.share_k, p.k.count);
  const Offsets first = locate(&p.batch, group);
  a += bases.a + (Index)(p.first_a + first.x);
  b += bases.b + (Index)(p.first_b + first.y);
  const Index a_step = VECTORS && ALONG_K ? 1 : p.k.axes[0].x;
  Index rows[ROWS];  // spare ones repeat the first
  EACH_ROW (r) rows[r] = ROWS > 1 ? locate(&p.m, r < height ? top + r : top).x : 0;

#if ALONG_K
  Index columns[COLUMNS], lines[COLUMNS];
  S sums[ROWS * COLUMNS];
  UNROLL
  for (int j = 0; j < COLUMNS; ++j) {
    columns[j] = min(column + j, p.n.count - 1);
    lines[j] =
        QUANTIZED == 4 && j % 2 ? lines[j - j % 2] : columns[j] / (QUANTIZED == 4 ? 2 : 1) * (Index)p.n.axes[0].x;
    EACH_ROW (r) sums[r * COLUMNS + j] = 0;
  }
  // The group of scales that k is in, kept up without dividing.
  const uint stride = slices * W, groups_ahead = stride / scale_group, terms_ahead = stride % scale_group;
  uint scale_row = (uint)(start + slice * W) / scale_group, in_group = (uint)(start + slice * W) % scale_group;
  ROLLED
  for (Index k = start + slice * W; k < end; k += stride) {
    const int count = lanes_for(end - k);
    T x[ROWS];
    EACH_ROW (r) x[r] = first_lanes(decode(READ(BITS, a + (rows[r] + k * a_step), a_step, count)), count);
#if SCALE_VECTORS
    const JOIN(BITS_scale, 4) four =
        *(global const JOIN(BITS_scale, 4)*)(SCALES + ((Index)scale_row * p.n.count + min(column, p.n.count - 4)));
    const Stored_scale scales_here[COLUMNS] = {four.s0, four.s1, four.s2, four.s3};
#elif QUANTIZED
    Stored_scale scales_here[COLUMNS];
    UNROLL
    for (int j = 0; j < COLUMNS; ++j) scales_here[j] = SCALES[(Index)scale_row * p.n.count + columns[j]];
#endif
    UNROLL
    for (int j = 0; j < COLUMNS; ++j) {
#if QUANTIZED
      const T y = unpack(READ(uchar, b + (lines[j] + k), 1, count), j % 2);
      const S scale = decode_scale((VEC(BITS_scale))(scales_here[j])).s0;
      EACH_ROW (r) sums[r * COLUMNS + j] += scale * add_products(0, x[r], first_lanes(y, count));
#else
      const T y = first_lanes(decode(READ(BITS, b + (lines[j] + k), 1, count)), count);
      EACH_ROW (r) sums[r * COLUMNS + j] = add_products(sums[r * COLUMNS + j], x[r], y);
#endif
    }
    in_group += terms_ahead;
    scale_row += groups_ahead + (in_group >= scale_group);
    if (in_group >= scale_group) in_group -= scale_group;
  }
  // A block's slices are neighbours, so each sub-group leaves one sum.
  const int joined = min(slices, SUB_GROUP_SIZE);
  UNROLL
  for (int i = 0; i < ROWS * COLUMNS; ++i) JOIN_SUB_GROUP(S, SUM, sums[i], slices, 1)
  EACH_ROW (r) {
    if ((slice & (joined - 1)) != 0) continue;
    memory[(r * row_pitch + slice * pitch) / 4 + block] =
        (JOIN(S, 4))(sums[4 * r], sums[4 * r + 1], sums[4 * r + 2], sums[4 * r + 3]);
  }
#else
  const int joined = 1;
  T sums[ROWS];
  EACH_ROW (r) sums[r] = 0;
  const int count = lanes_for(p.n.count - column);
  ROLLED
  for (Index k = start + slice; k < (count > 0 ? end : 0); k += AHEAD * slices) {
    VEC(BITS) y[AHEAD];
    Stored x[AHEAD * ROWS];
    UNROLL
    for (int i = 0; i < AHEAD; ++i) {
      const Index term = min(k + i * slices, end - 1);
      y[i] = READ(BITS, b + (term * (Index)p.k.axes[0].y + column), 1, count);
      EACH_ROW (r) x[i * ROWS + r] = a[rows[r] + term * a_step];
    }
    UNROLL
    for (int i = 0; i < AHEAD; ++i) {
      const bool exists = i == 0 || k + i * slices < end;
      const T terms = decode(exists ? y[i] : (VEC(BITS))0);
      EACH_ROW (r) sums[r] += decode((VEC(BITS))(exists ? x[i * ROWS + r] : (Stored)0)).s0 * terms;
    }
  }
  EACH_ROW (r) VSTORE(sums[r], parts + r * row_pitch + slice * pitch + block * COLUMNS);
#endif

  barrier(CLK_LOCAL_MEM_FENCE);
  const Epilogue epilogue = EPILOGUE;
  c += bases.c;
  ROLLED
  for (int i = ITEM; i < height * width; i += GROUP) {
    const int row = (i / COLUMNS) >> blocks_log, j = i & (width - 1);
    if (left + j >= p.n.count) continue;
    S total = 0;
    for (int other = 0; other < slices; other += joined) total += parts[row * row_pitch + other * pitch + j];
    const Index at = first.z + split * p.split_stride + locate(&p.m, top + row).y + (left + j) * p.n.axes[0].y;
    total = beta != 0 ? alpha * total + beta * load_one_out(c + at) : alpha * total;
    store_out(c + at, 0, 1, finish(&epilogue, total, at, left + j, 1));
  }
}
