// A task moves a piece of one token's row, to or from the rows of its kind.

KERNEL route(global const int* types, global Stored* tokens, global const int* text_index, global Stored* text_rows,
             global const int* image_index, global Stored* image_rows, global IndexFault* record, RouteSide text,
             RouteSide image, RouteParams params, Tasks tasks) {
  EACH_TASK (task, tasks) {
    const long token = task / params.pieces, start = (task - token * params.pieces) * params.piece;
    const int type = types[params.types + token];
    if (type < 0) continue;
#define SIDE(field) (type == 0 ? text.field : image.field)
    const long row = (type == 0 ? text_index : image_index)[SIDE(index) + token];
    if (row < 0 || row >= SIDE(count)) {
      const Faults faults = {record, SIDE(name)};
      check_index(faults, row, SIDE(count), -1);
      continue;
    }
    global Stored* mine = tokens + params.tokens + token * params.width;
    global Stored* theirs = (type == 0 ? text_rows : image_rows) + SIDE(rows) + row * params.width;
    global Stored *from = params.outwards ? mine : theirs, *to = params.outwards ? theirs : mine;
    const long stop = min(start + params.piece, params.width);
    ROLLED
    for (long i = start; i < stop; i += W) {
      const int count = lanes_for(stop - i);
      PREFETCH_FAR(from + i + params.width);
      STORE_RESULT(BITS, to + i, 1, count, JOIN(load_, BITS)(from + i, 1, count), params.past_cache)
    }
  }
}
