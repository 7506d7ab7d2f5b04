#include "plugin/fusion/passes/graph.h"

#include <atomic>
#include <ranges>

#include "paddle/fluid/pir/dialect/operator/interface/infermeta.h"
#include "paddle/fluid/pir/dialect/operator/ir/op_attribute.h"
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int64_t kLargestFill = 1 << 16;
constexpr const char* kPrecision = "opencl_precision";

pir::IrContext* context() { return pir::IrContext::Instance(); }

double number_in(pir::Attribute attribute) {
  if (const auto value = attribute.dyn_cast<pir::BoolAttribute>()) return value.data() ? 1 : 0;
  if (const auto value = attribute.dyn_cast<pir::Int32Attribute>()) return value.data();
  if (const auto value = attribute.dyn_cast<pir::Int64Attribute>()) return static_cast<double>(value.data());
  if (const auto value = attribute.dyn_cast<pir::FloatAttribute>()) return value.data();
  if (const auto value = attribute.dyn_cast<pir::DoubleAttribute>()) return value.data();
  return std::numeric_limits<double>::quiet_NaN();
}

pir::Block& outermost_around(pir::Block& block) {
  pir::Block* outer = block.GetParentOp()->GetParent();
  return outer != nullptr ? outermost_around(*outer) : block;
}

bool only_reshapes(Op op) {
  const std::string name = name_of(op);
  return name == "reshape" || name == "unsqueeze" || name == "squeeze" || name == "flatten" || name == "assign";
}

}  // namespace

std::string name_of(Op op) {
  const std::string name = op != nullptr ? full_name_of(op) : "";
  const bool is_users = name.starts_with("custom_op.") && !name.starts_with("custom_op.opencl_");
  return is_users ? name : name.substr(name.find('.') + 1);
}

double number_of(Op op, const std::string& attribute) { return number_in(op->attribute(attribute)); }

std::string text_of(Op op, const std::string& attribute) {
  return op->attribute<pir::StrAttribute>(attribute).AsString();
}

Dims integers_of(Op op, const std::string& attribute) {
  Dims values;
  for (const pir::Attribute item : op->attribute<pir::ArrayAttribute>(attribute).AsVector()) {
    values.push_back(static_cast<int64_t>(number_in(item)));
  }
  return values;
}

Dims order_of(Op transposition) {
  Dims order = integers_of(transposition, "perm");
  for (int64_t& axis : order) axis = compute::normalize_axis(axis, order.size());
  return order;
}

bool is_foreign(Op op) { return name_of(op).starts_with("custom_op.") || name_of(op).starts_with("py_func"); }

bool changes_in_place(Op op) {
  const std::string name = name_of(op);
  if (name == "batch_norm_") return number_of(op, "is_test") == 0 && number_of(op, "use_global_stats") == 0;
  return (name.ends_with('_') && name != "share_data_") || name == "set_parameter";
}

bool is_float(Value value) {
  if (!value || !value.type() || !value.type().isa<pir::DenseTensorType>()) return false;
  if (value.type().dyn_cast<pir::DenseTensorType>().dims().size() < 0) return false;
  return is_float32(value) || dtype_of(value).isa<pir::Float16Type>() || dtype_of(value).isa<pir::BFloat16Type>();
}

bool is_whole(Value value) {
  if (!value || !value.type() || !value.type().isa<pir::DenseTensorType>()) return false;
  const pir::Type dtype = dtype_of(value);
  return dtype.isa<pir::Int32Type>() || dtype.isa<pir::Int64Type>() || dtype.isa<pir::BoolType>();
}

bool is_float32(Value value) { return dtype_of(value).isa<pir::Float32Type>(); }

bool has_gradient(Value value) {
  const auto stops = value ? value.attribute<pir::BoolAttribute>("stop_gradient") : nullptr;
  return stops && !stops.data();
}

void set_has_gradient(Value value, bool has) { value.set_attribute("stop_gradient", attribute(!has)); }

bool stops_gradient(Op op) {
  return !has_gradient(op->result(0)) && std::ranges::any_of(op->operands_source(), has_gradient);
}

pir::Type dtype_of(Value value) { return value.type().dyn_cast<pir::DenseTensorType>().dtype(); }

phi::DataType paddle_dtype(Value value) {
  if (is_float32(value)) return phi::DataType::FLOAT32;
  return dtype_of(value).isa<pir::Float16Type>() ? phi::DataType::FLOAT16 : phi::DataType::BFLOAT16;
}

Dims shape_of(Value value) {
  const common::DDim& dims = value.type().dyn_cast<pir::DenseTensorType>().dims();
  return {dims.Get(), dims.Get() + dims.size()};
}

pir::Type with_shape(Value value, const Dims& shape) {
  return pir::DenseTensorType::get(context(), dtype_of(value), common::DDim(shape.begin(), shape.size()));
}

pir::Type tensor_type(DType dtype, const Dims& shape) {
  pir::Type element = pir::Float32Type::get(context());
  if (dtype == DType::kFloat16) element = pir::Float16Type::get(context());
  if (dtype == DType::kBFloat16) element = pir::BFloat16Type::get(context());
  if (dtype == DType::kInt16) element = pir::Int16Type::get(context());
  if (dtype == DType::kInt8) element = pir::Int8Type::get(context());
  return pir::DenseTensorType::get(context(), element, common::DDim(shape.begin(), shape.size()));
}

