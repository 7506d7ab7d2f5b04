#pragma once

#include <string>
#include <vector>

#include "compute/formula/syntax.h"

namespace paddle_opencl::compute {

// Joins elementwise formulas on T into one. Values are known by the names that these methods return.
class Composer {
 public:
  using Value = std::string;

  // The next parameter.
  Value input();
  // `formula` has one result.
  Value apply(Formula formula, const std::vector<Value>& arguments);
  Formula finish(const std::vector<Value>& results) const;

 private:
  std::vector<Value> parameters_;
  std::vector<std::string> steps_;
};

// A copy that lasts as long as the process.
Formula lasting(std::string_view text);

}  // namespace paddle_opencl::compute
