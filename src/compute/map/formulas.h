#pragma once

#include <span>
#include <stdexcept>

#include "compute/map/activations.h"
#include "compute/map/arithmetic.h"
#include "compute/map/functions.h"

namespace paddle_opencl::compute {

constexpr Forms find_forms(std::string_view op) {
  for (const auto table : std::to_array<std::span<const Forms>>({kArithmetic, kFunctions, kActivations})) {
    for (const Forms& forms : table) {
      if (forms.name == op) return forms;
    }
  }
  throw std::out_of_range("no such formula");
}

// A name that is in no table does not compile.
consteval Forms forms_of(std::string_view op) { return find_forms(op); }

}  // namespace paddle_opencl::compute
