#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compute/core/dtype.h"

namespace paddle_opencl::compute {

// A function on vectors, written `parameters => step; step; result, result`:
//
//   "x, y => x + y"
//   "x => top = MAX(x); total = SUM(exp(x - top)); exp(x - top) / total"
//
// Expressions are OpenCL C on the vector type T. A name may have another type: `long label`. docs/engines.md has the
// rules. Programs are looked up by the text, which must therefore last as long as the process.
using Formula = std::string_view;

struct Declaration {
  std::string_view name;
  std::optional<DType> type;  // T if empty; kComplex64 stands for a pair of T
};

struct Definition : Declaration {
  std::string_view combiner;  // SUM, PRODUCT, MAX or MIN; empty for a plain value
  std::string_view expression;
};

// Definitions that are separated by commas share one pass over the data.
using Step = std::vector<Definition>;

struct Syntax {
  std::vector<Declaration> parameters;
  std::vector<Step> steps;
  std::vector<std::string_view> results;
};

Syntax parse(Formula formula);
bool mentions(std::string_view code, std::string_view name);
// How many steps combine elements, and how many values they define. Cheap enough for every launch.
struct Combining {
  int steps = 0;
  int values = 0;
};
Combining count_combining(Formula formula);

}  // namespace paddle_opencl::compute
