#pragma once

#include <optional>

#include "device/diagnostics/counters.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// One call of an op. Only a built kernel tells whether its registers allow its work-groups, so if they do not, the op
// runs again with smaller ones.
class Attempts {
 public:
  Attempts(Operation& op, bool in_place) : op_(op), scope_(op), in_place_(in_place) {}

  Context context(const phi::CustomContext& paddle, bool takes_views);
  // Call from a catch block. It returns if another attempt may work, and otherwise throws as Paddle wants.
  void failed();

 private:
  Operation& op_;
  OperationScope scope_;
  bool in_place_;
  const Stream* stream_ = nullptr;
  int64_t commands_before_ = 0;
  std::optional<Capabilities> lowered_;
};

// Whether an argument of a kernel is an output that holds data already.
inline bool is_overwritten(const auto& /*other*/) { return false; }
inline bool is_overwritten(Out out) { return out != nullptr && out->has_allocation(); }
inline bool is_overwritten(const Outs& outs) {
  return std::ranges::any_of(outs, [](Out out) { return is_overwritten(out); });
}

}  // namespace paddle_opencl::plugin
