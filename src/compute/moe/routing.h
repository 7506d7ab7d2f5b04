#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Tokens of type 0 are text, those above it are image, and those below it are padding.

// Where the tokens of one kind go.
struct Route {
  View index;  // int32, one for each token
  View rows;
  int64_t name = -1;  // the id of the Operation that a bad index is reported under
};

// Gives each token its rank within its kind. Its slot in the other index is not written.
void rank_tokens(const Target& target, const View& types, const View& text_index, const View& image_index);

// Copies each token's row to its kind's rows, or back. All are dense.
void route_tokens(const Target& target, const View& types, const View& tokens, const Route& text, const Route& image,
                  bool outwards);

}  // namespace paddle_opencl::compute
