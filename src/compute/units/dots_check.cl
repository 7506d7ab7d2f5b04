// Each work-item compares the instruction with plain sums, on scrambled words and on the extreme ones.

KERNEL check_dots(global int* right) {
  const uint item = get_local_id(0);
  int a = item == 0 ? 0x80808080 : item == 1 ? -1 : item * 0x9e3779b9u;
  int b = item < 2 ? 0x80808080 : item * 0x85ebca6bu;
#if !HAS_VNNI
  if (LIFTED) b = as_int(as_char4(b) >> (char)1);
#endif
#if OF_BFLOAT16
  // Between 1 and 2 in size, where the sums are exact.
  a = a & 0x807f807f | 0x3f803f80;
  b = b & 0x807f807f | 0x3f803f80;
  const T sums = item;
  const bool rounds = all(from_bfloat16(to_bfloat16(sums + 256.5f)) == (float)(256 + (item + 1) / 2 * 2));
#else
  const Words sums = (int)item - 32;
  const bool rounds = true;
#endif
  right[item] = rounds && all((VEC(int))(dot_add(sums, a, b) != plain_dot_add(sums, a, b)) == 0);
}
