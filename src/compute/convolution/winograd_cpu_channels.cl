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
OUTLINE void run_item(long item, global const Stored* pixels, global Stored_out* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles, Tasks tasks) {
  const long pieces = (images.channels + tiles.piece - 1) / tiles.piece;
  EACH_TASK_OF (item, task, tasks) {
    const long tile = task / pieces, piece = task - tile * pieces, start = piece * tiles.piece;
    const Corner at = corner_of(tile, &tiles, &images);
    global Stored_out* to = points + planes.offset + piece * planes.piece + tile * planes.tile;
    ROLLED
    for (long next = start; next < start + tiles.piece; next += W) {
      const long channel = min(next, images.channels - W);
      T line[BOX], halfway[SIDE * BOX];
      ROLLED
      for (int y = 0; y < BOX; ++y) {
        const bool has_row = at.top + y >= 0 && at.top + y < images.height;
        UNROLL
        for (int x = 0; x < BOX; ++x) {
          global const Stored* pixel = pixels + images.offset + at.pixel + y * images.row + x * images.column + channel;
          if (x >= BOX - TILE) PREFETCH_FAR(pixel + TILE * images.column);
          line[x] = has_row && at.left + x >= 0 && at.left + x < images.width ? load(pixel, 1, W) : C(0);
        }
        transform(line, halfway + y, BOX);
      }
      // The last panel is filled up with the last channels.
      store_points(halfway, to + (next < images.channels ? channel : next) - start, planes.point);
    }
  }
}

KERNEL winograd_in(global const Stored* pixels, global Stored_out* points, WinogradImages images, WinogradPlanes planes,
                   WinogradTiles tiles, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles, tasks);
}

#else
OUTLINE void run_item(long item, global Stored_out* pixels, global const Stored* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS EPILOGUE_PARAMETERS, Tasks tasks) {
  const Epilogue epilogue = EPILOGUE;
  pixels += images.offset;
  EACH_TASK_OF (item, tile, tasks) {
    const Corner at = corner_of(tile, &tiles, &images);
    const int rows = min(images.height - at.top, (long)BOX), columns = min(images.width - at.left, (long)BOX);
    T doubt = 0;  // which is not finite if any result is not
    ROLLED
    for (long next = 0; next < images.channels; next += W) {
      const long channel = min(next, images.channels - W);
      T line[BOX], halfway[BOX * SIDE];
      load_points(points + planes.offset + tile * planes.tile + channel, planes.point, halfway);
      Sizes sizes;
      start_sizes(&sizes);
      ROLLED
      for (int y = 0; y < rows; ++y) {
        transform(halfway + SIDE * y, line, 1);
        UNROLL
        for (int x = 0; x < BOX; ++x) {
          const long pixel = at.pixel + y * images.row + x * images.column + channel;
          PREFETCH_FAR(pixels + pixel + TILE * images.column);
          if (x >= columns) continue;
          store_out(pixels + pixel, 1, W, finish(&epilogue, line[x], pixel, channel, W));
          add_size(&sizes, line[x]);
        }
      }
      doubt += SPREADS_ROUNDING ? excess_of(sizes.total, sizes.least) : 0 * sizes.total;
    }
    if (sum_of_lanes(doubt) <= 0) continue;
    const Region region = {at.image, 0, images.channels, at.top, at.left, rows, columns};
    repair(pixels, &images, &region, true, &epilogue, all_x, all_weights, &terms);
  }
}

KERNEL winograd_out(global Stored_out* pixels, global const Stored* points, WinogradImages images,
                    WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS EPILOGUE_PARAMETERS, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles REPAIR_ARGUMENTS EPILOGUE_ARGUMENTS, tasks);
}
#endif
