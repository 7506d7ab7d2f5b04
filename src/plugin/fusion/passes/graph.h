#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compute/core/host_tensor.h"
#include "device/driver/capabilities.h"
#include "paddle/phi/common/data_type.h"
#include "paddle/pir/include/core/builder.h"
#include "paddle/pir/include/core/builtin_attribute.h"
#include "paddle/pir/include/core/builtin_type.h"
#include "paddle/pir/include/core/operation.h"
#include "plugin/fusion/passes/aliases.h"
#include "plugin/paddle_private/scope.h"

namespace paddle_opencl::plugin {

using compute::Dims;
using compute::DType;
using compute::HostTensor;
using Op = pir::Operation*;
using pir::Value;

// Ops go by their names without a dialect: "conv2d".
std::string name_of(Op op);
double number_of(Op op, const std::string& attribute);  // a bool too
std::string text_of(Op op, const std::string& attribute);
Dims integers_of(Op op, const std::string& attribute);
// A transposition's axes, counted from the front.
Dims order_of(Op transposition);

// The attribute of a constant that has to stay on the host.
inline constexpr const char* kOnHost = "opencl_on_host";

// The code of such an op is unknown, so it may return or change whatever it is given.
bool is_foreign(Op op);
bool changes_in_place(Op op);
inline Op after(Op op) { return &*std::next(pir::Block::Iterator(*op)); }

// Whether it is a dense tensor of float32 or a 16-bit float, which are what the passes change.
bool is_float(Value value);
bool is_float32(Value value);
// Whether it is a dense tensor of int32, int64 or bool.
bool is_whole(Value value);
bool has_gradient(Value value);
void set_has_gradient(Value value, bool has);
// Whether the user has stopped the gradient at an op's result.
bool stops_gradient(Op op);
pir::Type dtype_of(Value value);
phi::DataType paddle_dtype(Value value);  // of a float
Dims shape_of(Value value);               // -1 where it is not known
pir::Type with_shape(Value value, const Dims& shape);
// These take float32, the 16-bit floats, int16 and int8.
pir::Type tensor_type(DType dtype, const Dims& shape);
// Changes the type of a value, and of each list that is made of it.
void retype(Value value, DType dtype);
void retype_list(Op combine);

// Whether only its first result is read.
bool gives_only_one(Op op);
// The op that makes a float, if it has this name, passes gradients on, and has no other result that is read.
Op producer(Value value, std::string_view name);

// Null unless exactly one op reads it, in its own block. A fetch is a reader.
Op only_reader(Value value);
// The channel axis of an op with a data format.
int channel_axis(Op op, int rank);

// A predictor's program with its parameters, or one for training, whose parameters are no constants. A pass changes
// one of its blocks: the outermost, or that of a loop or a branch.
class Graph {
 public:
  Graph(pir::Block& block, paddle::framework::Scope& parameters, const Capabilities& device);
  Graph(pir::Block& block, const Capabilities& device);

  bool is_for_training() const { return parameters_ == nullptr; }
  const Capabilities& device() const { return *device_; }
  // That the user has asked of a predictor. A CPU keeps float32, as its conversions would cost more than they save.
  DType precision() const;
  void set_precision(DType dtype);
  std::vector<Op> ops() const;
  // Within loops and branches too.
  std::vector<Op> all_named(std::string_view name) const;

  // As they were before the pass.
  const Aliases& aliases() const { return aliases_; }
  // Within a loop or a branch, the order of writes and reads is not known.
  bool is_stable(Value value) const {
    return &block_ == &outermost_ ? aliases_.is_stable(value) : !aliases_.is_written(value);
  }
  bool is_made_here(Value value) const {
    return value.defining_op() != nullptr && value.defining_op()->GetParent() == &block_;
  }
  bool is_constant(Value value) const;
  // A value's `producer`, if a pass may absorb it: the value has one reader, and nothing writes it.
  Op absorbable(Value value, std::string_view name) const {
    return value.HasOneUse() && is_stable(value) ? producer(value, name) : nullptr;
  }

  HostTensor constant(Value value) const;
  // With the dtype of `like`.
  Value add_constant(const HostTensor& tensor, Value like);
  Value add_constant(const HostTensor& tensor, DType dtype);
  // Before `place`. `name` has its dialect.
  Value add(Op place, const std::string& name, const std::vector<Value>& inputs, const pir::AttributeMap& attributes,
            pir::Type type);
  // The same, with the results that Paddle infers. They have a gradient if an input has one. It returns the first.
  Value add(Op place, const std::string& name, const std::vector<Value>& inputs, pir::AttributeMap attributes);
  // An operand that stands for an attribute, and so lies on the host.
  Value add_number(Op place, double number);
  Value add_list(Op place, const std::vector<Value>& tensors);
  // One of the operators in fusion/ops. It returns the first result.
  Value add_fused(Op place, const std::string& name, const std::vector<Value>& tensors,
                  const pir::AttributeMap& attributes, const std::vector<pir::Type>& types);

  // The members of a list that an op makes.
  std::vector<Value> add_split(Op place, Value list);

  // Removes an op whose results are not read, and then what only it read.
  void remove_if_unread(Op op);
  void replace(Op op, Value with);
  void set_operand(Op op, int position, Value value);
  bool has(Op op) const { return !removed_.contains(op); }
  // Ops are only marked until this is called, so that a list of them stays valid.
  void sweep();

 private:
  pir::Block& block_;
  pir::Block& outermost_;
  paddle::framework::Scope* parameters_ = nullptr;
  const Capabilities* device_;
  std::unordered_set<Op> removed_;
  Aliases aliases_{outermost_};
  std::unordered_map<std::string, int> parameter_ops_;  // how many name each
};

pir::Attribute attribute(bool value);
pir::Attribute attribute(int value);
pir::Attribute attribute(int64_t value);
pir::Attribute attribute(float value);
pir::Attribute attribute(const std::string& value);
template <std::ranges::range List>
pir::Attribute list_attribute(const List& values) {
  std::vector<pir::Attribute> items;
  items.reserve(values.size());
  for (const auto& value : values) items.push_back(attribute(value));
  return pir::ArrayAttribute::get(pir::IrContext::Instance(), items);
}

}  // namespace paddle_opencl::plugin
