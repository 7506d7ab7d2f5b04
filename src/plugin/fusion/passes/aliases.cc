#include "plugin/fusion/passes/aliases.h"

#include <algorithm>
#include <set>

#include "paddle/fluid/pir/dialect/kernel/ir/kernel_type.h"
#include "paddle/fluid/pir/dialect/operator/utils/op_yaml_info_parser.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {
namespace {

bool is_tensor_type(pir::Type type) {
  if (const auto list = type.dyn_cast<pir::VectorType>()) return std::ranges::all_of(list.data(), is_tensor_type);
  return type.isa<pir::DenseTensorType>() || type.isa<paddle::dialect::AllocatedDenseTensorType>();
}

bool is_present(Value value) { return value && value.type(); }

// An array, a stack or a sparse tensor, which holds other tensors.
bool is_container(Value value) { return is_present(value) && !is_tensor_type(value.type()); }

bool is_input(Op op) { return name_of(op) == "data" || name_of(op) == "feed"; }

// Whether a result may lie in an operand's storage, though the op is not one in place.
bool may_share(Op op) {
  static const std::set<std::string> kViews{"as_complex",
                                            "as_real",
                                            "as_strided",
                                            "coalesce_tensor",
                                            "depend",
                                            "index_select_strided",
                                            "select_input",
                                            "select_output",
                                            "set",
                                            "shadow_feed",
                                            "shadow_feed_tensors",
                                            "share_data",
                                            "share_data_",
                                            "share_var",
                                            "tensor_unfold",
                                            "view_dtype",
                                            "view_shape",
                                            "view_slice"};
  return kViews.contains(name_of(op)) || is_foreign(op) || op->num_regions() > 0 || op->isa<pir::SliceOp>() ||
         std::ranges::any_of(op->operands_source(), is_container) || std::ranges::any_of(op->results(), is_container);
}

bool is_persistable(Value value) {
  const auto flag = value.attribute<pir::BoolAttribute>("persistable");
  return flag && flag.data();
}

}  // namespace

std::vector<Carried> carried_through(Op op) {
  const bool is_loop = name_of(op) == "while";
  if (!is_loop && name_of(op) != "if") return {};
  std::vector<Carried> all;
  for (uint32_t i = 0; i < op->num_results(); ++i) {
    Carried& carried = all.emplace_back(Carried{.to = {op->result(i)}});
    // A loop's operands, and those of its yield, start with its condition.
    if (is_loop) carried.from.push_back(op->operand_source(i + 1));
    for (pir::Block& inner : op->blocks()) {
      if (is_loop) carried.to.push_back(inner.arg(i));
      carried.from.push_back(inner.back().operand_source(is_loop ? i + 1 : i));
    }
  }
  return all;
}

std::string full_name_of(Op op) {
  const auto before = op->HasAttribute("op_name") ? op->attribute("op_name").dyn_cast<pir::StrAttribute>() : nullptr;
  return before && op->name().find("kernel") != std::string::npos ? before.AsString() : op->name();
}

std::vector<Value> tensors_in(Value value) {
  if (!is_present(value)) return {};
  Op list = value.defining_op();
  return list != nullptr && list->isa<pir::CombineOp>() ? list->operands_source() : std::vector{value};
}

std::unordered_map<uint32_t, uint32_t> results_in_place(Op op) {
  const std::string name = full_name_of(op);
  if (!name.ends_with('_')) return {};
  const pir::OpInfo info = op->ir_context()->GetRegisteredOpInfo(name);
  const auto* described = info ? info.GetInterfaceImpl<paddle::dialect::OpYamlInfoInterface>() : nullptr;
  if (described == nullptr) return {};
  return paddle::dialect::OpYamlInfoParser(described->get_op_info_(name)).GetInplaceIdMap();
}

Aliases::Aliases(pir::Block& block) {
  std::vector<Value> inputs(block.args_begin(), block.args_end());
  for (const auto& [name, value] : block.kwargs()) inputs.push_back(value);
  int time = 0;
  for (pir::Operation& outer : block) {
    if (is_input(&outer)) inputs.push_back(outer.result(0));
    outer.Walk([&](Op op) { visit(op, time); });
    ++time;
  }
  // The caller may pass one tensor twice.
  int last_write = kNever;
  for (const Value input : inputs) last_write = std::max(last_write, note(input).last_write);
  for (const Value input : inputs) {
    note(input).is_external = true;
    note(input).last_write = last_write;
    made_at_.erase(input);
  }
}

