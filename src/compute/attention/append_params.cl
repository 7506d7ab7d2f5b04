// Offsets and strides count elements. An offset of -1 means that there is no such tensor.
typedef struct {
  long x, rotated, owners, keys, values, table, firsts, counts, pasts;
  long batch, query_heads, key_heads, features, page_size, pages_per_entry;
  long cosines, sines, angle_batch, angle_position, angle_token, angle_step, prefix;
  long group;          // the heads of q that lie before each pair of k and v, or 0 if all of q comes first
  long piece, pieces;  // of a head's features, or of its first half
  long spans, past_of_all, most_keys, operation;  // for STEPS
} AppendParams;
