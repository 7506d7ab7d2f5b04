#include "plugin/paddle_private/transfer_layout_pass.h"

#include "paddle/pir/include/core/builtin_attribute.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/paddle_private/wrapped_pass.h"

// Paddle exports this, but ships no header for it.
namespace pir {
[[gnu::weak]] std::unique_ptr<Pass> CreateTransferLayoutPass();  // NOLINT(readability-identifier-naming)
}

namespace paddle_opencl::plugin {
namespace {

constexpr const char* kMark = "opencl_layout";

class GuardedPass final : public WrappedPass {
 public:
  using WrappedPass::WrappedPass;

  bool CanApplyOn(pir::Operation* op) const override { return WrappedPass::CanApplyOn(op) && !has_had_our_passes(*op); }
};

std::unique_ptr<pir::Pass> guarded_pass() { return std::make_unique<GuardedPass>(pir::CreateTransferLayoutPass()); }

}  // namespace

void guard_layouts() {
  patch("the guard against transfer_layout_pass", {redirect(pir::CreateTransferLayoutPass, guarded_pass)});
}

bool has_had_our_passes(const pir::Operation& module) { return module.HasAttribute(kMark); }

void mark_layout_as_chosen(pir::Operation& module) {
  module.set_attribute(kMark, pir::BoolAttribute::get(module.ir_context(), true));
}

}  // namespace paddle_opencl::plugin
