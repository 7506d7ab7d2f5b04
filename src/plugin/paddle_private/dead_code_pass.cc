#include "plugin/paddle_private/dead_code_pass.h"

#include "plugin/fusion/passes/graph.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/paddle_private/transfer_layout_pass.h"
#include "plugin/paddle_private/wrapped_pass.h"

// Paddle exports this, but ships no header for it.
namespace pir {
[[gnu::weak]] std::unique_ptr<Pass> CreateDeadCodeEliminationPass();  // NOLINT(readability-identifier-naming)
}

namespace paddle_opencl::plugin {
namespace {

bool has_blocks_that_write(Op op) {
  bool writes = false;
  op->Walk([&](Op inner) { writes = writes || (inner != op && changes_in_place(inner)); });
  return writes;
}

class ConfinedDeadCodePass final : public WrappedPass {
 public:
  using WrappedPass::WrappedPass;

  // An op that is set aside still uses its operands, so they stay too. An output keeps its place in the program.
  void Run(pir::Operation* module) override {
    pir::Block& program = module->region(0).front();
    std::vector<Op> writers, places;
    for (pir::Operation& op : program) {
      if (has_had_our_passes(*module) && has_blocks_that_write(&op)) writers.push_back(&op);
    }
    pir::Block aside;
    pir::Builder builder(module->ir_context());
    for (Op op : writers) {
      builder.set_insertion_point(op);
      places.push_back(builder.Build<pir::ShadowOutputOp>(op->operand_source(0), "place"));
      op->MoveTo(&aside, aside.end());
    }
    WrappedPass::Run(module);
    for (Op place : places) {
      aside.front().MoveTo(&program, *place);
      place->Erase();
    }
  }
};

std::unique_ptr<pir::Pass> confined_dead_code_pass() {
  return std::make_unique<ConfinedDeadCodePass>(pir::CreateDeadCodeEliminationPass());
}

}  // namespace

void confine_dead_code_pass() {
  patch("the guard against dead_code_elimination_pass",
        {redirect(pir::CreateDeadCodeEliminationPass, confined_dead_code_pass)});
}

}  // namespace paddle_opencl::plugin
