// A word is an element's key above its position. The first launch of a sort READS_VALUES and makes the words, and the
// last one WRITES_POSITIONS and takes them apart, so that neither needs a pass through memory.

#define ENDS_PARAMETERS \
  global const Stored *values, global const ulong *from, global ulong *to, global Stored *sorted, SortEnds ends
#define ITEM ((int)get_local_id(0))
#define VALUES_OF(row) (values + ends.values + (row) * ends.value_count)

#if READS_VALUES
INLINE ulong word_of(Stored bits, long position, uint sign_bit, uint infinity, uint flip) {
  return (ulong)(order_key((T)(bits), (T)(sign_bit), (T)(infinity)).s0 ^ flip) << 32 | position;
}
#define WORD(row, i) word_of(VALUES_OF(row)[i], i, ends.sign_bit, ends.infinity, ends.flip)
#else
#define WORD(row, i) from[ends.from + (row) * ends.from_count + (i)]
#endif

// A key tells an element's bits, but for those of a zero or a NaN. That spares a read from anywhere in the row.
INLINE Stored value_of(uint key, global const Stored* element, uint sign_bit, uint infinity) {
  if (infinity == 0) return key ^ sign_bit;
  if (key == sign_bit || key > sign_bit + infinity) return *element;
  return key > sign_bit ? key - sign_bit : (sign_bit - key) | sign_bit;
}

#define PUT(row, place, word)                                                                              \
  {                                                                                                        \
    const ulong word_ = word;                                                                              \
    const long at_ = (row) * ends.to_count + (place);                                                      \
    to[ends.to + at_] = WRITES_POSITIONS ? (uint)word_ : word_;                                            \
    if (WRITES_POSITIONS && ends.wants_sorted)                                                             \
      sorted[ends.sorted + at_] =                                                                          \
          value_of((word_ >> 32) ^ ends.flip, VALUES_OF(row) + (uint)word_, ends.sign_bit, ends.infinity); \
  }
