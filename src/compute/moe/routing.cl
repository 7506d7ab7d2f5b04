// A task moves a piece of one token's row, to or from the rows of its kind.

typedef struct {
  long index, rows, count, name;
} Side;

typedef struct {
  long types, tokens, width, piece, pieces, outwards, past_cache;
} Plan;

KERNEL route(global const int* types, global Stored* tokens, global const int* text_index, global Stored* text_rows,
             global const int* image_index, global Stored* image_rows, global Fault* record, Side text, Side image,
             Plan plan, Tasks tasks) {
  EACH_TASK (task, tasks) {
    const long token = task / plan.pieces, start = (task - token * plan.pieces) * plan.piece;
    const int type = types[plan.types + token];
    if (type < 0) continue;
#define SIDE(field) (type == 0 ? text.field : image.field)
    const long row = (type == 0 ? text_index : image_index)[SIDE(index) + token];
    if (row < 0 || row >= SIDE(count)) {
      const Faults faults = {record, SIDE(name)};
      check_index(faults, row, SIDE(count), -1);
      continue;
    }
    global Stored* mine = tokens + plan.tokens + token * plan.width;
    global Stored* theirs = (type == 0 ? text_rows : image_rows) + SIDE(rows) + row * plan.width;
    global Stored *from = plan.outwards ? mine : theirs, *to = plan.outwards ? theirs : mine;
    const long stop = min(start + plan.piece, plan.width);
  ROLLED for (long i = start; i < stop; i += W) {
      const int count = lanes_for(stop - i);
      PREFETCH_FAR(from + i + plan.width);
      STORE_RESULT(BITS, to + i, 1, count, JOIN(load_, BITS)(from + i, 1, count), plan.past_cache)
    }
  }
}
