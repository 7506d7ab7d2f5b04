// A group goes through one block of a list, in order. `worst` is each box's largest overlap with one that stays, and
// `overlaps` those within the block. Work-items share the later boxes.

KERNEL greedy(global const S* overlaps, long overlaps_at, global S* scores, long scores_at, global const S* worst,
              long worst_at, global S* thresholds, long thresholds_at, long pitch, long count, S eta) {
  SHARED S largest[BLOCK];
  overlaps += overlaps_at + group_id() * count * count;
  scores += scores_at + group_id() * pitch;
  S threshold = thresholds[thresholds_at + group_id()];
  ROLLED
  for (int j = get_local_id(0); j < count; j += GROUP) {
    largest[j] = scores[j] == -INFINITY ? INFINITY : worst[worst_at + group_id() * pitch + j];
  }
  ROLLED
  for (int i = 0; i < count; ++i) {
    WAIT_FOR_GROUP();
    const bool stays = largest[i] <= threshold && largest[i] < INFINITY;
    if (!stays && i % GROUP == get_local_id(0)) scores[i] = -INFINITY;
    if (stays && eta < 1 && threshold > 0.5f) threshold *= eta;
    for (int j = i + 1 + get_local_id(0); j < (stays ? count : 0); j += GROUP) {
      largest[j] = overlaps[i * count + j] > largest[j] ? overlaps[i * count + j] : largest[j];
    }
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) thresholds[thresholds_at + group_id()] = threshold;
}
