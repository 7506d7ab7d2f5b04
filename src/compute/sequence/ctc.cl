// A group sweeps one transcript in one direction through all its time steps, and each work-item takes vectors of its
// states. `paths` is [direction, batch, time + 1, count + 4]: two impossible states lie on either side, and the start
// comes first. A path stays, moves on by one, or skips a blank between different labels.

#define LABEL(l) labels[min(state + l, (Index)p.count - 1)]
#define OTHER(l) labels[min(state + l, (Index)p.count - 1) - 2 * way]

KERNEL ctc(global const Stored* emissions, global const long* states, global const long* last_states,
           global const long* all_steps, global Stored_out* paths, CtcParams p) {
  const bool backwards = group_id() >= p.batch;
  const Index sequence = group_id() - (backwards ? p.batch : 0), pitch = p.count + 4, way = backwards ? -1 : 1;
  const long steps = all_steps[p.steps + sequence], start = backwards ? last_states[p.last_states + sequence] : 0;
  global const long* labels = states + p.states + sequence * pitch + 2;
  paths += p.paths + group_id() * (p.time + 1) * pitch + 2;
  ROLLED
  for (Index i = get_local_id(0); i < pitch; i += GROUP) store_one_out(paths + i - 2, i - 2 == start ? 0 : -INFINITY);

  Index row = 0;
  do {
    barrier(CLK_GLOBAL_MEM_FENCE);
    const Index t = backwards ? p.time - 1 - row : row;
    global Stored_out *before = paths + row * pitch, *after = before + pitch;
    ROLLED
    for (Index i = get_local_id(0); i < 4; i += GROUP) store_one_out(after + (i < 2 ? i : p.count + i) - 2, -INFINITY);
    ROLLED
    for (Index state = get_local_id(0) * W; state < p.count; state += GROUP * W) {
      const int count = lanes_for(p.count - state);
      T sum = load_out(before + state, 1, count);
      if (t < steps) {
        const T step = load_out(before + state - way, 1, count);
        const T skip = where(mask(LANEWISE(long, LABEL) == LANEWISE(long, OTHER)), -INFINITY,
                             load_out(before + state - 2 * way, 1, count));
        const T top = larger(larger(sum, step), skip), shift = where(isinf(top), 0, top);
        sum = log(exponential(sum - shift) + exponential(step - shift) + exponential(skip - shift)) + shift +
              load(emissions + p.emissions + (t * p.batch + sequence) * p.count + state, 1, count);
      }
      store_out(after + state, 1, count, sum);
    }
  } while (++row < p.time);
}
