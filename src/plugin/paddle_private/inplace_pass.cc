#include "plugin/paddle_private/inplace_pass.h"

#include <set>

#include "paddle/fluid/pir/dialect/kernel/ir/kernel_type.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/fusion/passes/graph.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/paddle_private/wrapped_pass.h"
#include "plugin/runtime/current.h"

// Paddle exports this, but ships no header for it.
namespace pir {
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::weak]] std::unique_ptr<Pass> CreateInplacePass(const std::set<std::string>& only_shape_needed);
}  // namespace pir

namespace paddle_opencl::plugin {
namespace {

using PlacedType = paddle::dialect::AllocatedDenseTensorType;

PlacedType placed_type_of(Value value) { return value && value.type() ? value.type().dyn_cast<PlacedType>() : nullptr; }

bool is_placed_here(Value value) {
  const PlacedType type = placed_type_of(value);
  return type && is_ours(type.place());
}

Dims sizes_of(Value value) {
  const common::DDim& dims = placed_type_of(value).dims();
  return {dims.Get(), dims.Get() + std::max(dims.size(), 0)};
}

// Whether `other` leaves `shape` as it is when the two are broadcast, whatever their open sizes turn out to be.
bool broadcasts_into(const Dims& other, const Dims& shape) {
  if (other.size() > shape.size()) return false;
  for (int axis = 0; axis < other.size(); ++axis) {
    const int64_t size = shape[shape.size() - other.size() + axis];
    if (other[axis] != 1 && size <= 1) return false;
  }
  return true;
}

bool keeps_shape(Op op, Value operand, Value result) {
  if (!placed_type_of(operand) || !placed_type_of(result)) return false;
  const Dims shape = sizes_of(operand);
  if (shape != sizes_of(result)) return false;
  if (std::ranges::count(shape, -1) == 0) return true;
  return std::ranges::all_of(op->operands_source(), [&](Value other) {
    return other == operand || !other || !other.type() ||
           (placed_type_of(other) && broadcasts_into(sizes_of(other), shape));
  });
}

bool only_reshapes_in_place(Op op) {
  static const std::set<std::string> kNames{"flatten_", "flatten_grad_", "reshape_",   "reshape_grad_",
                                            "squeeze_", "squeeze_grad_", "unsqueeze_", "unsqueeze_grad_"};
  return kNames.contains(name_of(op));
}

// What holds for a program before Paddle's pass has changed it.
class Liveness {
 public:
  Liveness(pir::Block& block, const std::set<std::string>& only_shape_needed)
      : aliases_(block), only_shape_needed_(only_shape_needed) {
    block.Walk([&](Op op) { positions_.emplace(op, positions_.size()); });
  }

  bool may_overwrite(Op op, Value operand, Value result) const {
    if (!operand || !operand.type() || !result.type()) return true;  // there is nothing to lose
    return (keeps_shape(op, operand, result) || only_reshapes_in_place(op)) && !aliases_.is_shared(operand) &&
           !aliases_.is_external(operand) && operand.defining_op() != nullptr &&
           operand.defining_op()->GetParent() == op->GetParent() &&
           std::ranges::count(op->operands_source(), operand) == 1 && is_dead_after(op, operand);
  }

 private:
  bool is_dead_after(Op op, Value value) const {
    for (auto use = value.use_begin(); use != value.use_end(); ++use) {
      Op reader = use->owner();
      if (reader->isa<pir::ShadowOutputOp>()) {
        if (!is_kept_for_its_shape(reader)) return false;
      } else if (reader->isa<pir::CombineOp>()) {
        if (!is_dead_after(op, reader->result(0)) || std::ranges::count(op->operands_source(), reader->result(0)) > 0)
          return false;
      } else if (name_of(reader) == "fetch" || positions_.at(reader) > positions_.at(op)) {
        return false;
      }
    }
    return true;
  }

  // The backward pass may need only the shape of what the caller gets too, so the name must say that it is not that.
  bool is_kept_for_its_shape(Op output) const {
    const std::string name = text_of(output, "output_name");
    return name.starts_with("middle_") && only_shape_needed_.contains(name);
  }

  Aliases aliases_;
  const std::set<std::string>& only_shape_needed_;
  std::unordered_map<Op, size_t> positions_;
};

class ConfinedInplacePass final : public WrappedPass {
 public:
  explicit ConfinedInplacePass(const std::set<std::string>& only_shape_needed)
      : WrappedPass(pir::CreateInplacePass(only_shape_needed)), only_shape_needed_(only_shape_needed) {}

  void Run(pir::Operation* module) override {
    pir::Block& block = module->region(0).front();
    std::vector<std::pair<Op, pir::AttributeMap>> before;
    block.Walk([&](Op op) {
      if (op->HasAttribute("op_name")) before.emplace_back(op, op->attributes());
    });
    const auto liveness = uses_device(block) ? std::make_optional<Liveness>(block, only_shape_needed_) : std::nullopt;
    WrappedPass::Run(module);
    for (const auto& [op, attributes] : before) {
      if (!liveness || op->attribute("op_name") == attributes.at("op_name") || is_safe(*liveness, op)) continue;
      op->set_attribute("op_name", attributes.at("op_name"));
      op->set_attribute("is_inplace", pir::BoolAttribute::get(op->ir_context(), false));
    }
  }

 private:
  static bool is_safe(const Liveness& liveness, Op op) {
    return std::ranges::all_of(results_in_place(op), [&](const auto& each) {
      return liveness.may_overwrite(op, op->operand_source(each.second), op->result(each.first));
    });
  }

  std::set<std::string> only_shape_needed_;
};

std::unique_ptr<pir::Pass> confined_inplace_pass(const std::set<std::string>& only_shape_needed) {
  return std::make_unique<ConfinedInplacePass>(only_shape_needed);
}

}  // namespace

bool uses_device(pir::Block& block) {
  bool found = false;
  block.Walk([&](Op op) { found = found || std::ranges::any_of(op->results(), is_placed_here); });
  return found;
}

void confine_in_place_pass() {
  patch("the guard against inplace_pass", {redirect(pir::CreateInplacePass, confined_inplace_pass)});
}

}  // namespace paddle_opencl::plugin
