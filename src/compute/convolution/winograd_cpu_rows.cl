// The CPU's transforms of images in any layout, best with contiguous rows. A task is a piece of one tile's channels. A
// work-item takes its tiles in runs along a row, whose pixels pass through a stage, a vector of channels at a time.

#define MOST_TILES (32 / TILE)
#define STAGE (BOX * ((MOST_TILES - 1) * TILE + BOX))

typedef struct {
  long piece, tile, image, row, column;  // of the first tile
  int count;
} Run;

INLINE void place_run(Run* run, const WinogradTiles* tiles) {
  const long number = tiles->first + run->tile, row = number / tiles->across;
  run->column = number - row * tiles->across;
  run->image = row / tiles->down;
  run->row = row - run->image * tiles->down;
}

INLINE void next_run(Run* run, const WinogradTiles* tiles) {
  run->tile += run->count;
  run->column += run->count;
  if (run->tile == tiles->count) {
    ++run->piece;
    run->tile = 0;
    place_run(run, tiles);
  } else if (run->column == tiles->across) {
    run->column = 0;
    if (++run->row < tiles->down) return;
    run->row = 0;
    ++run->image;
  }
}

// Returns how many tasks are the work-item's.
INLINE long first_run(long item, Run* run, const WinogradTiles* tiles, const Tasks* tasks) {
  const long task = item * tasks->share;
  run->piece = task / tiles->count;
  run->tile = task - run->piece * tiles->count;
  place_run(run, tiles);
  return min(tasks->share, tasks->count - task);
}

INLINE void measure_run(Run* run, const WinogradTiles* tiles, long most) {
  run->count = min(min(most, (long)MOST_TILES), min(tiles->across - run->column, tiles->count - run->tile));
}

#if INWARDS
OUTLINE void run_item(long item, global const Stored* pixels, global Stored_out* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles, Tasks tasks) {
  pixels += images.offset;
  T staged[STAGE];
  Run run;
  ROLLED
  for (long rest = first_run(item, &run, &tiles, &tasks); rest > 0; rest -= run.count, next_run(&run, &tiles)) {
    measure_run(&run, &tiles, rest);
    const long top = run.row * TILE + tiles.top, left = run.column * TILE + tiles.left;
    const int pitch = (run.count - 1) * TILE + BOX;
    const int first_row = clamp(-top, 0l, (long)BOX), first_column = clamp(-left, 0l, (long)pitch);
    int rows = clamp(images.height - top, 0l, (long)BOX) - first_row;
    int columns = clamp(images.width - left, 0l, (long)pitch) - first_column;
    ROLLED
    for (int i = 0; i < BOX * pitch && rows * columns < BOX * pitch; ++i) staged[i] = 0;
    if (columns == pitch && images.row == pitch * images.column && rows > 0) columns *= rows, rows = 1;

    const long corner =
        run.image * images.image + (top + first_row) * images.row + (left + first_column) * images.column;
    global Stored_out* to = points + planes.offset + run.piece * planes.piece + run.tile * planes.tile;
    ROLLED
    for (long lane = 0; lane < tiles.piece; lane += W) {
      // The last panel is filled up with the last channel.
      const long channel = min(run.piece * tiles.piece + lane, images.channels - 1);
      ROLLED
      for (int y = 0; y < rows; ++y) {
        read_line(pixels, &images, corner + channel * images.channel + y * images.row, images.column,
                  lanes_for(images.channels - channel), columns, W * images.channel,
                  staged + (first_row + y) * pitch + first_column);
      }
      ROLLED
      for (int i = 0; i < run.count; ++i) {
        transform_in(staged + i * TILE, pitch, to + i * planes.tile + lane, planes.point);
      }
    }
  }
}

KERNEL winograd_in(global const Stored* pixels, global Stored_out* points, WinogradImages images, WinogradPlanes planes,
                   WinogradTiles tiles, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles, tasks);
}

#else
// A NaN has a tile summed again. Only so many of its rows and columns lie in the image.
INLINE void mark_uneven(T* tile, int pitch, int rows, int columns) {
  Sizes sizes;
  start_sizes(&sizes);
  UNROLL
  for (int y = 0; y < BOX; ++y) {
    UNROLL
    for (int x = 0; x < BOX; ++x)
      if (y < rows && x < columns) add_size(&sizes, tile[y * pitch + x]);
  }
  if (sum_of_lanes(excess_of(sizes.total, sizes.least)) <= 0) return;
  ROLLED
  for (int i = 0; i < BOX * BOX; ++i) tile[i / BOX * pitch + i % BOX] = NAN;
}

OUTLINE void run_item(long item, global Stored_out* pixels, global const Stored* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS, Tasks tasks) {
  const Epilogue epilogue = EPILOGUE;
  pixels += images.offset;
  T staged[STAGE];
  Run run;
  ROLLED
  for (long rest = first_run(item, &run, &tiles, &tasks); rest > 0; rest -= run.count, next_run(&run, &tiles)) {
    measure_run(&run, &tiles, rest);
    const long top = run.row * TILE, left = run.column * TILE;
    const int pitch = run.count * TILE;
    const int rows = min(images.height - top, (long)BOX), columns = min(images.width - left, (long)pitch);
    const int joined = columns == pitch && images.row == pitch * images.column ? rows : 1;
    ROLLED
    for (long channel = 0; channel < images.channels; channel += W) {
      const long corner = run.image * images.image + channel * images.channel + top * images.row + left * images.column;
      const int lanes = lanes_for(images.channels - channel);
      ROLLED
      for (int i = 0; i < run.count; ++i) {
        global const Stored* from = points + planes.offset + (run.tile + i) * planes.tile + channel;
        transform_out(from, planes.point, staged + i * TILE, pitch);
        if (SPREADS_ROUNDING) mark_uneven(staged + i * TILE, pitch, rows, columns - i * TILE);
      }
      T total = 0;  // which is not finite if any result is not
      ROLLED
      for (int y = 0; y < rows; y += joined) {
        total += write_line(staged + y * pitch, pixels + corner + y * images.row, images.channel, images.column, lanes,
                            columns * joined, false);
      }
      if (isfinite(sum_of_lanes(total))) continue;
      const Region region = {run.image, channel, lanes, top, left, rows, columns};
      repair(pixels, &images, &region, false, &epilogue, all_x, all_weights, &terms);
    }
  }
}

KERNEL winograd_out(global Stored_out* pixels, global const Stored* points, WinogradImages images,
                    WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles REPAIR_ARGUMENTS, tasks);
}
#endif
