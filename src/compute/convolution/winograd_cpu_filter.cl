// The CPU's transforms of filters, whose images have one tile and no padding. A task is a piece of one image's
// channels.

#define TAPS (BOX * BOX)

#if INWARDS
OUTLINE void run_item(long item, global const Stored* pixels, global Stored_out* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles, Tasks tasks) {
  pixels += images.offset;
  const bool one_line = images.row == BOX * images.column, flipped = one_line && images.column < 0;
  long piece = item * tasks.share / tiles.count, image = item * tasks.share % tiles.count;
  EACH_TASK_OF (item, task, tasks) {
    global Stored_out* to = points + planes.offset + piece * planes.piece + image * planes.tile;
    ROLLED
    for (long lane = 0; lane < tiles.piece; lane += W) {
      // The last panel is filled up with the last channel.
      const long channel = min(piece * tiles.piece + lane, images.channels - 1);
      const long at = image * images.image + channel * images.channel;
      const int lanes = lanes_for(images.channels - channel);
      T staged[TAPS], taps[TAPS];
      if (one_line) {
        const long lowest = flipped ? at + (TAPS - 1) * images.column : at;
        read_line(pixels, &images, lowest, abs(images.column), lanes, TAPS, 6 * images.image, staged);
      } else {
        ROLLED
        for (int i = 0; i < TAPS; ++i) {
          staged[i] = load(pixels + at + i / BOX * images.row + i % BOX * images.column, images.channel, lanes);
        }
      }
      UNROLL
      for (int i = 0; i < TAPS; ++i) taps[i] = staged[flipped ? TAPS - 1 - i : i];
      transform_in(taps, BOX, to + lane, planes.point);
    }
    if (++image == tiles.count) image = 0, ++piece;
  }
}

KERNEL winograd_in(global const Stored* pixels, global Stored_out* points, WinogradImages images, WinogradPlanes planes,
                   WinogradTiles tiles, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles, tasks);
}

#else
OUTLINE void run_item(long item, global Stored_out* pixels, global const Stored* points, WinogradImages images,
                      WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS, Tasks tasks) {
  const Epilogue epilogue = EPILOGUE;
  const bool one_line = images.row == BOX * images.column;
  EACH_TASK_OF (item, image, tasks) {
    ROLLED
    for (long channel = 0; channel < images.channels; channel += W) {
      global Stored_out* corner = pixels + images.offset + image * images.image + channel * images.channel;
      const int lanes = lanes_for(images.channels - channel);
      T taps[TAPS], total = 0;  // which is not finite if any result is not
      mark_cancelled(taps,
                     transform_out(points + planes.offset + image * planes.tile + channel, planes.point, taps, BOX));
      if (one_line && lanes == W) {
        total = write_line(taps, corner, images.channel, images.column, W, TAPS, tiles.adds);
      } else {
        ROLLED
        for (int y = 0; y < BOX; ++y) {
          total += write_line(taps + y * BOX, corner + y * images.row, images.channel, images.column, lanes, BOX,
                              tiles.adds);
        }
      }
      if (!tiles.repairs || isfinite(sum_of_lanes(total))) continue;
      const Region region = {image, channel, lanes, 0, 0, BOX, BOX};
      repair(pixels + images.offset, &images, &region, false, &epilogue, all_x, all_weights, &terms);
    }
  }
}

KERNEL winograd_out(global Stored_out* pixels, global const Stored* points, WinogradImages images,
                    WinogradPlanes planes, WinogradTiles tiles REPAIR_PARAMETERS, Tasks tasks) {
  run_item(item_id(), pixels, points, images, planes, tiles REPAIR_ARGUMENTS, tasks);
}
#endif
