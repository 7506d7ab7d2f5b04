// Independent pieces of work, of which each work-item takes `share`.
typedef struct {
  long count, share;
} Tasks;
