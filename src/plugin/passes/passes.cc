#include "plugin/passes/passes.h"

#include "device/device.h"
#include "paddle/phi/common/place.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "paddle/pir/include/pass/pass.h"
#include "paddle/pir/include/pass/pass_registry.h"
#include "plugin/boundary.h"
#include "plugin/passes/layout_guard.h"
#include "plugin/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

// A predictor drops the op that would move an input to where its reader runs, so a reader that falls back to the CPU
// takes a device address for a host one. Behind an `assign`, which takes a tensor from anywhere, Paddle knows the
// place.
void place_inputs(Graph& graph) {
  const std::vector<Op> ops = graph.ops();
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    if (name_of(ops[i]) != "data" && name_of(ops[i]) != "feed") continue;
    const Value input = ops[i]->result(0);
    if (!input.type().isa<pir::DenseTensorType>()) continue;
    const Value copy = graph.add(ops[i + 1], "pd_op.assign", {input}, {}, input.type());
    input.ReplaceUsesWithIf(copy, [&](pir::OpOperand use) { return use.owner() != copy.defining_op(); });
  }
}

// A predictor names a value after the output that fetches it, so it loses an output that is also an input, a weight or
// another output. Such a one gets a copy, by an op whose attribute keeps Paddle from merging two copies again.
void separate_outputs(Graph& graph) {
  std::unordered_set<Value> fetched;
  int copies = 0;
  for (Op op : graph.ops()) {
    if (name_of(op) != "fetch" || !op->operand_source(0).type().isa<pir::DenseTensorType>()) continue;
    const Value value = op->operand_source(0);
    if (fetched.insert(value).second && value.defining_op()->num_operands() > 0) continue;
    graph.set_operand(op, 0,
                      graph.add(op, "pd_op.npu_identity", {value}, {{"format", attribute(copies++)}}, value.type()));
  }
}

struct Rewrite {
  const char* name;
  void (*apply)(Graph&);
};

constexpr auto kRewrites = std::to_array<Rewrite>({
    {"opencl_drop_identities_pass", drop_identities},
    {"opencl_fold_constants_pass", fold_constants},
    {"opencl_channels_last_pass", put_channels_last},
    {"opencl_fuse_epilogue_pass", fuse_epilogues},
    {"opencl_fuse_elementwise_pass", fuse_elementwise},
    {"opencl_winograd_pass", pack_for_winograd},
    {"opencl_pack_weights_pass", pack_weights},
    {"opencl_place_inputs_pass", place_inputs},
    {"opencl_separate_outputs_pass", separate_outputs},
});

class RewritePass final : public pir::Pass {
 public:
  explicit RewritePass(Rewrite rewrite) : Pass(rewrite.name, 0), apply_(rewrite.apply) {}

  bool CanApplyOn(pir::Operation* op) const override { return op->isa<pir::ModuleOp>(); }

  void Run(pir::Operation* module) override try {
    Graph graph(module->region(0).front(), Get<paddle::framework::Scope>(kParamScopeAttr),
                device_at(Get<phi::Place>(kPlaceAttr).GetDeviceId()).capabilities());
    apply_(graph);
    graph.sweep();
    mark_layout_as_chosen(*module);
  } catch (...) {
    rethrow_for_paddle(name());
  }

 private:
  void (*apply_)(Graph&);
};

}  // namespace

std::vector<std::string> register_passes() {
  guard_layouts();
  std::vector<std::string> names;
  for (const Rewrite& rewrite : kRewrites) {
    pir::PassRegistry::Instance().Insert(rewrite.name, [=] { return std::make_unique<RewritePass>(rewrite); });
    // Paddle runs this after our passes in any case, and it can make two outputs one.
    if (rewrite.apply == separate_outputs) names.emplace_back("common_subexpression_elimination_pass");
    names.emplace_back(rewrite.name);
  }
  return names;
}

}  // namespace paddle_opencl::plugin
