typedef struct {
  long index, rows, count, name;
} RouteSide;

typedef struct {
  long types, tokens, width, piece, pieces, outwards, past_cache;
} RouteParams;
