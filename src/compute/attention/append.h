#pragma once

#include <variant>

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

struct PagedCache {
  View keys, values;  // dense pools [pages, heads, positions, features]
  View table;         // dense int32 [batch, pages]: each sequence's in order
};

// The new tokens of all sequences lie end to end. These are rows of one int64 table, whose numbers have been checked.
struct NewTokens {
  View firsts, counts;
  View pasts;  // how many positions of the cache come before them
};

// One token for each sequence, whose page is the one of its own number. Such a cache has no table.
struct Steps {
  Operand
      pasts;  // int32 or int64. A sequence with a negative one is skipped, and one of most_keys or more is reported.
  int64_t most_keys = 0;
  View spans;  // gets those that attention needs
};

struct Append {
  View x;  // dense [tokens, the heads of q, k and v, features]
  std::variant<NewTokens, Steps> tokens;
  Output rotary;            // [cosines and sines, batch, positions, pairs or features]
  bool neighbours = false;  // whether those are the pairs, or else a feature of each half
  int64_t prefix = 0;       // positions of the cache that `rotary` does not count
  bool by_token = false;    // whether `rotary` has an entry of the batch for each token, and one position
  bool grouped = false;     // whether x has each head of k and v behind the heads of q that share them
  bool stores = true;       // keys and values in the cache, or else in `rotated`
  Output rotated;           // of x's shape, and never grouped
  Output owners;            // int64 [tokens]: the sequence of each, or -1
};

// Rotates the queries and keys of new tokens and stores all in one launch, leaving out tokens of no sequence.
void append(const Target& target, const PagedCache& cache, const Append& form);

}  // namespace paddle_opencl::compute
