// `lowest` is the first element in memory, and `first` the distance from there to that of index 0.
typedef struct {
  long lowest, first, batch, channel, row, column, height, width;
} StripImage;

// The channels come in `blocks` of `block` values. A band is a row of strips.
typedef struct {
  long block, columns, bands, blocks, images;
} StripCounts;

typedef struct {
  StripImage x, y, filter;
  long origin_y, origin_x, channels, zero;
  StripCounts counts;
} StripParams;

// The work-items that take the same piece of the filter's gradient side by side.
enum { STRIP_SUB_GROUP = 32 };
