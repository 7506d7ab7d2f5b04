#pragma once

#include "paddle/pir/include/core/builtin_op.h"
#include "paddle/pir/include/pass/pass.h"
#include "paddle/pir/include/pass/pass_manager.h"

namespace paddle_opencl::plugin {

// Stands in for one of Paddle's passes, under its name, and runs it on the whole program.
class WrappedPass : public pir::Pass {
 public:
  explicit WrappedPass(std::unique_ptr<pir::Pass> pass)
      : Pass(pass->name(), pass->pass_info().opt_level), inner_(pir::IrContext::Instance(), pass_info().opt_level) {
    inner_.AddPass(std::move(pass));
  }

  bool CanApplyOn(pir::Operation* op) const override { return op->isa<pir::ModuleOp>(); }

  void Run(pir::Operation* module) override {
    if (!inner_.Run(module->dyn_cast<pir::ModuleOp>().program())) SignalPassFailure();
  }

 protected:
  // Gives Paddle's pass an attribute that was meant for it.
  template <class Attribute>
  Attribute& pass_on(const std::string& name) {
    inner_.passes().front()->SetNotOwned(name, &Get<Attribute>(name));
    return Get<Attribute>(name);
  }

 private:
  pir::PassManager inner_;
};

}  // namespace paddle_opencl::plugin
