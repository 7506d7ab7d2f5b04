typedef struct {
  long offset, plane, row;
} BlocksImage;

// Rows and columns are the small image's.
typedef struct {
  BlocksImage small, large;
  long rows, columns, height, piece, pieces;
} BlocksParams;
