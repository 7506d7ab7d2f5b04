#include "plugin/paddle_private/constant_folding_pass.h"

#include "plugin/fusion/passes/graph.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/paddle_private/wrapped_pass.h"
#include "plugin/runtime/current.h"

// Paddle exports this, but ships no header for it.
namespace pir {
[[gnu::weak]] std::unique_ptr<Pass> CreateConstantFoldingPass();  // NOLINT(readability-identifier-naming)
}

namespace paddle_opencl::plugin {
namespace {

bool is_stored(Value value) {
  Op source = value.defining_op();
  return source->isa<pir::ParameterOp>() || source->isa<pir::ConstantTensorOp>();
}

// Paddle would fold the `if` without its blocks.
bool decides_a_branch(Value value) {
  for (auto use = value.use_begin(); use != value.use_end(); ++use) {
    if (name_of(use->owner()) == "if") return true;
  }
  return false;
}

// Gives the value's readers an input in its place.
Op stand_in_for(Value value) {
  pir::Builder builder(value.defining_op()->ir_context());
  builder.SetInsertionPointAfter(value.defining_op());
  const pir::AttributeMap attributes{{"name", attribute(std::string("hidden"))}, {"col", attribute(0)}};
  Op input = builder.Build({}, attributes, {value.type()}, builder.ir_context()->GetRegisteredOpInfo("pd_op.feed"));
  value.ReplaceAllUsesWith(input->result(0));
  return input;
}

// Folding would put the host's constants on the device, so they leave the program while `run` runs.
void without_host_constants(pir::Operation* module, const std::function<void()>& run) {
  std::vector<Op> constants, stand_ins;
  module->Walk([&](Op op) {
    if (op->HasAttribute(kOnHost)) constants.push_back(op);
  });
  pir::Block aside;
  for (Op op : constants) {
    stand_ins.push_back(stand_in_for(op->result(0)));
    op->MoveTo(&aside, aside.end());
  }
  run();
  for (size_t i = 0; i < constants.size(); ++i) {
    constants[i]->MoveTo(stand_ins[i]->GetParent(), *stand_ins[i]);
    stand_ins[i]->result(0).ReplaceAllUsesWith(constants[i]->result(0));
    stand_ins[i]->Erase();
  }
}

// A value whose readers see an input in its place, until it is shown again.
class Hidden {
 public:
  explicit Hidden(Value value) : was_stored_(is_stored(value)), stand_in_(stand_in_for(value)) {
    pir::Builder builder(stand_in_->ir_context());
    builder.SetInsertionPointAfter(stand_in_);
    keeper_ = builder.Build<pir::ShadowOutputOp>(value, "hidden");
  }

  // If it has become a constant, each run gets a copy of its own.
  void show() const {
    Value value = keeper_->operand_source(0);
    if (is_stored(value) && !was_stored_) {
      pir::Builder builder(keeper_->ir_context());
      builder.set_insertion_point(keeper_);
      value = builder.Build({value}, {}, {value.type()}, builder.ir_context()->GetRegisteredOpInfo("pd_op.assign"))
                  ->result(0);
    }
    stand_in_->result(0).ReplaceAllUsesWith(value);
    stand_in_->Erase();
    keeper_->Erase();
  }

 private:
  bool was_stored_;
  Op stand_in_;
  Op keeper_;
};

class ConfinedFoldingPass final : public WrappedPass {
 public:
  using WrappedPass::WrappedPass;

  void Run(pir::Operation* module) override {
    without_host_constants(module, [&] { fold(module); });
  }

 private:
  void fold(pir::Operation* module) {
    const phi::Place& place = pass_on<phi::Place>(kPlaceAttr);
    pass_on<paddle::framework::Scope>(kParamScopeAttr);
    std::vector<Value> changing;
    if (is_ours(place)) {
      const Aliases aliases(module->region(0).front());
      module->Walk([&](Op op) {
        std::ranges::copy_if(op->results(), std::back_inserter(changing), [&](Value value) {
          return value.type() && value.type().isa<pir::DenseTensorType>() && name_of(op) != "fetch" &&
                 (aliases.is_written(value) || aliases.is_returned(value) || decides_a_branch(value));
        });
      });
    }
    const std::vector<Hidden> hidden(changing.begin(), changing.end());
    WrappedPass::Run(module);
    std::ranges::for_each(hidden, &Hidden::show);
  }
};

std::unique_ptr<pir::Pass> confined_constant_folding_pass() {
  return std::make_unique<ConfinedFoldingPass>(pir::CreateConstantFoldingPass());
}

}  // namespace

void confine_constant_folding() {
  patch("the guard against constant_folding_pass",
        {redirect(pir::CreateConstantFoldingPass, confined_constant_folding_pass)});
}

}  // namespace paddle_opencl::plugin
