enum {
  FIRST_RUN = 16,             // of a merge sort
  MOST_DIGIT_BITS = 11,       // of a radix sort on a CPU
  SELECTION_CHUNK = 1 << 15,  // in which a CPU's task looks for the smallest words
};
