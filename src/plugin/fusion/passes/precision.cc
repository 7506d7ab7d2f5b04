// Stores in 16 bits the activations that lie between layers. What reaches an output, or an op that is not known here,
// without passing a layer keeps float32: scores, boxes and coordinates need its digits.

#include <cmath>
#include <ranges>
#include <set>

#include "compute/convolution/packed.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/fusion/passes/chain.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

using compute::FilterLayout;

enum class Role : uint8_t {
  kUnknown,
  kLayer,    // its x has the dtype of its weights, and its other tensors any
  kChain,    // its tensors have any dtypes
  kUniform,  // its data and its results have one
};

// Of Paddle's ops that keep a dtype, with how many of their operands are data.
int data_operands(const std::string& name) {
  static const std::set<std::string> kOne{
      "bicubic_interp", "bilinear_interp", "channel_shuffle", "concat",  "expand",        "flatten",        "flip",
      "group_norm",     "instance_norm",   "layer_norm",      "max",     "mean",          "nearest_interp", "pad",
      "pad3d",          "pixel_shuffle",   "pool2d",          "reshape", "roll",          "slice",          "softmax",
      "split",          "split_with_num",  "squeeze",         "stack",   "strided_slice", "tile",           "transpose",
      "unsqueeze",      "opencl_attention"};
  static const std::set<std::string> kTwo{"bmm", "conv2d", "conv2d_transpose", "depthwise_conv2d", "matmul"};
  return kOne.contains(name) ? 1 : kTwo.contains(name) ? 2 : 0;
}

bool is_wide_float(Value value) { return is_float(value) && is_float32(value); }
bool takes_list_apart(Op op) { return op->isa<pir::SplitOp>() || op->isa<pir::SliceOp>(); }

bool has_layout(Op layer, FilterLayout layout) {
  return layer->HasAttribute("layout") && number_of(layer, "layout") == static_cast<int>(layout);
}

// Of a layer's panels.
int64_t depth_of(Op layer) { return shape_of(layer->operand_source(0).defining_op()->operand_source(1))[2]; }

// An op, seen through the lists that it takes and gives.
struct Node {
  Op op;
  Role role = Role::kUnknown;
  std::vector<Value> data, others, results;
};

class Narrowing {
 public:
  explicit Narrowing(Graph& graph) : graph_(graph), dtype_(graph.precision()) {
    for (Op op : graph.ops()) {
      const bool reads_no_values = name_of(op) == "shape" || name_of(op) == "shape64";
      if (!reads_no_values && !op->isa<pir::CombineOp>() && !takes_list_apart(op)) nodes_.push_back(node_of(op));
    }
    for (const Node& node : nodes_) {
      if (node.role != Role::kUnknown) narrow_.insert(node.results.begin(), node.results.end());
    }
    for (size_t before = SIZE_MAX; before != narrow_.size() - needed_.size();) {
      before = narrow_.size() - needed_.size();
      for (const Node& node : nodes_ | std::views::reverse) constrain(node);
    }
  }

  void apply() {
    for (Node& node : nodes_) {
      if (node.role != Role::kChain || is_fused(node.op) || !touches_narrow(node)) continue;
      // Its readers' nodes are out of date from here on, but for their ops.
      const bool is_narrow = narrow_.contains(node.op->result(0));
      node.op = as_fused(graph_, node.op);
      if (is_narrow) narrow_.insert(node.op->result(0));
    }
    for (const Node& node : nodes_) {
      if (node.role == Role::kLayer) narrow_layer(node.op);
      if (node.role == Role::kUniform && narrow_.contains(node.results[0])) narrow_uniform(node);
      if (is_fused(node.op) && node.role != Role::kUnknown && is_float(node.op->result(0)))
        store_as(node.op, narrow_.contains(node.op->result(0)) ? dtype_ : DType::kFloat32);
    }
  }

