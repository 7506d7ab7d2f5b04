typedef struct {
  long emissions, states, last_states, steps, paths;  // offsets
  long time, batch, count;
} CtcParams;
