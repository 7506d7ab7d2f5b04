#pragma once

#include "compute/formula/builder.h"
#include "compute/formula/formula.h"

namespace paddle_opencl::compute {

// Joins elementwise formulas into one, by substitution.
class Composer {
 public:
  // The next parameter. All come before the first apply().
  Expr input(const Type& type = {}, std::string_view name = "input") { return builder_.parameter(name, type); }
  // `formula` has one result, which stays in its type.
  Expr apply(Formula formula, const std::vector<Expr>& arguments);
  Formula finish(const std::vector<Expr>& results) { return Formula(builder_.finish(results)); }

 private:
  TreeBuilder builder_{"(composed)"};
};

// The sum of an elementwise formula's one result over each row. Its steps become part of the term, so they may
// round otherwise, and those that the result does not use go. After the first time it is only looked up.
Formula summed(Formula term);

// An elementwise formula as one for rows, which first sums the parameters from `first` to before `end`. Its results are
// then one for each row. After the first time it is only looked up.
Formula after_sums(Formula formula, int first, int end);

// `outer`, with the elementwise formula `inner` in place of each call `epilogue(a, b)`. The first `taken` parameters of
// `inner` are those arguments, and its others follow the parameters of `outer`. After the first time it is only looked
// up.
Formula with_epilogue(Formula outer, Formula inner, int taken);

}  // namespace paddle_opencl::compute
