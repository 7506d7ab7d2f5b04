#include "plugin/passes/passes.h"

#include "paddle/pir/include/core/block.h"
#include "paddle/pir/include/core/builder.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "paddle/pir/include/core/builtin_type.h"
#include "paddle/pir/include/pass/pass.h"
#include "paddle/pir/include/pass/pass_registry.h"

namespace paddle_opencl::plugin {
namespace {

// A predictor drops the op that would move an input to where its reader runs, so a reader that falls back to the CPU
// takes a device address for a host one. Behind an `assign`, which takes a tensor from anywhere, Paddle knows the
// place.
class PlaceInputsPass final : public pir::Pass {
 public:
  static constexpr const char* kName = "opencl_place_inputs_pass";

  PlaceInputsPass() : Pass(kName, 0) {}

  bool CanApplyOn(pir::Operation* op) const override { return op->isa<pir::ModuleOp>(); }

  void Run(pir::Operation* module) override {
    pir::IrContext* context = module->ir_context();
    pir::Builder builder(context);
    for (pir::Operation& op : module->region(0).front()) {
      if (op.name() != "pd_op.data" && op.name() != "pd_op.feed") continue;
      const pir::Value input = op.result(0);
      if (!input.type().isa<pir::DenseTensorType>()) continue;
      builder.SetInsertionPointAfter(&op);
      pir::Operation* copy = builder.Build({input}, {}, {input.type()}, context->GetRegisteredOpInfo("pd_op.assign"));
      input.ReplaceUsesWithIf(copy->result(0), [&](pir::OpOperand use) { return use.owner() != copy; });
    }
  }
};

}  // namespace

std::vector<std::string> register_passes() {
  pir::PassRegistry::Instance().Insert(PlaceInputsPass::kName, [] { return std::make_unique<PlaceInputsPass>(); });
  return {PlaceInputsPass::kName};
}

}  // namespace paddle_opencl::plugin
