typedef struct {
  long offset, batch, channel, spatial[3];
} PoolTensor;

typedef struct {
  long inputs, outputs, taps, stride, origin;
  float ratio, unused;
} PoolAxis;

// Missing spatial axes are leading ones of size 1.
typedef struct {
  PoolTensor x, y, dy, result;
  PoolAxis axis[3];
  long channels, channels_last, tasks, share;
} PoolParams;
