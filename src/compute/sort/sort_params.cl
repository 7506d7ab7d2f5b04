enum {
  FIRST_RUN = 16,           // of a merge sort
  MOST_DIGIT_BITS = 11,     // of a radix sort on a CPU
  TILE_WORDS_PER_ITEM = 8,  // and on a GPU
};