void Aliases::visit(Op op, int time) {
  for (const Value result : op->results()) {
    if (!is_present(result)) continue;
    made_at_[result] = time;
    if (is_persistable(result) || op->isa<pir::ConstantTensorOp>()) note(result).is_external = true;
  }
  const auto write = [&](Value operand) {
    for (const Value tensor : tensors_in(operand)) note(tensor).last_write = time;
  };
  for (const auto& [result, operand] : results_in_place(op)) {
    if (operand >= op->num_operands() || result >= op->num_results()) continue;
    join(op->result(result), op->operand_source(operand));
    if (changes_in_place(op)) write(op->operand_source(operand));
  }
  if (name_of(op) == "if" || name_of(op) == "while") {
    for (const auto& [from, to] : carried_through(op)) {
      for (const Value value : from) join(value, to.front());
      for (const Value value : to) join(value, to.front());
    }
    if (name_of(op) == "while") join(op->operand_source(0), op->region(0).front().back().operand_source(0));
  } else if (may_share(op)) {
    join_all(op);
  }
  if (is_foreign(op)) std::ranges::for_each(op->operands_source(), write);
  if (op->isa<pir::ParameterOp>() || op->isa<pir::SetParameterOp>()) visit_parameter(op, time);
  if (op->isa<pir::ShadowOutputOp>() || name_of(op) == "fetch") note(op->operand_source(0)).is_returned = true;
  // The parts of a list that an op has just made are apart.
  if (op->isa<pir::SplitOp>()) {
    const Value list = op->operand_source(0);
    if (!list.HasOneUse() || is_shared(list) || list.defining_op() == nullptr ||
        list.defining_op()->isa<pir::CombineOp>())
      join_all(op);
  }
}

void Aliases::visit_parameter(Op op, int time) {
  const bool sets = op->isa<pir::SetParameterOp>();
  const Value value = sets ? op->operand_source(0) : op->result(0);
  join(value, parameters_.try_emplace(text_of(op, "parameter_name"), value).first->second);
  note(value).is_external = true;
  if (sets) {
    note(value).last_write = time;
  } else {
    made_at_.erase(value);
  }
}

// With what enters and leaves its blocks.
void Aliases::join_all(Op op) {
  std::vector<Value> values = op->operands_source();
  std::ranges::copy(op->results(), std::back_inserter(values));
  for (pir::Block& inner : op->blocks()) {
    values.insert(values.end(), inner.args_begin(), inner.args_end());
    if (!inner.empty()) std::ranges::copy(inner.back().operands_source(), std::back_inserter(values));
  }
  std::erase_if(values, std::not_fn(is_present));
  for (const Value value : values) join(value, values.front());
}

void Aliases::join(Value a, Value b) {
  if (!is_present(a) || !is_present(b)) return;
  std::vector<Value> tensors = tensors_in(a);
  std::ranges::copy(tensors_in(b), std::back_inserter(tensors));
  for (const Value tensor : tensors) {
    const Value kept = storage_of(tensors.front()), merged = storage_of(tensor);
    if (kept == merged) continue;
    const Facts other = facts_of(merged);
    Facts& facts = facts_[kept];
    facts = {.is_shared = true,
             .is_external = facts.is_external || other.is_external,
             .is_returned = facts.is_returned || other.is_returned,
             .last_write = std::max(facts.last_write, other.last_write)};
    parents_[merged] = kept;
    facts_.erase(merged);
  }
}

Value Aliases::storage_of(Value value) const {
  for (auto parent = parents_.find(value); parent != parents_.end(); parent = parents_.find(value))
    value = parent->second;
  return value;
}

Aliases::Facts Aliases::facts_of(Value value) const {
  const auto found = facts_.find(storage_of(value));
  return found != facts_.end() ? found->second : Facts{};
}

bool Aliases::is_stable(Value value) const {
  const auto made = made_at_.find(value);
  return facts_of(value).last_write <= (made != made_at_.end() ? made->second : kNever);
}

bool Aliases::changes_state() const {
  return std::ranges::any_of(
      facts_, [](const auto& each) { return each.second.is_external && each.second.last_write != kNever; });
}

}  // namespace paddle_opencl::plugin
