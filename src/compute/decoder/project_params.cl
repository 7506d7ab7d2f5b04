enum {
  PANEL_LANES = 16,  // the only W
  PANEL_SIDE = 32,   // a panel's columns, and the depth of a block, which shares its scales
};

// The work of a launch: to pack the tiles of x, to multiply them, or both, with a tile for each work-item.
enum { PACKS = 1, MULTIPLIES = 2 };

// `x` to `tiles` are the first elements in the buffers, or -1 for what is absent.
typedef struct {
  long x, gains, weights, bias, y, tiles;
  long rows, depth, panels, work, gated, adds;
  float epsilon, unused;
} ProjectParams;
