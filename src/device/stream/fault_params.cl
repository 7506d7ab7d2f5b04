// The first bad index that a kernel met.
typedef struct {
  int raised;
  int operation;
  long index;
  long size;
} IndexFault;
