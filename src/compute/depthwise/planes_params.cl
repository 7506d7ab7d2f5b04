enum {
  PLANE_ROWS = 8,        // of a strip
  STAGED_PIXELS = 3072,  // of x, and of y or its gradient
  STAGED_TAPS = 1024,
};

// In local memory the planes lie `pitch` apart.
typedef struct {
  long offset, height, width, pitch;
} Planes;

typedef struct {
  Planes x, y;
  long filter_offset, filter_channel, filter_row, filter_column;
  long origin_y, origin_x, images, channels;
  long share;   // the planes of a group
  long slices;  // of the images, each with its own part of the filter's gradient
} PlaneParams;
