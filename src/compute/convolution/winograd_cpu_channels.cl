// The CPU's transforms of images with their channels last. A task is a piece of one tile's channels, whose last vector
// overlaps the one before.

typedef struct {
  long image, top, left, pixel;
} Corner;

INLINE Corner corner_of(long tile, const WinogradTiles* tiles, const WinogradImages* images) {
  const long number = tiles->first + tile, row = number / tiles->across, image = row / tiles->down;
  const long top = (row - image * tiles->down) * TILE + tiles->top;
  const long left = (number - row * tiles->across) * TILE + tiles->left;
  return (Corner){image, top, left, image * images->image + top * images->row + left * images->column};
}

#if INWARDS
#if OUTWARDS
typedef Stored_side Stored_pixel;
#define load_pixel load_side
#else
typedef Stored Stored_pixel;
#define load_pixel load
#endif

// Transforms the channels of a tile from `start` up to `end`.
INLINE void tile_inwards(global const Stored_pixel* pixels, const WinogradImages* images, Corner at, long start,
                         long end, global Point* points, long plane, S padding) {
  ROLLED
  for (long next = start; next < end; next += W) {
    const long channel = min(next, images->channels - W);
    T line[IN_BOX], halfway[SIDE * IN_BOX];
    UNROLL_IF_SMALL
    for (int y = 0; y < IN_BOX; ++y) {
      const bool has_row = at.top + y >= 0 && at.top + y < images->height;
      UNROLL
      for (int x = 0; x < IN_BOX; ++x) {
        global const Stored_pixel* pixel = pixels + at.pixel + y * images->row + x * images->column + channel;
        if (x >= IN_BOX - TILE) PREFETCH_FAR(pixel + TILE * images->column);
        line[x] = has_row && at.left + x >= 0 && at.left + x < images->width ? load_pixel(pixel, 1, W) : (T)(padding);
      }
      to_points(line, halfway + y, IN_BOX);
    }
    // The last panel is filled up with the last channels.
    store_points(halfway, points + (next < images->channels ? channel : next) - start, plane);
  }
}
#endif

#if OUTWARDS
// The points begin with the channel `start`.
INLINE void tile_outwards(global const Stored* points, long plane, global Stored_out* pixels,
                          const WinogradImages* images, Corner at, long start, long end, const Epilogue* epilogue,
                          global const Stored_side* x, global const Stored_tap* weights, const WinogradTerms* terms) {
  const int rows = min(images->height - at.top, (long)BOX), columns = min(images->width - at.left, (long)BOX);
  T doubt = 0;  // which is not finite if any result is not
  ROLLED
  for (long next = start; next < end; next += W) {
    const long channel = min(next, end - W);
    T line[BOX], halfway[BOX * SIDE];
    load_points(points + channel - start, plane, halfway);
    Sizes sizes;
    start_sizes(&sizes);
    UNROLL_IF_SMALL
    for (int row = 0; row < BOX; ++row) {
      if (row >= rows) continue;
      from_points(halfway + SIDE * row, line, 1);
      UNROLL
      for (int column = 0; column < BOX; ++column) {
        const long pixel = at.pixel + row * images->row + column * images->column + channel;
        PREFETCH_FAR(pixels + pixel + TILE * images->column);
        if (column >= columns) continue;
        store_out(pixels + pixel, 1, W, finish(epilogue, SUM_OF(line[column]), pixel, channel, W));
        add_size(&sizes, line[column]);
      }
    }
    doubt += SPREADS_ROUNDING ? excess_of(sizes.total, sizes.least) : 0 * sizes.total;
  }
#if !OF_LEVELS
  if (sum_of_lanes(doubt) <= 0) return;
  const Region region = {at.image, start, end - start, at.top, at.left, rows, columns};
  repair(pixels, images, &region, true, epilogue, x, weights, terms);
#endif
}
#endif

#if !OUTWARDS
OUTLINE void run_item(long item, global const Stored* pixels, global Stored_out* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles, Tasks tasks) {
  const long pieces = (images.channels + tiles.piece - 1) / tiles.piece;
  EACH_TASK_OF (item, task, tasks) {
    const long tile = task / pieces, piece = task - tile * pieces, start = piece * tiles.piece;
    tile_inwards(pixels + images.offset, &images, corner_of(tile, &tiles, &images), start, start + tiles.piece,
                 points + planes.offset + piece * planes.piece + tile * planes.tile, planes.point, 0);
  }
}

KERNEL winograd_in(global const Stored* pixels, global Stored_out* points, WinogradImages images, WinogradPlanes planes,
                   WinogradTiles tiles, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles, tasks);
}

#elif !INWARDS
OUTLINE void run_item(long item, global Stored_out* pixels, global const Stored* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS EPILOGUE_PARAMETERS, Tasks tasks) {
  const Epilogue epilogue = EPILOGUE;
  EACH_TASK_OF (item, tile, tasks) {
    tile_outwards(points + planes.offset + tile * planes.tile, planes.point, pixels + images.offset, &images,
                  corner_of(tile, &tiles, &images), 0, images.channels, &epilogue, all_x, all_weights, &terms);
  }
}

KERNEL winograd_out(global Stored_out* pixels, global const Stored* points, WinogradImages images,
                    WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS EPILOGUE_PARAMETERS, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles REPAIR_ARGUMENTS EPILOGUE_ARGUMENTS, tasks);
}
#endif
