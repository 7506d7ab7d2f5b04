// Boxes that tile an image: each element of the small image stands for `height` rows of WIDTH in the large one. A task
// SHRINKS a piece of such rows to the boxes' sums, or repeats each small element over its box; both over a `divisor`.

#define PLACE(image, y) (p.image.offset + plane * p.image.plane + (y) * p.image.row)
#define IN_BOX(l) LANE_OF(S, wide[(l * WIDTH + tap) / W], (l * WIDTH + tap) % W)
#define OF_BOX(l) LANE_OF(S, narrow, (v * W + l) / WIDTH)

KERNEL block_pool(global const Stored* from, global Stored_out* to, BlocksParams p, S divisor, Tasks tasks) {
  EACH_TASK (task, tasks) {
    const Index line = (Index)task / (Index)p.pieces, plane = line / (Index)p.rows, row = line - plane * (Index)p.rows;
    const Index first = ((Index)task - line * (Index)p.pieces) * (Index)p.piece;
    ROLLED
    for (Index x = first; x < min(first + (Index)p.piece, (Index)p.columns); x += W) {
      const int count = lanes_for(p.columns - x);
      T wide[WIDTH], narrow = 0;
#if SHRINKS
      UNROLL
      for (int v = 0; v < WIDTH; ++v) wide[v] = 0;
      ROLLED
      for (Index y = row * (Index)p.height; y < (row + 1) * (Index)p.height; ++y) {
        UNROLL
        for (int v = 0; v < WIDTH; ++v) {
          const int left = count * WIDTH - v * W;
          if (left > 0) wide[v] += load(from + PLACE(large, y) + x * WIDTH + v * W, 1, min(left, W));
        }
      }
      UNROLL
      for (int tap = 0; tap < WIDTH; ++tap) narrow += LANEWISE(S, IN_BOX);
      store_out(to + PLACE(small, row) + x, 1, count, divisor == 1 ? narrow : divided(narrow, (T)divisor));
#else
      narrow = load(from + PLACE(small, row) + x, 1, count);
      if (divisor != 1) narrow = divided(narrow, (T)divisor);
      UNROLL
      for (int v = 0; v < WIDTH; ++v) wide[v] = LANEWISE(S, OF_BOX);
      ROLLED
      for (Index y = row * (Index)p.height; y < (row + 1) * (Index)p.height; ++y) {
        UNROLL
        for (int v = 0; v < WIDTH; ++v) {
          const int left = count * WIDTH - v * W;
          if (left > 0) store_out(to + PLACE(large, y) + x * WIDTH + v * W, 1, min(left, W), wide[v]);
        }
      }
#endif
    }
  }
}
