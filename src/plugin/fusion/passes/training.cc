#include "plugin/fusion/passes/training.h"

#include <atomic>
#include <ranges>
#include <set>

#include "compute/formula/tree.h"
#include "paddle/pir/include/core/builtin_attribute.h"
#include "paddle/pir/include/core/builtin_type.h"
#include "plugin/fusion/passes/chain.h"

namespace paddle_opencl::plugin {
namespace {

// The gradient has each tensor twice among its operands.
constexpr Chain::Limits kLimits{.operands = 8, .tensors = 4};

void replace(Graph& graph, Op last, const std::string& name, const std::vector<Value>& tensors,
             const ChainAttributes& ops, pir::AttributeMap attributes, pir::Type saved) {
  static std::atomic<int> serial;  // keeps Paddle from merging two that draw numbers
  int wanted = 0;
  for (size_t i = 0; i < tensors.size(); ++i) wanted |= static_cast<int>(has_gradient(tensors[i])) << i;
  attributes.merge(attributes_of(ops));
  attributes["serial"] = attribute(serial++);
  attributes["wanted"] = attribute(wanted);
  attributes["stop_gradient"] = list_attribute(std::array{!has_gradient(last->result(0)), true});
  graph.replace(last, graph.add_fused(last, name, tensors, attributes, {last->result(0).type(), saved}));
}

pir::Type tensor_type(pir::Type dtype, const Dims& shape) {
  return pir::DenseTensorType::get(pir::IrContext::Instance(), dtype, common::DDim(shape.begin(), shape.size()));
}

// A sum or a mean along known axes, as bits.
struct Sum {
  int axes = 0;
  bool keeps_axes = false;
  double factor = 1;

  static std::optional<Sum> of(const Graph& graph, Op op) {
    const std::string name = name_of(op);
    if (name != "sum" && name != "mean") return std::nullopt;
    const Value terms = op->operand_source(0);
    Op listed = op->operand_source(1).defining_op();
    if (!is_float(terms) || !is_float(op->result(0)) || dtype_of(terms) != dtype_of(op->result(0)) ||
        name_of(listed) != "full_int_array" || !terms.HasOneUse() || !graph.is_stable(op->result(0)) ||
        has_gradient(terms) != has_gradient(op->result(0)))
      return std::nullopt;
    const Dims shape = shape_of(terms), axes = integers_of(listed, "value");
    Sum sum{.keeps_axes = number_of(op, "keepdim") != 0};
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (!axes.empty() && std::ranges::count(axes, axis) + std::ranges::count(axes, axis - shape.size()) == 0)
        continue;
      if (name == "mean" && shape[axis] <= 0) return std::nullopt;
      sum.axes |= 1 << axis;
      if (name == "mean") sum.factor /= static_cast<double>(shape[axis]);
    }
    return sum.axes != 0 ? std::optional(sum) : std::nullopt;
  }
};

// Whether a step's gradient is the same whatever its tensors hold.
bool is_linear(const std::string& step) {
  static const std::set<std::string> kLinear{"add", "assign", "dropout", "scale", "scale_after_bias", "subtract"};
  return kLinear.contains(step);
}

// The arguments whose values a chain's gradient reads.
std::set<int> arguments_read(Op gradient) {
  const auto steps = gradient->attribute<pir::ArrayAttribute>("steps").AsVector();
  const auto arguments = gradient->attribute<pir::ArrayAttribute>("wiring").AsVector();
  std::set<int> read;
  size_t end = arguments.size();
  for (size_t i = steps.size(); i-- > 0;) {
    const std::string step = steps[i].dyn_cast<pir::StrAttribute>().AsString();
    const bool reads = !is_linear(step) || read.contains(OpChain::argument(OpChain::kStep, i));
    for (int count = compute::arity_of(step); count > 0; --count) {
      const int code = arguments.at(--end).dyn_cast<pir::Int32Attribute>().data();
      if (reads) read.insert(code);
    }
  }
  return read;
}

// Whether the caller can reach its storage between the forward and the backward pass.
bool is_exposed(const Graph& graph, Value value) {
  return is_float(value) && (graph.aliases().is_external(value) || graph.aliases().is_returned(value));
}

}  // namespace

