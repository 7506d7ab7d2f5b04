#pragma once

#include "compute/formula/tree.h"

namespace paddle_opencl::compute {

// The tree refers to the text. A mistake is thrown with its location.
Tree parse(std::string_view text);
// One formula of the text of a .formula file.
Tree parse(std::string_view file, std::string_view name);

}  // namespace paddle_opencl::compute
