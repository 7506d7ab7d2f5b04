#include "plugin/fusion/passes/training.h"

#include <atomic>
#include <ranges>
#include <set>

#include "compute/formula/tree.h"
#include "compute/map/elementwise.h"
#include "paddle/pir/include/core/builtin_attribute.h"
#include "paddle/pir/include/core/builtin_type.h"

namespace paddle_opencl::plugin {
namespace {

// The gradient has each tensor twice among its operands.
constexpr Chain::Limits kLimits{.operands = 8, .tensors = 4};

// Its first result is like `result`.
Value add_trainable(Graph& graph, Op place, const std::string& name, const std::vector<Value>& tensors,
                    const ChainAttributes& ops, pir::AttributeMap attributes, Value result, pir::Type saved) {
  static std::atomic<int> serial;  // keeps Paddle from merging two that draw numbers
  int wanted = 0;
  for (size_t i = 0; i < tensors.size(); ++i) wanted |= static_cast<int>(has_gradient(tensors[i])) << i;
  attributes.merge(attributes_of(ops));
  attributes["serial"] = attribute(serial++);
  attributes["wanted"] = attribute(wanted);
  attributes["stop_gradient"] = list_attribute(std::array{!has_gradient(result), true});
  return graph.add_fused(place, name, tensors, attributes, {result.type(), saved});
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

Value add_summed_chain(Graph& graph, Op place, const std::vector<Value>& tensors, const ChainAttributes& ops,
                       Value like, const Sum& sum) {
  std::vector<int> dtypes(tensors.size());
  std::ranges::transform(tensors, dtypes.begin(), [](Value each) { return static_cast<int>(paddle_dtype(each)); });
  dtypes.push_back(static_cast<int>(paddle_dtype(like)));
  const bool drops = std::ranges::count(ops.steps, "dropout") > 0;
  return add_trainable(graph, place, "opencl_chain", tensors, ops,
                       {{"summed", attribute(sum.axes)},
                        {"dropped", attribute(sum.keeps_axes ? 0 : sum.axes)},
                        {"dtypes", list_attribute(dtypes)}},
                       like,
                       tensor_type(pir::UInt8Type::get(pir::IrContext::Instance()), drops ? shape_of(like) : Dims{0}));
}

// The only reader of an op's result, if that is a step of so many tensors, through which the gradient passes on.
Op next_step(const Graph& graph, Op op, int tensors) {
  Op reader = only_reader(op->result(0));
  const auto step = reader != nullptr ? as_elementwise(graph, reader) : std::nullopt;
  const bool suits = step && step->tensors == tensors && step->formula != "dropout" && name_of(reader) != "cast";
  return suits && !reader->use_empty() && has_gradient(op->result(0)) == has_gradient(reader->result(0)) ? reader
                                                                                                         : nullptr;
}

// The `add` of a residual that surely has the norm's shape.
Op residual_sum(const Graph& graph, Op norm) {
  Op add = next_step(graph, norm, 2);
  const Dims shape = shape_of(norm->result(0));
  const auto fits = [&](Value term) { return shape_of(term) == shape; };
  return name_of(add) == "add" && std::ranges::min(shape) > 0 && std::ranges::all_of(add->operands_source(), fits)
             ? add
             : nullptr;
}

// Whether nothing but its results shows that an op has run.
bool is_pure(Op op) {
  static const std::set<std::string> kOthers{"cast",    "full",  "full_int_array", "max",   "mean", "min",
                                             "reshape", "shape", "shape64",        "slice", "sum",  "transpose"};
  const compute::ElementwiseOp* row = compute::find_elementwise(name_of(op));
  return kOthers.contains(name_of(op)) || (row != nullptr && row->name != "dropout");
}

// Whether a step's gradient is the same whatever its tensors hold.
bool is_linear(const std::string& step) {
  static const std::set<std::string> kLinear{
      "add", "assign", "dropout", "round_to_bfloat16", "round_to_float16", "scale", "scale_after_bias", "subtract"};
  return kLinear.contains(step);
}

// The arguments whose values a chain's gradient reads.
std::set<int> arguments_read(Op gradient) {
  const auto [steps, arguments, numbers] = chain_of(gradient);
  std::set<int> read;
  size_t end = arguments.size();
  for (size_t i = steps.size(); i-- > 0;) {
    const std::string& step = steps[i];
    const bool reads = !is_linear(step) || read.contains(OpChain::argument(OpChain::kStep, i));
    for (int count = compute::arity_of(step); count > 0; --count) {
      const int code = arguments.at(--end);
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

Value add_chain(Graph& graph, Op place, const std::vector<Value>& tensors, const ChainAttributes& ops, Value like) {
  return add_summed_chain(graph, place, tensors, ops, like, {});
}

void drop_dead_readers(Graph& graph) {
  const std::vector<Op> ops = graph.ops();
  for (Op op : ops | std::views::reverse) {
    if (op->use_empty() && is_pure(op)) op->Erase();
  }
}

void fuse_batch_norms(Graph& graph) {
  for (Op norm : graph.ops()) {
    if (name_of(norm) != "batch_norm_" || !changes_in_place(norm) || !is_float(norm->result(0))) continue;
    // x, scale and bias, and then the running statistics, which must be this op's alone.
    std::vector<Value> tensors;
    for (const int position : {0, 3, 4, 1, 2}) tensors.push_back(norm->operand_source(position));
    Op add = residual_sum(graph, norm);
    Op activation = next_step(graph, add != nullptr ? add : norm, 1);
    Op last = activation != nullptr ? activation : add;
    const auto is_unread = [](Value result) { return result.use_empty(); };
    if (last == nullptr || !std::ranges::all_of(tensors, is_float) || !tensors[3].HasOneUse() ||
        !tensors[4].HasOneUse() ||
        !std::ranges::all_of(tensors | std::views::take(3), [&](Value each) { return graph.is_stable(each); }) ||
        !std::ranges::all_of(norm->results() | std::views::drop(1), is_unread))
      continue;
    // Paddle passes a channel of one value through.
    const Dims shape = shape_of(tensors[0]);
    const int channels = channel_axis(norm, shape.size());
    if (std::ranges::count_if(shape, [](int64_t size) { return size > 1; }) <= (shape[channels] > 1 ? 1 : 0)) continue;
    std::vector<Value> inputs{norm->result(0)};
    if (add != nullptr)
      inputs.push_back(tensors.emplace_back(add->operand_source(add->operand_source(0) == inputs[0] ? 1 : 0)));
    const Chain chain(graph, last, kLimits, inputs);
    const Value fused = add_trainable(
        graph, last, "opencl_batch_norm", tensors, chain.attributes(inputs),
        {{"data_format", norm->attribute("data_format")},
         {"momentum", attribute(static_cast<float>(number_of(norm, "momentum")))},
         {"epsilon", attribute(static_cast<float>(number_of(norm, "epsilon")))}},
        last->result(0), tensor_type(pir::Float32Type::get(pir::IrContext::Instance()), {2, shape[channels]}));
    graph.replace(last, fused);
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
    graph.replace(last, add_summed_chain(graph, last, chain.inputs(), ops, last->result(0), sum.value_or(Sum{})));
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
