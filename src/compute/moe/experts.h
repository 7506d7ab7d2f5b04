#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Which rows of the experts' input the tokens get. An expert takes first choices before second ones, and earlier tokens
// before later ones, until it is full.
struct Dispatch {
  Temporary slots;  // int64 [choices, tokens]; -1 for a token that found its expert full
  Temporary ends;   // int64 [experts]: how many choices name this expert or an earlier one
};

// `chosen` is [tokens, choices] of expert numbers. With `padded`, each expert has `capacity` rows; otherwise as many
// as there are choices that name it.
Dispatch dispatch_tokens(const Target& target, const View& chosen, int64_t experts, int64_t capacity, bool padded);

}  // namespace paddle_opencl::compute
