#pragma once

// A predictor's parameters, which passes read and replace.

#include <string>
#include <vector>

namespace phi {
class DenseTensor;
}

// NOLINTBEGIN(readability-identifier-naming): Paddle's names.
namespace paddle::framework {
class Scope {
 public:
  void EraseVars(const std::vector<std::string>& names);
};
phi::DenseTensor& GetVariableTensor(const Scope& scope, const std::string& name);
void SetVariable(Scope* scope, const phi::DenseTensor& tensor, const std::string& name);
}  // namespace paddle::framework
// NOLINTEND(readability-identifier-naming)
