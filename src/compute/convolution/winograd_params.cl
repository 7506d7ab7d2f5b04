// Sizes come first, and then strides.
typedef struct {
  long offset, end, batch, channels, height, width, image, channel, row, column;
} WinogradImages;

typedef struct {
  long offset, point, tile, channel, piece;
} WinogradPlanes;

typedef struct {
  long top, left, down, across, first, count, piece, adds, repairs;
} WinogradTiles;

// A task has a `piece` of the tiles and `columns` of the weights. A `plane` holds their products, and then their
// inputs.
typedef struct {
  WinogradImages x, y;
  WinogradTiles tiles;
  long points, plane, columns, words, zero;
} WinogradWhole;

typedef struct {
  long offset, image, channel, depth, row, column;
} WinogradFactor;

// For summing a result directly.
typedef struct {
  WinogradFactor x, weights;
  long depth, rows, columns, top, left, height, width;
  long panel_width, panel;  // the channels in a panel of the weights, and the stride of those
} WinogradTerms;

// The points of the large tile.
#define WINOGRAD_NEAR 0.625f
#define WINOGRAD_FAR 1.5f