void retype(Value value, DType dtype) {
  value.set_type(tensor_type(dtype, shape_of(value)));
  for (auto use = value.use_begin(); use != value.use_end(); ++use) {
    if (use->owner()->isa<pir::CombineOp>()) retype_list(use->owner());
  }
}

void retype_list(Op combine) {
  std::vector<pir::Type> types;
  for (const Value value : combine->operands_source()) types.push_back(value.type());
  combine->result(0).set_type(pir::VectorType::get(context(), types));
}

Graph::Graph(pir::Block& block, paddle::framework::Scope& parameters, const Capabilities& device)
    : Graph(block, device) {
  parameters_ = &parameters;
}

Graph::Graph(pir::Block& block, const Capabilities& device)
    : block_(block), outermost_(outermost_around(block)), device_(&device) {
  outermost_.Walk([&](Op op) {
    if (op->isa<pir::ParameterOp>()) ++parameter_ops_[text_of(op, "parameter_name")];
  });
}

DType Graph::precision() const {
  Op module = outermost_.GetParentOp();
  const auto asked =
      module->HasAttribute(kPrecision) ? static_cast<DType>(number_of(module, kPrecision)) : DType::kFloat32;
  const bool gains = !device_->cpu_style() || (asked == DType::kBFloat16 && device_->has_bfloat16_dots());
  return gains ? asked : DType::kFloat32;
}

void Graph::set_precision(DType dtype) {
  outermost_.GetParentOp()->set_attribute(kPrecision, attribute(static_cast<int>(dtype)));
}

bool Graph::is_constant(Value value) const {
  if (!is_float(value) || !is_stable(value) || value.defining_op() == nullptr) return false;
  const Dims shape = shape_of(value);
  if (std::ranges::any_of(shape, [](int64_t size) { return size <= 0; })) return false;
  Op source = value.defining_op();
  if (name_of(source) == "full")
    return compute::product(shape) <= kLargestFill && !std::isnan(number_of(source, "value"));
  return (source->isa<pir::ParameterOp>() && !is_for_training()) ||
         (only_reshapes(source) && is_constant(source->operand_source(0)));
}

bool gives_only_one(Op op) {
  return std::ranges::all_of(op->results() | std::views::drop(1), [](Value result) { return result.use_empty(); });
}

Op producer(Value value, std::string_view name) {
  Op op = is_float(value) ? value.defining_op() : nullptr;
  return name_of(op) == name && !stops_gradient(op) && gives_only_one(op) ? op : nullptr;
}

Op only_reader(Value value) {
  Op reader = value.HasOneUse() ? value.first_use().owner() : nullptr;
  return reader != nullptr && value.defining_op() != nullptr && reader->GetParent() == value.defining_op()->GetParent()
             ? reader
             : nullptr;
}

int channel_axis(Op op, int rank) {
  const std::string format = text_of(op, op->HasAttribute("data_format") ? "data_format" : "data_layout");
  return format.ends_with('C') || rank < 2 ? rank - 1 : 1;
}

std::vector<Op> Graph::ops() const {
  std::vector<Op> all;
  for (pir::Operation& op : block_) all.push_back(&op);
  return all;
}

std::vector<Op> Graph::all_named(std::string_view name) const {
  std::vector<Op> found;
  block_.Walk([&](Op op) {
    if (name_of(op) == name) found.push_back(op);
  });
  return found;
}

HostTensor Graph::constant(Value value) const {
  Op source = value.defining_op();
  HostTensor result{.shape = shape_of(value)};
  const int64_t size = compute::product(result.shape);
  if (only_reshapes(source)) {
    result.values = constant(source->operand_source(0)).values;
  } else if (source->isa<pir::ParameterOp>()) {
    paddle::Tensor tensor(
        std::make_shared<phi::DenseTensor>(GetVariableTensor(*parameters_, text_of(source, "parameter_name"))));
    if (!tensor.is_cpu()) tensor = tensor.copy_to(phi::CPUPlace(), true);
    if (tensor.dtype() != phi::DataType::FLOAT32) tensor = tensor.cast(phi::DataType::FLOAT32);
    result.values.assign(tensor.data<float>(), tensor.data<float>() + tensor.numel());
  } else {
    const auto number = static_cast<float>(number_of(source, "value"));
    const float narrow = paddle_dtype(value) == phi::DataType::FLOAT16
                             ? static_cast<float>(phi::dtype::float16(number))
                             : static_cast<float>(phi::dtype::bfloat16(number));
    result.values.assign(size, is_float32(value) ? number : narrow);
  }
  require(std::ssize(result.values) == size, "a parameter of shape {} has {} values", result.shape,
          result.values.size());
  return result;
}

Value Graph::add_constant(const HostTensor& tensor, Value like) {
  return add_constant(tensor, plugin::dtype_of(paddle_dtype(like)));
}

