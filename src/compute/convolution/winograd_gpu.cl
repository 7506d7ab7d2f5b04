// A work-item transforms one channel of one tile. Its neighbours have the next channels or the next tiles, whichever
// lie side by side in the planes.

typedef struct {
  Index image, channel, top, left, pixel, point;
} Place;

INLINE void find_place(const WinogradImages* images, const WinogradPlanes* planes, const WinogradTiles* tiles,
                       Place* place) {
  const bool along_channels = planes->channel == 1;
  const Index task = item_id(), line = along_channels ? images->channels : tiles->count;
  const Index outer = task / line, inner = task - outer * line, tile = along_channels ? outer : inner;
  const Index number = (Index)tiles->first + tile, row = number / (Index)tiles->across;
  place->channel = along_channels ? inner : outer;
  place->image = row / (Index)tiles->down;
  place->top = (row - place->image * (Index)tiles->down) * TILE + (Index)tiles->top;
  place->left = (number - row * (Index)tiles->across) * TILE + (Index)tiles->left;
  place->pixel = place->image * (Index)images->image + place->channel * (Index)images->channel +
                 place->top * (Index)images->row + place->left * (Index)images->column;
  place->point = tile * (Index)planes->tile + place->channel * (Index)planes->channel;
}

// With ALIGNED_ROWS, the TILE pixels in the middle of each row of a tile are an aligned vector, inside the image or not
// at all.
#define MARGIN ((BOX - TILE) / 2)
#define IN_MIDDLE(x) (ALIGNED_ROWS && (x) >= MARGIN && (x) < MARGIN + TILE)

#if INWARDS
KERNEL winograd_in(global const Stored* pixels, global Stored_out* points, WinogradImages images, WinogradPlanes planes,
                   WinogradTiles tiles, Tasks tasks) {
  if (item_id() >= tasks.count) return;
  Place at;
  find_place(&images, &planes, &tiles, &at);
  pixels += images.offset;
  points += planes.offset;
  const Index height = at.image < (Index)images.batch ? images.height : 0, width = images.width;
  S line[SIDE], halfway[SIDE * BOX];
  UNROLL
  for (int y = 0; y < BOX; ++y) {
#if ALIGNED_ROWS
    const bool exists = at.top + y >= 0 && at.top + y < height;
    const T middle =
        decode(*(global const VEC(BITS)*)(pixels + (exists ? at.pixel + y * (Index)images.row + MARGIN : 0)));
    const T kept = exists ? middle : (T)(0);
    UNROLL
    for (int x = 0; x < TILE; ++x) line[MARGIN + x] = LANE_OF(S, kept, x);
#endif
    UNROLL
    for (int x = 0; x < BOX; ++x) {
      if (IN_MIDDLE(x)) continue;
      // Padding reads the first pixel, so that no branch keeps the loads apart.
      const bool inside = at.top + y >= 0 && at.top + y < height && at.left + x >= 0 && at.left + x < width;
      const S pixel = load_one(pixels + (inside ? at.pixel + y * (Index)images.row + x * (Index)images.column : 0));
      line[x] = inside ? pixel : 0;
    }
    to_points(line, halfway + y, BOX);
  }
  UNROLL
  for (int x = 0; x < SIDE; ++x) {
    to_points(halfway + BOX * x, line, 1);
    UNROLL
    for (int y = 0; y < SIDE; ++y) {
      store_one_out(points + (at.point + (SIDE * y + x) * (Index)planes.point), line[y]);
    }
  }
}

#else
// Gives a tile's results, and the sizes of those in its first rows and columns. Returns the sum of the points' sizes.
INLINE S transform_out(global const Stored* points, Index first, Index plane, int rows, int columns,
                       S results[BOX * BOX], Sizes* sizes) {
  S line[SIDE], halfway[BOX * SIDE], size = 0;
  UNROLL
  for (int x = 0; x < SIDE; ++x) {
    UNROLL
    for (int y = 0; y < SIDE; ++y) {
      line[y] = load_one(points + (first + (SIDE * y + x) * plane));
      size += fabs(line[y]);
    }
    from_points(line, halfway + x, SIDE);
  }
  start_sizes(sizes);
  UNROLL
  for (int y = 0; y < BOX; ++y) {
    from_points(halfway + SIDE * y, results + BOX * y, 1);
    UNROLL
    for (int x = 0; x < BOX; ++x)
      if (y < rows && x < columns) add_size(sizes, results[BOX * y + x]);
  }
  return size;
}

// Whether a tile with these sizes is uneven in the next channels too.
INLINE bool is_uneven(const Sizes* own, global const Stored* points, const WinogradPlanes* planes, const Place* at,
                      Index channels, int rows, int columns) {
  const int most_witnesses = 15;
  bool uneven = excess_of(own->total, own->least) > 0;
  ROLLED
  for (int i = 1; uneven && i <= most_witnesses; ++i) {
    const Index other = at->point + ((at->channel + i) % channels - at->channel) * (Index)planes->channel;
    S results[BOX * BOX];
    Sizes sizes;
    transform_out(points, other, planes->point, rows, columns, results, &sizes);
    uneven = !(excess_of(own->total, sizes.least) <= 0);
  }
  return uneven;
}

KERNEL winograd_out(global Stored_out* pixels, global const Stored* points, WinogradImages images,
                    WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS EPILOGUE_PARAMETERS, Tasks tasks) {
  if (item_id() >= tasks.count) return;
  const Epilogue epilogue = EPILOGUE;
  Place at;
  find_place(&images, &planes, &tiles, &at);
  if (at.image >= (Index)images.batch) return;
  pixels += images.offset;
  points += planes.offset;
  const int rows = min((Index)images.height - at.top, (Index)BOX);
  const int columns = min((Index)images.width - at.left, (Index)BOX);
  S results[BOX * BOX];
  Sizes sizes;
  const S size_of_points = transform_out(points, at.point, planes.point, rows, columns, results, &sizes);
  if (OF_FILTER) mark_cancelled(results, size_of_points);
  S total = 0;  // which is not finite if any result is not
  UNROLL
  for (int y = 0; y < BOX; ++y) {
#if ALIGNED_ROWS
    if (y >= rows) continue;
#define RESULT(x) results[BOX * y + x]
    const T row = LANEWISE(S, RESULT);
    store_out(pixels + (at.pixel + y * (Index)images.row), 1, W, row);
    total += sum_of_lanes(row);
#else
    UNROLL
    for (int x = 0; x < BOX; ++x) {
      if (y >= rows || x >= columns) continue;
      const Index pixel = at.pixel + y * (Index)images.row + x * (Index)images.column;
      const S sum =
          OF_FILTER && tiles.adds ? load_one_out(pixels + pixel) + results[BOX * y + x] : results[BOX * y + x];
      store_one_out(pixels + pixel, finish(&epilogue, (T)(sum), pixel, at.channel, 1).s0);
      total += sum;
    }
#endif
  }
  if (!tiles.repairs) return;
  sizes.total = max(sizes.total, size_of_points);  // which round as much where one channel's results cancel
  if (isfinite(total) && !(SPREADS_ROUNDING && is_uneven(&sizes, points, &planes, &at, images.channels, rows, columns)))
    return;
  const Region region = {at.image, at.channel, 1, at.top, at.left, rows, columns};
  repair(pixels, &images, &region, !OF_FILTER, &epilogue, all_x, all_weights, &terms);
}
#endif
