// A group takes one sequence. Its work-items share the cells of an anti-diagonal, or the tags of a step.

#define EACH_OWN(i, from, to) \
  ROLLED                      \
  for (Index i = (from) + get_local_id(0); i < (to); i += GROUP)

#if METHOD == 0

// `moves` is [2, batch, time, places]: the scores of a blank and of the next label. `paths` is the same for the paths
// up to each cell, and for those from it to the end.
KERNEL transducer(global const S* moves, long moves_at, global const long* sizes, long sizes_at, global S* paths,
                  long paths_at, long batch, long time, long places) {
  const bool backwards = group_id() >= batch;
  const Index sequence = group_id() - (backwards ? batch : 0), way = backwards ? -1 : 1;
  const Index steps = sizes[sizes_at + 2 * sequence], length = sizes[sizes_at + 2 * sequence + 1];
  global const S *blank = moves + moves_at + sequence * time * places, *label = blank + batch * time * places;
  paths += paths_at + group_id() * time * places;
  ROLLED
  for (Index diagonal = 0; diagonal < steps + length; ++diagonal) {
    EACH_OWN (u, max(diagonal - steps + 1, (Index)0), min(diagonal, length) + 1) {
      const Index t = diagonal - u, cell = backwards ? (steps - 1 - t) * places + length - u : t * places + u;
      const S waits = t > 0 ? paths[cell - way * places] + blank[backwards ? cell : cell - places] : -INFINITY;
      const S emits = u > 0 ? paths[cell - way] + label[backwards ? cell : cell - 1] : -INFINITY;
      const S top = LARGER(waits, emits), both = isinf(top) ? top : top + log1p(exp(fmin(waits, emits) - top));
      paths[cell] = diagonal > 0 ? both : backwards ? blank[cell] : 0;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  }
}

#elif METHOD == 1

// `recent` holds the last three anti-diagonals, by their place in a.
KERNEL edit_distance(global const long* a, long a_at, global const long* a_spans, long a_spans_at, global const long* b,
                     long b_at, global const long* b_spans, long b_spans_at, global int* recent, long recent_at,
                     long pitch, global int* out, long out_at) {
  a_spans += a_spans_at + 2 * group_id();
  b_spans += b_spans_at + 2 * group_id();
  a += a_at + a_spans[0];
  b += b_at + b_spans[0];
  recent += recent_at + 3 * pitch * group_id();
  const Index m = a_spans[1], n = b_spans[1];
  ROLLED
  for (Index diagonal = 0; diagonal <= m + n; ++diagonal) {
    global int *now = recent + diagonal % 3 * pitch, *last = recent + (diagonal + 2) % 3 * pitch,
               *older = recent + (diagonal + 1) % 3 * pitch;
    EACH_OWN (i, max(diagonal - n, (Index)0), min(diagonal, m) + 1) {
      const Index j = diagonal - i;
      now[i] =
          i == 0 || j == 0 ? (int)diagonal : min(min(last[i - 1], last[i]) + 1, older[i - 1] + (a[i - 1] != b[j - 1]));
      if (diagonal == m + n) out[out_at + group_id()] = now[i];
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  }
}

#else

// `best` is [batch, time, tags], the score of the best path to each tag. The way back finds each choice again.
KERNEL viterbi(global const Stored* emissions, long emissions_at, global const Stored* transitions, long transitions_at,
               global const long* all_steps, long steps_at, global S* best, long best_at, global Stored_out* scores,
               long scores_at, global long* paths, long paths_at, long time, long tags, long longest, int with_ends) {
  const Index steps = all_steps[steps_at + group_id()], last = max(steps, (Index)1) - 1;
  emissions += emissions_at + group_id() * time * tags;
  transitions += transitions_at;
  best += best_at + group_id() * time * tags;
  paths += paths_at + group_id() * longest;
  ROLLED
  for (Index t = 0; t <= last; ++t) {
    ROLLED
    for (Index tag = get_local_id(0) * W; tag < tags; tag += GROUP * W) {
      const int count = lanes_for(tags - tag);
      T top = t > 0 ? C(-INFINITY) : with_ends ? load(transitions + (tags - 1) * tags + tag, 1, count) : C(0);
      ROLLED
      for (Index from = 0; from < (t > 0 ? tags : 0); ++from) {
        const T score = best[(t - 1) * tags + from] + load(transitions + from * tags + tag, 1, count);
        top = LARGER(top, score);
      }
      top += load(emissions + t * tags + tag, 1, count);
      if (with_ends && t == steps - 1) top += load(transitions + (tags - 2) * tags + tag, 1, count);
      store_side((global Stored_side*)best + t * tags + tag, 1, count, top);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  }
  EACH_OWN (t, max(steps, (Index)0), longest) paths[t] = 0;
  if (get_local_id(0) > 0) return;
  Index next = 0;
  ROLLED
  for (Index t = last; t >= 0; --t) {
    Index chosen = 0;
    S top = 0;
    ROLLED
    for (Index tag = 0; tag < tags; ++tag) {
      const S score = best[t * tags + tag] + (t < last ? load_one(transitions + tag * tags + next) : 0);
      if (tag == 0 || score > top) {
        top = score;
        chosen = tag;
      }
    }
    if (t == last) store_one_out(scores + scores_at + group_id(), top);
    if (t < steps) paths[t] = chosen;
    next = chosen;
  }
}

#endif