void fuse_batch_norms(Graph& graph) {
  for (Op norm : graph.ops()) {
    if (name_of(norm) != "batch_norm_" || !changes_in_place(norm) || !is_float(norm->result(0))) continue;
    // x, scale and bias, and then the running statistics, which must be this op's alone.
    std::vector<Value> tensors;
    for (const int position : {0, 3, 4, 1, 2}) tensors.push_back(norm->operand_source(position));
    Op activation = only_reader(norm->result(0));
    const auto step = activation != nullptr ? as_elementwise(graph, activation) : std::nullopt;
    const auto is_unread = [](Value result) { return result.use_empty(); };
    if (!step || step->tensors != 1 || step->formula == "dropout" || activation->use_empty() ||
        !std::ranges::all_of(tensors, is_float) || !tensors[3].HasOneUse() || !tensors[4].HasOneUse() ||
        !std::ranges::all_of(tensors | std::views::take(3), [&](Value each) { return graph.is_stable(each); }) ||
        !std::ranges::all_of(norm->results() | std::views::drop(1), is_unread) ||
        has_gradient(norm->result(0)) != has_gradient(activation->result(0)))
      continue;
    // Paddle passes a channel of one value through.
    const Dims shape = shape_of(tensors[0]);
    const int channels = channel_axis(norm, shape.size());
    if (std::ranges::count_if(shape, [](int64_t size) { return size > 1; }) <= (shape[channels] > 1 ? 1 : 0)) continue;
    replace(graph, activation, "opencl_batch_norm", tensors,
            Chain(graph, activation, kLimits).attributes({norm->result(0)}),
            {{"data_format", norm->attribute("data_format")},
             {"momentum", attribute(static_cast<float>(number_of(norm, "momentum")))},
             {"epsilon", attribute(static_cast<float>(number_of(norm, "epsilon")))}},
            tensor_type(pir::Float32Type::get(pir::IrContext::Instance()), {2, shape[channels]}));
    graph.remove_if_unread(norm);
  }
}

void fuse_chains(Graph& graph) {
  const std::vector<Op> ops = graph.ops();
  for (Op last : ops | std::views::reverse) {
    if (!graph.has(last) || last->use_empty()) continue;
    const std::optional<Sum> sum = Sum::of(graph, last);
    Op values = sum ? last->operand_source(0).defining_op() : last;
    if (values == nullptr) continue;
    const Chain chain(graph, values, kLimits);
    if (chain.size() < (sum ? 1 : 2)) continue;
    ChainAttributes ops = chain.attributes(chain.inputs());
    const bool drops = std::ranges::count(ops.steps, "dropout") > 0;
    if (sum && drops) continue;
    if (sum && sum->factor != 1) ops.multiply_by(static_cast<float>(sum->factor));
    replace(
        graph, last, "opencl_chain", chain.inputs(), ops,
        {{"summed", attribute(sum ? sum->axes : 0)}, {"dropped", attribute(sum && !sum->keeps_axes ? sum->axes : 0)}},
        tensor_type(pir::UInt8Type::get(pir::IrContext::Instance()), drops ? shape_of(last->result(0)) : Dims{0}));
  }
}

void fuse_linear_layers(Graph& graph) {
  for (Op add : graph.ops()) {
    if (name_of(add) != "add" || producer(add->result(0), "add") == nullptr) continue;
    Op product = graph.absorbable(add->operand_source(0), "matmul");
    if (product == nullptr || number_of(product, "transpose_x") != 0) continue;
    const Value x = product->operand_source(0), weights = product->operand_source(1), bias = add->operand_source(1);
    if (!is_float(x) || !is_float(weights) || !is_float(bias) || !graph.is_stable(x) || !graph.is_stable(weights) ||
        dtype_of(x) != dtype_of(weights) || dtype_of(x) != dtype_of(bias))
      continue;
    if (shape_of(x).size() < 2 || shape_of(weights).size() != 2 || std::ranges::min(shape_of(weights)) <= 0 ||
        shape_of(bias) != Dims{shape_of(product->result(0)).back()})
      continue;
    const Value fused = graph.add(add, "pd_op.fused_gemm_epilogue", {x, weights, bias},
                                  {{"trans_x", attribute(false)},
                                   {"trans_y", product->attribute("transpose_y")},
                                   {"activation", attribute(std::string("none"))}});
    set_has_gradient(fused, has_gradient(add->result(0)));
    graph.replace(add, fused);
  }
}

void release_chain_inputs(Graph& graph) {
  for (Op gradient : graph.ops()) {
    if (name_of(gradient) != "opencl_chain_grad" || number_of(gradient, "summed") != 0) continue;
    Op list = gradient->operand_source(0).defining_op();
    const Value arriving = gradient->operand_source(2);
    if (name_of(list) != "combine" || std::ranges::count(shape_of(arriving), -1) > 0) continue;
    const std::set<int> read = arguments_read(gradient);
    std::vector<Value> tensors = list->operands_source();
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!read.contains(OpChain::argument(OpChain::kTensor, i)) && shape_of(tensors[i]) == shape_of(arriving))
        tensors[i] = arriving;
    }
    graph.set_operand(gradient, 0, graph.add_list(gradient, tensors));
  }
}

void snapshot_gradient_inputs(Graph& graph) {
  std::unordered_map<Value, Value> copies;
  const auto snapshot = [&](Value value) {
    if (!is_exposed(graph, value) || !graph.is_stable(value) || value.defining_op() == nullptr) return value;
    Value& copy = copies[value];
    if (!copy) copy = graph.add(after(value.defining_op()), "pd_op.assign", {value}, {}, value.type());
    return copy;
  };
  for (Op gradient : graph.ops()) {
    if (name_of(gradient) != "opencl_chain_grad") continue;
    const std::set<int> read = arguments_read(gradient);
    std::vector<Value> tensors = tensors_in(gradient->operand_source(0));
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (read.contains(OpChain::argument(OpChain::kTensor, i))) tensors[i] = snapshot(tensors[i]);
    }
    graph.set_operand(gradient, 0, graph.add_list(gradient, tensors));
  }
}

}  // namespace paddle_opencl::plugin
