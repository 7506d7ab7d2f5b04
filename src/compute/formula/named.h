#pragma once

// What the structs that the build makes from .formula files stand on.

#include "compute/formula/formula.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// An operand that a call cannot leave out.
struct Required : Operand {
  using Operand::Operand;
  Required() = delete;
  Required(const Operand& given) : Operand(given) {}  // NOLINT(google-explicit-constructor)
};

// A formula of a file, with its operands bound by name, as in formulas::sgd{.weight = w, .grad = g, .lr = 0.1}.
template <class Call>
concept NamedCall = requires { typename Call::Results; };

}  // namespace paddle_opencl::compute