 private:
  Node node_of(Op op) const {
    Node node{.op = op};
    const int count = is_fused(op)               ? 1
                      : can_be_fused(graph_, op) ? as_elementwise(graph_, op)->tensors
                                                 : data_operands(name_of(op));
    op->Walk([&](Op inner) {
      for (int i = 0; std::cmp_less(i, inner->num_operands()); ++i) {
        for (const Value each : tensors_in(inner->operand_source(i)))
          (inner == op && i < count ? node.data : node.others).push_back(each);
      }
    });
    if (name_of(op) == "opencl_attention" && node.data.size() == 4) {  // its mask may have any dtype
      node.others.push_back(node.data.back());
      node.data.pop_back();
    }
    if (count == 0) return node;
    node.results = members_of(op->result(0));
    const auto suits = [&](Value each) {
      const bool is_levels = is_fused(op) && !is_float(each);
      return is_levels || (is_wide_float(each) && graph_.is_stable(each));
    };
    if (node.results.empty() || !std::ranges::all_of(node.results, suits) || !std::ranges::all_of(node.data, suits) ||
        std::ranges::all_of(node.data, [&](Value each) { return graph_.is_constant(each); })) {
      return node;
    }
    if (is_fused(op) && name_of(op) != "opencl_elementwise") {
      node.role = Role::kLayer;
    } else if (can_be_fused(graph_, op)) {
      node.role = Role::kChain;
    } else if (std::ranges::all_of(node.data, [&](Value each) { return !graph_.is_constant(each) || fits(each); })) {
      node.role = Role::kUniform;
    }
    return node;
  }

  // The value, or the tensors that are taken from it. None if a list is read in another way.
  static std::vector<Value> members_of(Value value) {
    if (!value.type().isa<pir::VectorType>()) return {value};
    Op split = only_reader(value);
    return split != nullptr && split->isa<pir::SplitOp>() ? split->results() : std::vector<Value>{};
  }

  // Whether a constant keeps its largest value, and some digits of the others.
  bool fits(Value constant) const {
    if (dtype_ != DType::kFloat16) return true;
    float largest = 0;
    for (const float each : graph_.constant(constant).values) largest = std::max(largest, std::abs(each));
    return largest <= 65504 && (largest == 0 || largest >= 0x1p-10F);
  }

  // Whether a chain's result may be far larger than an activation, as a square, a mask or a bare sum of levels is.
  bool needs_range(const Node& node) const {
    if (gives_bare_sums(node.op)) return true;
    constexpr float kLarge = 1000;
    static const std::set<std::string> kGrowing{"divide",     "elementwise_pow", "exp",   "pow",
                                                "reciprocal", "rsqrt",           "square"};
    const ChainAttributes ops = is_fused(node.op) ? chain_of(node.op) : single_step(node.op);
    const bool grows =
        std::ranges::any_of(ops.steps, [](const std::string& step) { return kGrowing.contains(step); }) ||
        std::ranges::any_of(ops.numbers, [](float number) { return std::abs(number) > kLarge; });
    return dtype_ == DType::kFloat16 && grows && is_float(node.op->result(0));
  }

  ChainAttributes single_step(Op op) const {
    const Chain chain(graph_, op, Chain::kWidest, op->operands_source());
    return chain.attributes(chain.inputs());
  }

  bool is_wide(Value value) const { return is_float(value) && !narrow_.contains(value) && !graph_.is_constant(value); }

  bool touches_narrow(const Node& node) const {
    const auto is_narrow = [&](Value each) { return narrow_.contains(each); };
    return is_narrow(node.results[0]) || std::ranges::any_of(node.data, is_narrow);
  }

  static bool only_layers_read(Value value) {
    for (auto use = value.use_begin(); use != value.use_end(); ++use) {
      Op reader = use->owner()->isa<pir::CombineOp>() ? only_reader(use->owner()->result(0)) : nullptr;
      if (!is_fused(reader) || name_of(reader) == "opencl_elementwise" || use->index() != 0) return false;
    }
    return true;
  }

  // A value that is `needed` in float32 passes that on to those that it is made of.
  void need(const std::vector<Value>& values) {
    widen(values);
    needed_.insert(values.begin(), values.end());
  }

  void widen(const std::vector<Value>& values) {
    for (const Value each : values) narrow_.erase(each);
  }

  void constrain(const Node& node) {
    need(node.others);
    const bool is_needed = std::ranges::any_of(node.results, [&](Value each) { return needed_.contains(each); });
    if (node.role == Role::kUnknown || (is_needed && node.role != Role::kLayer)) need(node.data);
    const auto has_wide = [&](const std::vector<Value>& values) {
      return std::ranges::any_of(values, [&](Value each) { return is_wide(each); });
    };
    if (node.role == Role::kUniform && (has_wide(node.data) || has_wide(node.results))) {
      widen(node.data);
      widen(node.results);
    } else if (node.role == Role::kChain || node.role == Role::kLayer) {
      const bool stays_wide = needs_range(node) || (node.role == Role::kChain && has_wide(node.data));
      if (stays_wide && !only_layers_read(node.results[0])) widen(node.results);
      if (node.role == Role::kLayer && !keeps_weights(node.op) && !weights_fit(node)) widen({node.data[0]});
    }
  }

