#include "plugin/fusion/passes/passes.h"

#include <set>
#include <unordered_set>

#include "device/device.h"
#include "paddle/phi/common/data_type.h"
#include "paddle/phi/common/place.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "paddle/pir/include/pass/pass.h"
#include "paddle/pir/include/pass/pass_registry.h"
#include "plugin/capture/predictor_replay.h"
#include "plugin/core/boundary.h"
#include "plugin/fusion/passes/late.h"
#include "plugin/fusion/passes/quantized.h"
#include "plugin/fusion/passes/rewrites.h"
#include "plugin/fusion/passes/training.h"
#include "plugin/paddle_private/constant_folding_pass.h"
#include "plugin/paddle_private/custom_ops.h"
#include "plugin/paddle_private/dead_code_pass.h"
#include "plugin/paddle_private/dequantize_kernel.h"
#include "plugin/paddle_private/inplace_pass.h"
#include "plugin/paddle_private/subexpression_pass.h"
#include "plugin/paddle_private/transfer_layout_pass.h"

namespace paddle_opencl::plugin {
namespace {

// A predictor drops the op that would move an input to where its reader runs, so a reader that falls back to the CPU
// takes a device address for a host one. Behind an op that takes a tensor from anywhere, Paddle knows the place. That
// op shares an input that the model writes. It copies the others, as Paddle merges no subexpressions behind a share.
// A transposition is such a copy already, and a fused op takes its tensors from anywhere.
bool places_itself(Value input) {
  Op reader = only_reader(input);
  if (name_of(reader) != "combine") return name_of(reader) == "transpose";
  return name_of(only_reader(reader->result(0))) == "opencl_elementwise";
}

void place_inputs(Graph& graph) {
  const std::vector<Op> ops = graph.ops();
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    if (name_of(ops[i]) != "data" && name_of(ops[i]) != "feed") continue;
    const Value input = ops[i]->result(0);
    if (!input.type().isa<pir::DenseTensorType>() || places_itself(input)) continue;
    const char* name = graph.aliases().is_written(input) ? "pd_op.share_data_" : "pd_op.assign";
    const Value placed = graph.add(ops[i + 1], name, {input}, {}, input.type());
    input.ReplaceUsesWithIf(placed, [&](pir::OpOperand use) { return use.owner() != placed.defining_op(); });
  }
}

// A predictor names a value after the output that fetches it, so it loses an output that is also an input, a weight or
// another output. Such a one gets a copy, by an op whose attribute keeps Paddle from merging two copies again.
void separate_outputs(Graph& graph) {
  std::unordered_set<Value> fetched;
  std::unordered_set<pir::Attribute> input_names;
  int copies = 0, renamed = 0;
  for (Op op : graph.ops()) {
    if (name_of(op) == "data" || name_of(op) == "feed") input_names.insert(op->attribute("name"));
    if (name_of(op) != "fetch" || !op->operand_source(0).type().isa<pir::DenseTensorType>()) continue;
    // Paddle refuses two values of one name. The handle of such an output finds the input, which is what it stands for.
    if (input_names.contains(op->attribute("name")))
      op->set_attribute("name", attribute("opencl_returned_input_" + std::to_string(renamed++)));
    const Value value = op->operand_source(0);
    const bool is_first = fetched.insert(graph.aliases().storage_of(value)).second;
    if (is_first && !graph.aliases().is_external(value) && value.defining_op()->num_operands() > 0) continue;
    graph.set_operand(op, 0,
                      graph.add(op, "pd_op.npu_identity", {value}, {{"format", attribute(copies++)}}, value.type()));
  }
}

// A replay repeats only the device's work, so the program must do nothing on the host.
void allow_replay(Graph& graph) {
  static const std::set<std::string> kActOnHost{"assert", "print", "py_func", "save_combine", "seed", "set_parameter"};
  bool allowed = true;
  for (Op outer : graph.ops()) {
    outer->Walk([&](Op op) {
      const std::string name = name_of(op);
      if (kActOnHost.contains(name) || name.starts_with("custom_op.")) allowed = false;
    });
  }
  for (Op op : graph.ops()) {
    if (allowed && (name_of(op) == "data" || name_of(op) == "feed")) op->set_attribute(kReplayable, attribute(true));
  }
}

constexpr const char* kSubexpressionPass = "opencl_merge_subexpressions_pass";

struct Rewrite {
  const char* name;
  void (*apply)(Graph&);
  bool enters_blocks = false;  // of loops and branches
};

constexpr auto kRewrites = std::to_array<Rewrite>({
    {"opencl_freeze_scales_pass", freeze_scales},
    {"opencl_dequantize_weights_pass", dequantize_weights},
    {"opencl_spell_out_quantization_pass", spell_out_quantization},
    {"opencl_drop_identities_pass", drop_identities},
    {"opencl_lighten_loops_pass", lighten_loops},
    {"opencl_fuse_attention_pass", fuse_attention_for_inference, true},
    {"opencl_fold_constants_pass", fold_constants, true},
    {"opencl_channels_last_pass", put_channels_last, true},
    {"opencl_cancel_transposes_pass", cancel_transposes},
    {"opencl_int8_pass", multiply_in_int8, true},
    {"opencl_fuse_epilogue_pass", fuse_epilogues, true},
    {"opencl_fuse_elementwise_pass", fuse_elementwise, true},
    {"opencl_winograd_pass", pack_for_winograd, true},
    {"opencl_pack_weights_pass", pack_weights, true},
    {"opencl_store_levels_pass", store_levels, true},
    {"opencl_precision_pass", lower_precision, true},
    {"opencl_count_on_host_pass", count_on_host},
    {"opencl_place_inputs_pass", place_inputs},
    {"opencl_separate_outputs_pass", separate_outputs},
    {"opencl_replay_pass", allow_replay},
});

// Paddle tells no pass of a Config's precision, so the adapter puts one of these before the others.
constexpr auto kPrecisions = std::to_array<Rewrite>({
    {"opencl_float16_pass", [](Graph& graph) { graph.set_precision(DType::kFloat16); }},
    {"opencl_bfloat16_pass", [](Graph& graph) { graph.set_precision(DType::kBFloat16); }},
});

constexpr auto kTrainingRewrites = std::to_array<Rewrite>({
    {"opencl_static_dead_readers_pass", drop_dead_readers},
    {"opencl_static_attention_pass", fuse_attention},
    {"opencl_static_attention_copies_pass", copy_for_attention_gradients},
    {"opencl_static_batch_norm_pass", fuse_batch_norms},
    {"opencl_static_elementwise_pass", fuse_chains},
    {"opencl_static_linear_pass", fuse_linear_layers},
    {"opencl_static_release_pass", release_chain_inputs},
    {"opencl_static_snapshot_pass", snapshot_gradient_inputs},
    {"opencl_static_unchanged_gradients_pass", pass_on_unchanged_gradients},
    {"opencl_static_sums_pass", fuse_gradient_sums},
    {"opencl_static_casts_pass", batch_weight_casts},
    {"opencl_static_reshapes_pass", share_reshaped},
});

class RewritePass final : public pir::Pass {
 public:
  explicit RewritePass(Rewrite rewrite) : Pass(rewrite.name, 0), rewrite_(rewrite) {}

