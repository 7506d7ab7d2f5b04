// Sorts rows that fit a group, as many at a time as do. A word's place is the number of smaller ones in its row.

KERNEL rank_sort(ENDS_PARAMETERS, long rows) {
  local ulong given[GROUP], ranked[GROUP];
  const int length = ends.from_count, own_row = ITEM / length, first = own_row * length, position = ITEM - first;
  const long row = group_id() * (GROUP / length) + own_row;
  const bool exists = own_row < GROUP / length && row < rows;
  const ulong word = exists ? WORD(row, position) : 0;
  given[ITEM] = word;
  barrier(CLK_LOCAL_MEM_FENCE);
  int rank = 0;
  UNROLL_BY(4)
  for (int i = 0; i < (exists ? length : 0); ++i) rank += given[first + i] < word;
  if (exists) ranked[first + rank] = word;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (exists && position < ends.to_count) PUT(row, position, ranked[ITEM])
}