Value Graph::add_constant(const HostTensor& tensor, DType dtype) {
  static std::atomic<int64_t> made;
  std::string name;
  // A model that another process has saved may have such names.
  while (name.empty() || parameter_ops_.contains(name)) name = fmt::format("opencl_constant_{}", made++);
  paddle::Tensor values = paddle::experimental::empty(std::vector(tensor.shape.begin(), tensor.shape.end()));
  std::ranges::copy(tensor.values, values.data<float>());
  if (dtype != DType::kFloat32) values = values.cast(paddle_type(dtype));
  SetVariable(parameters_, *static_cast<phi::DenseTensor*>(values.impl().get()), name);
  pir::Builder builder(context(), &outermost_, outermost_.begin());
  Op parameter = builder.Build<pir::ParameterOp>(name, tensor_type(dtype, tensor.shape));
  parameter->set_attribute("persistable", builder.array_attr({builder.bool_attr(true)}));
  return parameter->result(0);
}

Value Graph::add(Op place, const std::string& name, const std::vector<Value>& inputs,
                 const pir::AttributeMap& attributes, pir::Type type) {
  pir::Builder builder(context(), &block_);
  builder.set_insertion_point(place);
  return builder.Build(inputs, attributes, {type}, context()->GetRegisteredOpInfo(name))->result(0);
}

Value Graph::add(Op place, const std::string& name, const std::vector<Value>& inputs, pir::AttributeMap attributes) {
  const pir::OpInfo info = context()->GetRegisteredOpInfo(name);
  const auto types =
      info.GetInterfaceImpl<paddle::dialect::InferMetaInterface>()->infer_meta_by_value_(inputs, &attributes);
  pir::Builder builder(context(), &block_);
  builder.set_insertion_point(place);
  Op op = builder.Build(inputs, attributes, types, info);
  for (const Value result : op->results()) set_has_gradient(result, std::ranges::any_of(inputs, has_gradient));
  return op->result(0);
}

Value Graph::add_number(Op place, double number) {
  namespace dialect = paddle::dialect;
  return add(place, "pd_op.full", {},
             {{"shape", dialect::IntArrayAttribute::get(context(), phi::IntArray({1}))},
              {"value", pir::DoubleAttribute::get(context(), number)},
              {"dtype", dialect::DataTypeAttribute::get(context(), phi::DataType::FLOAT32)},
              {"place", dialect::PlaceAttribute::get(context(), phi::CPUPlace())}},
             tensor_type(DType::kFloat32, {1}));
}

Value Graph::add_list(Op place, const std::vector<Value>& tensors) {
  pir::Builder builder(context(), &block_);
  builder.set_insertion_point(place);
  return builder.Build<pir::CombineOp>(tensors).out();
}

Value Graph::add_fused(Op place, const std::string& name, const std::vector<Value>& tensors,
                       const pir::AttributeMap& attributes, const std::vector<pir::Type>& types) {
  pir::Builder builder(context(), &block_);
  builder.set_insertion_point(place);
  return builder
      .Build({add_list(place, tensors)}, attributes, types, context()->GetRegisteredOpInfo("custom_op." + name))
      ->result(0);
}

std::vector<Value> Graph::add_split(Op place, Value list) {
  pir::Builder builder(context(), &block_);
  builder.set_insertion_point(place);
  return builder.Build<pir::SplitOp>(list).outputs();
}

void Graph::remove_if_unread(Op op) {
  if (op == nullptr || !has(op) || !op->use_empty()) return;
  if (op->GetParent() != &block_ && op->GetParent() != &outermost_) return;
  if (is_for_training() && op->isa<pir::ParameterOp>()) return;  // to_static looks each up by name
  removed_.insert(op);
  if (op->isa<pir::ParameterOp>()) {
    const std::string name = text_of(op, "parameter_name");
    if (--parameter_ops_[name] <= 0) parameters_->EraseVars({name});
  }
  for (uint32_t i = 0; i < op->num_operands(); ++i) set_operand(op, static_cast<int>(i), nullptr);
}

void Graph::replace(Op op, Value with) {
  op->result(0).ReplaceAllUsesWith(with);
  remove_if_unread(op);
}

void Graph::set_operand(Op op, int position, Value value) {
  const Value old = op->operand_source(position);
  op->operand(position).set_source(value);
  Op source = old ? old.defining_op() : nullptr;
  const std::string name = name_of(source);
  if (source != nullptr && !changes_in_place(source) && name != "feed" && name != "data" && source->num_regions() == 0)
    remove_if_unread(source);
}

void Graph::sweep() {
  for (Op op : std::exchange(removed_, {})) op->Erase();
}

pir::Attribute attribute(bool value) { return pir::BoolAttribute::get(context(), value); }
pir::Attribute attribute(int value) { return pir::Int32Attribute::get(context(), value); }
pir::Attribute attribute(int64_t value) { return pir::Int64Attribute::get(context(), value); }
pir::Attribute attribute(float value) { return pir::FloatAttribute::get(context(), value); }
pir::Attribute attribute(const std::string& value) { return pir::StrAttribute::get(context(), value); }

}  // namespace paddle_opencl::plugin