  bool CanApplyOn(pir::Operation* op) const override { return op->isa<pir::ModuleOp>(); }

  void Run(pir::Operation* module) override try {
    if (!has_custom_ops()) return;
    if (!Has(kParamScopeAttr)) {
      register_custom_ops_for_programs();
      Graph graph(module->region(0).front(), device_at(Get<int>("device")).capabilities());
      rewrite_.apply(graph);
      graph.sweep();
      return;
    }
    rewrite_for_inference(module->region(0).front());
    mark_layout_as_chosen(*module);
  } catch (...) {
    rethrow_for_paddle(name());
  }

 private:
  void rewrite_for_inference(pir::Block& block) {
    Graph graph(block, Get<paddle::framework::Scope>(kParamScopeAttr),
                device_at(Get<phi::Place>(kPlaceAttr).GetDeviceId()).capabilities());
    rewrite_.apply(graph);
    graph.sweep();
    if (!rewrite_.enters_blocks) return;
    std::vector<pir::Block*> inner;
    for (Op op : graph.ops()) {
      if (name_of(op) != "if" && name_of(op) != "while") continue;
      for (pir::Block& each : op->blocks()) inner.push_back(&each);
    }
    for (pir::Block* each : inner) rewrite_for_inference(*each);
  }

  Rewrite rewrite_;
};

void register_rewrite(const Rewrite& rewrite) {
  pir::PassRegistry::Instance().Insert(rewrite.name, [=] { return std::make_unique<RewritePass>(rewrite); });
}

}  // namespace

std::vector<std::string> register_passes() {
  guard_layouts();
  confine_constant_folding();
  confine_dead_code_pass();
  confine_in_place_pass();
  confine_subexpression_pass();
  pir::PassRegistry::Instance().Insert(kSubexpressionPass, make_subexpression_pass);
  correct_dequantize_kernel();
  std::vector<std::string> names;
  for (const Rewrite& rewrite : kRewrites) {
    register_rewrite(rewrite);
    // Paddle runs this after our passes in any case, and it can make two outputs one.
    if (rewrite.apply == separate_outputs) names.emplace_back(kSubexpressionPass);
    names.emplace_back(rewrite.name);
  }
  std::ranges::for_each(kPrecisions, register_rewrite);
  std::ranges::for_each(kTrainingRewrites, register_rewrite);
  return names;
}

}  // namespace paddle_opencl::plugin
