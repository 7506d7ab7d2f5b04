#pragma once

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// Which rows of the experts' input the tokens get. An expert takes first choices before second ones, and earlier tokens
// before later ones, until it is full. All results are int64, and -1 is no row. An expert that does not exist is
// reported to the stream.

struct Dispatch {
  Temporary slots;  // [choices, tokens]
  Temporary ends;   // [experts]: how many choices name this expert or an earlier one
};
// `chosen` is [tokens, choices] of expert numbers. With `padded`, each expert has `capacity` rows. Otherwise it has as
// many as there are choices that name it, and takes tokens in their own order, whichever choice of theirs it is.
Dispatch dispatch_tokens(const Target& target, const View& chosen, int64_t experts, int64_t capacity, bool padded);

// The experts of one device among several, each of which has its tokens in their own order.
struct LocalExperts {
  int64_t experts, first, end;
  int64_t capacity;
  bool padded;      // or else each has just the rows that it fills
  bool keeps_last;  // when it is full
};
struct LocalDispatch {
  Temporary slots;   // [tokens, choices]
  Temporary wanted;  // [experts]: how many choices name each
  Temporary filled;  // [experts]: how many of those it takes here
  Temporary rows;    // [1]: how many all take
};
LocalDispatch dispatch_locally(const Target& target, const View& chosen, const LocalExperts& local);

// Without a capacity. Each expert has its tokens in their own order, and its rows start at a multiple of `alignment`.
// `sizes` says how many rows each needs, or else they are counted. A negative choice is none. Returns the slots
// [tokens, choices].
Temporary dispatch_all(const Target& target, const View& chosen, int64_t experts, const Output& sizes,
                       int64_t alignment);

// For each of so many rows, the number that its slot has beside it, or `otherwise`.
Temporary by_row(const Target& target, const View& slots, const Operand& numbers, int64_t rows, int64_t otherwise);

}  // namespace paddle_opencl::compute
