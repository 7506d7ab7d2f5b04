// The parts of kernels in which a work-item takes a strip: ROWS values in one column of y. A value is one element, or
// with VECTORS a vector of channels. The strip meets CHUNK taps of one column of the window at a time, and loads each
// of the SPAN inputs between them once.

// Neighbouring work-items differ in their column, or ALONG_CHANNELS or ALONG_BANDS in those. With the last the image is
// transposed, so that a strip lies together in memory.

#define GAP_Y (DILATION_Y * TAP_STEP_Y / SPREAD_Y)  // from one tap's input to the next one's
#define GAP_X (DILATION_X * TAP_STEP_X / SPREAD_X)
#define SPAN ((ROWS - 1) * STRIDE_Y + (CHUNK - 1) * GAP_Y + 1)
#define MEMBER_OF(channel, member) ((Offset)(channel) / MEMBERS * MEMBERS + (member))
#define NO_SUM ((Value)(MAXIMUM ? -INFINITY : 0))
#define PADDING_OF(params) (OF_LEVELS ? (Value)((S)(int)params.zero) : NO_SUM)

// A GPU adds an unsigned 32-bit count of bytes to a pointer for free. An index of elements costs it four instructions.
#define IN_BYTES(p, offset) ((Offset)(offset) * (Offset)sizeof(*(p)))
#define ELEMENT(type, p, column, row) \
  ((global const type*)((global const char*)(p) + (Offset)(IN_BYTES(p, column) + IN_BYTES(p, row))))

#if VECTORS
#define VALUE_LANES W
typedef T Value;
INLINE Value load_value(global const Stored* p) { return decode(*(global const VEC(BITS)*)p); }
INLINE Value load_weight(global const Stored_tap* p) { return decode_tap(*(global const VEC(BITS_tap)*)p); }
INLINE void store_value(global Stored_out* p, T value) { store_out(p, 1, W, value); }
#else
#define VALUE_LANES 1
typedef S Value;
INLINE Value load_value(global const Stored* p) { return load_one(p); }
INLINE Value load_weight(global const Stored_tap* p) { return load_one_tap(p); }
INLINE void store_value(global Stored_out* p, T value) { store_one_out(p, value.s0); }
#endif

typedef struct {
  Index image, channel, band, column;
} Strip;

// Macros, because Rusticl copies a kernel's argument to scratch memory if a function takes it.
#define ROW_STEP(of) (ALONG_BANDS ? 1 : (Offset)of.row)
#define COLUMN_AT(of, n, c, x) \
  ((Offset)of.first + (n) * (Offset)of.batch + (c) * (Offset)of.channel + (x) * (Offset)of.column)
#define FIND_STRIP(strip, item, of) find_strip(&strip, item, of.block, of.columns, of.bands, of.blocks)

INLINE Index take_digit(Index* number, Index base) {
  const Index whole = *number;
  *number = (Offset)whole / (Offset)base;
  return whole - *number * base;
}

INLINE void find_strip(Strip* strip, Index item, Index block, Index columns, Index bands, Index blocks) {
  const Index in_block = ALONG_CHANNELS ? take_digit(&item, block) : 0;
  if (ALONG_BANDS) strip->band = take_digit(&item, bands);
  strip->column = take_digit(&item, columns);
  if (!ALONG_BANDS) strip->band = take_digit(&item, bands);
  strip->channel = (take_digit(&item, blocks) * block + in_block) * VALUE_LANES;
  strip->image = item;
}

// Whether 0 <= index < size.
INLINE bool within(Index index, Index size) { return (Offset)index < (Offset)size; }

// Loads `count` values from row `top` down, of each of the COLUMNS that start at `column`, unless those are padding.
// For a row of padding it reads row 0 and drops it, so that no branch keeps the loads from being under way together.
INLINE void load_column(Value* values, int count, global const Stored* image, bool exists, Offset column, Offset step,
                        Index top, Index height, Value padding) {
  UNROLL
  for (int i = 0; i < COLUMNS * count; ++i) values[i] = padding;
  if (!exists) return;
  if (ALONG_BANDS && top >= 0 && top + count <= height) {  // compilers join these into wide loads
    global const Stored* first = image + (column + top);
    UNROLL
    for (int i = 0; i < count; ++i) values[i] = load_value(first + i);
    return;
  }
  UNROLL
  for (int i = 0; i < count; ++i) {
    const bool inside = within(top + i, height);
    global const Stored* p = ELEMENT(Stored, image, column, inside ? (top + i) * step : 0);
#if COLUMNS == 1
    const Value value = load_value(p);
    values[i] = inside ? value : padding;
#else
    const T pair = load_columns(p);
    values[i] = inside ? pair.s0 : padding;
    values[count + i] = inside ? pair.s1 : padding;
#endif
  }
}
