typedef struct {
  long offset, outer, step, inner;
} ScanTensor;
