// Where a window moves two columns at a time, neighbouring work-items would each use half of what they fetch. With
// COLUMNS of 2 they load aligned pairs of columns, as the first two lanes.
INLINE T load_columns(global const Stored* p) {
  if (COLUMNS == 1) return load(p, 0, 1);
  VEC(BITS) bits = 0;
  bits.s01 = *(global const JOIN(BITS, 2)*)p;
  return decode(bits);
}
