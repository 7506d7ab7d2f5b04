// Paddle runs an op on the CPU if all its operands lie there, as sizes do. But it puts constants on the device, and so
// a loop's counter too, which is then read back for each test and each subscript.

#include <set>

#include "paddle/fluid/pir/dialect/operator/ir/op_attribute.h"
#include "paddle/fluid/pir/dialect/operator/utils/op_yaml_info_parser.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int64_t kLargestHostConstant = 8;

// Whether the op reads that operand on the host: a condition, or a size or a number that is given as a tensor.
bool reads_on_host(Op op, uint32_t operand) {
  if (name_of(op) == "if" || name_of(op) == "while") return operand == 0;
  if (name_of(op) == "yield") return operand == 0 && name_of(op->GetParentOp()) == "while";
  const auto* described = op->info().GetInterfaceImpl<paddle::dialect::OpYamlInfoInterface>();
  if (described == nullptr) return false;
  const auto inputs = std::get<0>(described->get_op_info_(op->name()));
  return operand < inputs.size() && inputs[operand].is_mutable_attribute;
}

bool is_size(Op op) { return name_of(op) == "shape" || name_of(op) == "shape64" || name_of(op) == "array_length"; }

// These have an attribute for the place of their result.
bool is_source(Op op) {
  if (name_of(op) == "arange") return true;
  if (name_of(op) != "full" && name_of(op) != "assign_value" && name_of(op) != "assign_value_") return false;
  const Dims shape = shape_of(op->result(0));
  return std::ranges::count(shape, -1) == 0 && compute::product(shape) <= kLargestHostConstant;
}

// Division is left out, as the CPU raises for a zero.
bool is_arithmetic(Op op) {
  static const std::set<std::string> kNames{"add",          "assign",     "cast",      "equal",       "greater_equal",
                                            "greater_than", "less_equal", "less_than", "logical_and", "logical_not",
                                            "logical_or",   "maximum",    "minimum",   "multiply",    "not_equal",
                                            "scale",        "slice",      "stack",     "subtract"};
  return kNames.contains(name_of(op));
}

// Whole numbers that follow from constants and sizes alone, in groups that flow into each other.
class Counters {
 public:
  explicit Counters(const std::vector<Op>& outermost) {
    for (Op outer : outermost) outer->Walk([&](Op op) { visit(op); });
    const auto depends_on_data = [&](const auto& each) {
      return !std::ranges::all_of(each.second, [&](Value input) { return inputs_.contains(input); });
    };
    while (true) {
      const auto found = std::ranges::find_if(inputs_, depends_on_data);
      if (found == inputs_.end()) break;
      inputs_.erase(found);
    }
  }

  bool contains(Value value) const { return inputs_.contains(value); }

  std::vector<std::vector<Value>> groups() const {
    std::unordered_map<Value, std::vector<Value>> neighbours;
    for (const auto& [value, inputs] : inputs_) {
      for (const Value input : inputs) neighbours[value].push_back(input), neighbours[input].push_back(value);
    }
    std::vector<std::vector<Value>> all;
    std::unordered_set<Value> seen;
    for (const auto& [first, inputs] : inputs_) {
      if (!seen.insert(first).second) continue;
      std::vector<Value>& group = all.emplace_back(1, first);
      for (size_t i = 0; i < group.size(); ++i) {
        for (const Value next : neighbours[group[i]]) {
          if (seen.insert(next).second) group.push_back(next);
        }
      }
    }
    return all;
  }

 private:
  void add(Value value, const std::vector<Value>& inputs) {
    if (is_whole(value)) inputs_[value] = inputs;
  }

  void visit(Op op) {
    if (name_of(op) == "while") {  // Paddle moves the results of an `if` to the device
      for (const Carried& each : carried_through(op)) {
        for (const Value value : each.to) add(value, each.from);
      }
    } else if (is_size(op)) {
      add(op->result(0), {});
    } else if (op->num_results() == 1 && is_whole(op->result(0)) && (is_source(op) || is_arithmetic(op))) {
      std::vector<Value> inputs;
      for (uint32_t i = 0; i < op->num_operands(); ++i) {
        if (!reads_on_host(op, i) || name_of(op) == "arange")
          std::ranges::copy(tensors_in(op->operand_source(i)), std::back_inserter(inputs));
      }
      add(op->result(0), inputs);
    }
  }

  std::unordered_map<Value, std::vector<Value>> inputs_;
};

// Through a list too.
template <class Test>
bool has_use(Value value, Test test) {
  for (auto use = value.use_begin(); use != value.use_end(); ++use) {
    Op reader = use->owner();
    if (reader->isa<pir::CombineOp>() ? has_use(reader->result(0), test) : test(reader, use->index())) return true;
  }
  return false;
}

// An op on the device would share or write a copy of the value, and a caller expects results on the device.
bool needs_storage(Op reader, uint32_t operand) {
  if (name_of(reader) == "fetch" || reader->isa<pir::ShadowOutputOp>() || reader->isa<pir::SetParameterOp>())
    return true;
  if (name_of(reader) == "assign_value_") return !reader->operand_source(0).HasOneUse() || !is_source(reader);
  const auto in_place = results_in_place(reader);
  return is_foreign(reader) || std::ranges::any_of(in_place, [&](const auto& each) { return each.second == operand; });
}

void set_place(Op source, const phi::Place& place) {
  source->set_attribute("place", paddle::dialect::PlaceAttribute::get(source->ir_context(), place));
}

// A loop's variable lies where it starts, and would be read back in each round if the device computes it.
void start_data_on_device(Graph& graph, const Counters& counters, Op loop) {
  for (uint32_t i = 0; i < loop->num_results(); ++i) {
    const Value start = loop->operand_source(i + 1);
    Op constant = start.defining_op();
    if (counters.contains(loop->result(i)) || !counters.contains(start) || name_of(constant) != "full" ||
        graph.aliases().is_written(start)) {
      continue;
    }
    const Value own = graph.add(loop, constant->name(), {}, constant->attributes(), start.type());
    set_place(own.defining_op(), phi::Place());
    loop->operand(i + 1).set_source(own);
  }
}

// A logical op runs where its first operand lies, so a flag on the device goes first.
void give_way(Value value, const std::vector<Value>& group) {
  std::vector<Op> readers;
  for (auto use = value.use_begin(); use != value.use_end(); ++use) readers.push_back(use->owner());
  for (Op op : readers) {
    if ((name_of(op) != "logical_and" && name_of(op) != "logical_or") || op->operand_source(0) != value ||
        std::ranges::count(group, op->result(0)) > 0) {
      continue;
    }
    op->operand(0).set_source(op->operand_source(1));
    op->operand(1).set_source(value);
  }
}

}  // namespace

void count_on_host(Graph& graph) {
  if (std::ranges::none_of(graph.ops(), [](Op op) { return op->num_regions() > 0; })) return;
  const Counters counters(graph.ops());
  for (Op loop : graph.all_named("while")) start_data_on_device(graph, counters, loop);
  for (const std::vector<Value>& group : counters.groups()) {
    if (group.size() == 1 || std::ranges::none_of(group, [](Value each) { return has_use(each, reads_on_host); }) ||
        std::ranges::any_of(group, [](Value each) { return has_use(each, needs_storage); })) {
      continue;
    }
    for (const Value value : group) {
      give_way(value, group);
      Op op = value.defining_op();
      if (op == nullptr || !is_source(op)) continue;
      set_place(op, phi::CPUPlace());
      if (op->num_operands() == 0) op->set_attribute(kOnHost, attribute(true));
    }
  }
}

}  // namespace paddle_opencl::plugin
