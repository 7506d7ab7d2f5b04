// Each work-item sums the cubes of its cluster's numbers by a join, and by itself, for clusters of every size.

KERNEL check_sub_groups(global int* right) {
  local T exchange[GROUP];
  const int item = get_local_id(0);
  bool agree = true;
  for (int members = 2; members <= GROUP; members *= 2) {
    T joined = item * item * item + LANES(int), alone = 0;
    JOIN_CLUSTER(int, SUM, joined, members, 1, exchange)
    for (int i = item & -members; i <= (item | (members - 1)); ++i) alone += i * i * i + LANES(int);
    agree &= all(joined == alone);
  }
  right[item] = agree;
}
