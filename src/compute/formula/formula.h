#pragma once

#include <compare>
#include <string_view>

namespace paddle_opencl::compute {

struct Tree;

// A function on vectors, written `parameters => step; step; result, result`:
//
//   "x, y => x + y"
//   "x => top = MAX(x); total = SUM(exp(x - top)); exp(x - top) / total"
//
// Longer ones have names, in .formula files. docs/formulas.md has the rules. This is a handle on a tree that lasts as
// long as the process. A text is parsed when it is first seen, and after that only looked up.
class Formula {
 public:
  Formula() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that a call writes its formula in place
  Formula(std::string_view text);
  Formula(const char* text) : Formula(std::string_view(text)) {}
  // NOLINTEND(google-explicit-constructor)
  // These two make a new formula with each call, so keep the result. `file` is the lasting text of a .formula file.
  Formula(std::string_view file, std::string_view name);
  explicit Formula(Tree tree);

  bool empty() const { return tree_ == nullptr; }
  // Throws if it is empty.
  const Tree& tree() const;

  friend bool operator==(const Formula&, const Formula&) = default;
  friend std::strong_ordering operator<=>(Formula a, Formula b) { return std::compare_three_way()(a.tree_, b.tree_); }

 private:
  const Tree* tree_ = nullptr;
};

}  // namespace paddle_opencl::compute
