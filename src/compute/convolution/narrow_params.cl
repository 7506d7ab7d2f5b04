enum { NARROW_OUTPUTS = 8 };

// The strides of an operand, viewed as [batch, group, out, in, rows, columns, rows of taps, columns of taps].
typedef struct {
  long offset, batch, group, out, in, row, tap_row, tap_column;
} NarrowOperand;

typedef struct {
  NarrowOperand patches, weights, y;
  long groups, outputs, inputs, rows, columns, tap_rows, tap_columns;
} NarrowParams;
