#include "plugin/paddle_private/subexpression_pass.h"

#include "plugin/fusion/passes/graph.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/paddle_private/transfer_layout_pass.h"
#include "plugin/paddle_private/wrapped_pass.h"

// Paddle exports this, but ships no header for it.
namespace pir {
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::weak]] std::unique_ptr<Pass> CreateCommonSubexpressionEliminationPass();
}  // namespace pir

namespace paddle_opencl::plugin {
namespace {

class ConfinedSubexpressionPass final : public WrappedPass {
 public:
  explicit ConfinedSubexpressionPass(bool is_for_any_device)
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

std::unique_ptr<pir::Pass> pass_for_any_device() { return std::make_unique<ConfinedSubexpressionPass>(true); }

}  // namespace

std::unique_ptr<pir::Pass> make_subexpression_pass() { return std::make_unique<ConfinedSubexpressionPass>(false); }

void confine_subexpression_pass() {
  patch("the guard against merging reads across a write",
        {redirect(pir::CreateCommonSubexpressionEliminationPass, pass_for_any_device)});
}

}  // namespace paddle_opencl::plugin
