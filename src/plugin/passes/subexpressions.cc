#include "plugin/passes/subexpressions.h"

#include "plugin/passes/graph.h"
#include "plugin/passes/layout_guard.h"
#include "plugin/passes/wrapped_pass.h"
#include "plugin/runtime/redirect.h"

// Paddle exports this, but ships no header for it.
namespace pir {
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::weak]] std::unique_ptr<Pass> CreateCommonSubexpressionEliminationPass();
}  // namespace pir

namespace paddle_opencl::plugin {
namespace {

class ConfinedPass final : public WrappedPass {
 public:
  explicit ConfinedPass(bool is_for_any_device)
      : WrappedPass(pir::CreateCommonSubexpressionEliminationPass()), is_for_any_device_(is_for_any_device) {}

  void Run(pir::Operation* module) override {
    bool writes = false;
    // Only batch norm reads its statistics.
    module->Walk([&](Op op) { writes = writes || (changes_in_place(op) && name_of(op) != "batch_norm_"); });
    if (!writes || (is_for_any_device_ && !has_had_our_passes(*module))) WrappedPass::Run(module);
  }

 private:
  bool is_for_any_device_;
};

std::unique_ptr<pir::Pass> pass_for_any_device() { return std::make_unique<ConfinedPass>(true); }

}  // namespace

std::unique_ptr<pir::Pass> make_subexpression_pass() { return std::make_unique<ConfinedPass>(false); }

void confine_subexpression_pass() {
  if (can_have("the guard against merging reads across a write", pir::CreateCommonSubexpressionEliminationPass))
    redirect(pir::CreateCommonSubexpressionEliminationPass, pass_for_any_device);
}

}  // namespace paddle_opencl::plugin
