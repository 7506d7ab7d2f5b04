typedef struct {
  long per_line, vectors, share, past_cache;
} MapParams;
