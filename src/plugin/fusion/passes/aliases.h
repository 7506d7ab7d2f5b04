#pragma once

#include <unordered_map>

#include "paddle/pir/include/core/block.h"
#include "paddle/pir/include/core/operation.h"

namespace paddle_opencl::plugin {

// Which values of a program may lie in one storage, and when that is written. What it cannot tell apart it takes for
// the same. It reads programs before and after Paddle has chosen their kernels. A value that is added later counts as
// new storage that nothing writes.
class Aliases {
 public:
  explicit Aliases(pir::Block& block);

  // One value for all that may share its storage.
  pir::Value storage_of(pir::Value value) const;
  bool is_shared(pir::Value value) const { return facts_of(value).is_shared; }
  // Whether its storage is there before a run, as that of inputs and weights is.
  bool is_external(pir::Value value) const { return facts_of(value).is_external; }
  bool is_returned(pir::Value value) const { return facts_of(value).is_returned; }
  bool is_written(pir::Value value) const { return facts_of(value).last_write != kNever; }
  // Whether nothing writes its storage once it is made, so that its readers may move.
  bool is_stable(pir::Value value) const;
  // Whether a run changes something that is there before it.
  bool changes_state() const;

 private:
  // Times are positions in the outermost block.
  static constexpr int kNever = -1;

  struct Facts {
    bool is_shared = false;
    bool is_external = false;
    bool is_returned = false;
    int last_write = kNever;
  };

  Facts facts_of(pir::Value value) const;
  Facts& note(pir::Value value) { return facts_[storage_of(value)]; }
  void join(pir::Value a, pir::Value b);
  void join_all(pir::Operation* op);
  void visit(pir::Operation* op, int time);
  void visit_parameter(pir::Operation* op, int time);

  std::unordered_map<pir::Value, pir::Value> parents_;
  std::unordered_map<pir::Value, Facts> facts_;  // by storage
  std::unordered_map<pir::Value, int> made_at_;
  std::unordered_map<std::string, pir::Value> parameters_;
};

// A variable of a loop, or a result of a branch: the values that it may take, and the names that it has.
struct Carried {
  std::vector<pir::Value> from;
  std::vector<pir::Value> to;
};
// Empty unless the op is a `while` or an `if`.
std::vector<Carried> carried_through(pir::Operation* op);

// With its dialect. An op that has been given its kernel keeps the name that it had.
std::string full_name_of(pir::Operation* op);
// The value, or the members if it is a list.
std::vector<pir::Value> tensors_in(pir::Value value);
// Of an op in place: for each result that is an operand under another name, the position of that.
std::unordered_map<uint32_t, uint32_t> results_in_place(pir::Operation* op);

}  // namespace paddle_opencl::plugin