  // Whether a layer takes an x of any float. Depthwise weights are few, and rounding them does the most harm.
  static bool keeps_weights(Op layer) {
    return is_int8_layer(layer) || has_layout(layer, FilterLayout::kWinograd) ||
           (has_layout(layer, FilterLayout::kTaps) && integers_of(layer, "filter")[0] >= compute::kWholeVector);
  }

  bool weights_fit(const Node& layer) {
    const auto [known, is_new] = weights_fit_.try_emplace(layer.op);
    if (is_new) {
      // A CPU multiplies single 16-bit numbers more slowly than float32.
      const bool is_fast = !graph_.device().cpu_style() || !has_panels(layer.op) || takes_pairs(layer.op);
      known->second = is_fast && fits(layer.data[1]);
    }
    return known->second;
  }

  static bool has_panels(Op layer) {
    if (!layer->HasAttribute("layout")) return number_of(layer, "columns") > 0;
    return has_layout(layer, FilterLayout::kPanels) || has_layout(layer, FilterLayout::kBlocks);
  }

  // Whether a layer makes pairs of an x of any float, as it gathers or transforms that.
  bool makes_pairs(Op layer) const {
    return has_layout(layer, FilterLayout::kSmallWinograd) ||
           (has_layout(layer, FilterLayout::kPanels) && compute::gathers_pairs(graph_.device(), depth_of(layer)));
  }

  bool takes_pairs(Op layer) const {
    if (makes_pairs(layer)) return true;
    if (!has_panels(layer)) return false;
    const int64_t depth = depth_of(layer);
    const int64_t channels = has_layout(layer, FilterLayout::kPanels) ? integers_of(layer, "filter")[1] : depth;
    return compute::takes_pairs(graph_.device(), depth / channels, channels);
  }

  void narrow_layer(Op layer) {
    constexpr int64_t kLeastChannels = 8;  // the first layer's colours are not worth a cast
    if (keeps_weights(layer) || !weights_fit_.at(layer)) return;
    Op list = layer->operand_source(0).defining_op();
    const Value x = list->operand_source(0);
    if (!narrow_.contains(x) && !makes_pairs(layer)) {
      if (shape_of(x).back() > 0 && shape_of(x).back() < kLeastChannels) return;
      Value& cast = casts_[x];
      if (!cast) {
        cast = graph_.add_fused(list, "opencl_elementwise", {x}, attributes_of({}), {x.type()});
        store_as(cast.defining_op(), dtype_);
      }
      graph_.set_operand(list, 0, cast);
    }
    if (!takes_pairs(layer)) return narrow_constant(list, 1);
    const HostTensor pairs = compute::in_pairs(graph_.constant(list->operand_source(1)));
    graph_.set_operand(list, 1, graph_.add_constant(pairs, dtype_));
    retype_list(list);
  }

  void narrow_uniform(const Node& node) {
    for (int i = 0; i < data_operands(name_of(node.op)); ++i) {
      Op list = node.op->operand_source(i).defining_op();
      if (name_of(list) != "combine") narrow_constant(node.op, i);
      for (int j = 0; name_of(list) == "combine" && j < std::min<int64_t>(list->num_operands(), std::ssize(node.data));
           ++j)
        narrow_constant(list, j);
    }
    std::vector<pir::Type> types;
    for (const Value each : node.results) {
      retype(each, dtype_);
      types.push_back(each.type());
    }
    if (node.results[0] != node.op->result(0))
      node.op->result(0).set_type(pir::VectorType::get(node.op->ir_context(), types));
  }

  void narrow_constant(Op reader, int position) {
    const Value value = reader->operand_source(position);
    if (narrow_.contains(value) || !graph_.is_constant(value)) return;
    graph_.set_operand(reader, position, graph_.add_constant(graph_.constant(value), dtype_));
    if (reader->isa<pir::CombineOp>()) retype_list(reader);
  }

  Graph& graph_;
  DType dtype_;
  std::vector<Node> nodes_;
  std::unordered_set<Value> narrow_, needed_;
  std::unordered_map<Op, bool> weights_fit_;
  std::unordered_map<Value, Value> casts_;
};

}  // namespace

void lower_precision(Graph& graph) {
  if (graph.precision() != DType::kFloat32) Narrowing(graph).apply();
}

}  // namespace paddle_opencl::plugin
