// A task pools one bin.

#if WIDE_POSITIONS
#define POSITION long
#else
#define POSITION int
#endif

KERNEL pool_regions(global const Stored* x, global const int* bounds, global const long* images, global Stored_out* y,
                    global POSITION* positions, RegionParams p, Tasks tasks) {
  const Index plane = p.bins[1] * p.bins[2], volume = p.bins[0] * plane;
  EACH_TASK (task, tasks) {
    const Index slot = (Index)task / volume, bin = (Index)task - slot * volume, region = slot / (Index)p.y_channels;
    const Index channel = slot - region * p.y_channels, image = p.listed ? images[p.images + region] : region;
    global const int* deep = bounds + p.bounds + region * p.bounds_step;
    global const int *high = deep + (p.flat ? 0 : 2 * p.bins[0]), *wide = high + 2 * p.bins[1];
    deep += 2 * (bin / plane);
    high += 2 * (bin % plane / (Index)p.bins[2]);
    wide += 2 * (bin % (Index)p.bins[2]);
    global const Stored* from = x + p.x +
                                (image * p.x_channels + (p.by_position ? channel * volume + bin : channel)) *
                                    p.sizes[0] * p.sizes[1] * p.sizes[2];
    S result = 0;
    Index found = -1, count = 0;
    ROLLED
    for (Index d = p.flat ? 0 : deep[0]; image >= 0 && d < (p.flat ? 1 : deep[1]); ++d) {
      ROLLED
      for (Index h = high[0]; h < high[1]; ++h) {
        const Index row = (d * p.sizes[1] + h) * p.sizes[2];
        ROLLED
        for (Index i = row + wide[0]; i < row + wide[1]; ++i, ++count) {
          const S value = load_one(from + i);
          const bool wins = found < 0 || value > result || (value != value && result == result);
          result = !MAXIMUM ? result + value : wins ? value : result;
          found = wins ? i : found;
        }
      }
    }
    store_one_out(y + p.y + task, MAXIMUM || count == 0 ? result : result / count);
    if (MAXIMUM) positions[p.positions + task] = found;
  }
}
