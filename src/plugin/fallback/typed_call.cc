#include "plugin/fallback/typed_call.h"

#include <ffi.h>

#include <map>
#include <typeindex>

#include "paddle/phi/core/selected_rows.h"
#include "paddle/phi/core/sparse_coo_tensor.h"
#include "paddle/phi/core/sparse_csr_tensor.h"
#include "paddle/phi/core/tensor_array.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {
namespace {

using phi::KernelContext;

// How an argument is passed, and how it gets into a KernelContext.
struct Parameter {
  ffi_type* type;
  void (*pack)(KernelContext& call, void* argument);
};

template <class Tensor>
void pack_input(KernelContext& call, const Tensor& tensor) {
  call.EmplaceBackInput(&tensor);
}
template <class Tensor>
void pack_input(KernelContext& call, const std::vector<const Tensor*>& tensors) {
  call.EmplaceBackInputs({tensors.begin(), tensors.end()});
}
template <class Tensors>
void pack_input(KernelContext& call, const paddle::optional<Tensors>& tensors) {
  if (tensors) {
    pack_input(call, *tensors);
  } else {
    call.EmplaceBackInput(nullptr);
  }
}

// References, and vectors that are passed by value, arrive as pointers.
template <class T>
T* pointer_in(void* argument) {
  return *static_cast<T**>(argument);
}

template <class T>
std::pair<std::type_index, Parameter> input() {
  return {typeid(T), {&ffi_type_pointer, [](KernelContext& call, void* at) { pack_input(call, *pointer_in<T>(at)); }}};
}

template <class T>
std::pair<std::type_index, Parameter> output() {
  return {typeid(T*),
          {&ffi_type_pointer, [](KernelContext& call, void* at) { call.EmplaceBackOutput(pointer_in<T>(at)); }}};
}

void pack_outputs(KernelContext& call, void* argument) {
  const Outs& outputs = *pointer_in<Outs>(argument);
  call.EmplaceBackOutputs({outputs.begin(), outputs.end()});
}

template <class... Tensors>
std::map<std::type_index, Parameter> tensor_parameters() {
  return {input<Tensors>()...,
          input<paddle::optional<Tensors>>()...,
          input<std::vector<const Tensors*>>()...,
          output<Tensors>()...,
          input<std::vector<const phi::TensorBase*>>(),
          input<paddle::optional<std::vector<const DenseTensor*>>>(),
          {typeid(Outs), {&ffi_type_pointer, pack_outputs}}};
}

template <class T>
Parameter by_value(ffi_type& type) {
  return {&type, [](KernelContext& call, void* at) { call.EmplaceBackAttr(*static_cast<T*>(at)); }};
}

template <class T>
Parameter by_reference() {
  return {&ffi_type_pointer, [](KernelContext& call, void* at) { call.EmplaceBackAttr(*pointer_in<T>(at)); }};
}

std::map<phi::AttributeType, Parameter> attribute_parameters() {
  using enum phi::AttributeType;
  static_assert(sizeof(DataType) == sizeof(int) && sizeof(phi::DataLayout) == sizeof(int));
  return {{BOOL, by_value<bool>(ffi_type_uint8)},
          {INT32, by_value<int>(ffi_type_sint32)},
          {INT64, by_value<int64_t>(ffi_type_sint64)},
          {FLOAT32, by_value<float>(ffi_type_float)},
          {FLOAT64, by_value<double>(ffi_type_double)},
          {DATA_TYPE, by_value<DataType>(ffi_type_sint32)},
          {DATA_LAYOUT, by_value<phi::DataLayout>(ffi_type_sint32)},
          {STRING, by_reference<std::string>()},
          {BOOLS, by_reference<std::vector<bool>>()},
          {INT32S, by_reference<std::vector<int>>()},
          {INT64S, by_reference<std::vector<int64_t>>()},
          {FLOAT32S, by_reference<std::vector<float>>()},
          {FLOAT64S, by_reference<std::vector<double>>()},
          {STRINGS, by_reference<std::vector<std::string>>()},
          {SCALAR, by_reference<Scalar>()},
          {SCALARS, by_reference<std::vector<Scalar>>()},
          {INT_ARRAY, by_reference<IntArray>()}};
}

struct TypedCall {
  std::vector<Parameter> parameters;  // after the device's context
  std::vector<ffi_type*> types{&ffi_type_pointer};
  std::function<void(KernelContext*)> body;
  ffi_cif interface{};  // NOLINT(bugprone-invalid-enum-default-initialization): ffi_prep_cif fills it

  // Returns whether all are in the table.
  bool add(const auto& definitions, const auto& table) {
    return std::ranges::all_of(definitions, [&](const auto& definition) {
      const auto found = table.find(definition.type_index);
      if (found == table.end()) return false;
      parameters.push_back(found->second);
      types.push_back(found->second.type);
      return true;
    });
  }

  static void receive(ffi_cif* /*interface*/, void* /*result*/, void** arguments, void* self) {
    const auto& typed = *static_cast<const TypedCall*>(self);
    KernelContext call(pointer_in<phi::DeviceContext>(arguments[0]));
    for (size_t i = 0; i < typed.parameters.size(); ++i) typed.parameters[i].pack(call, arguments[i + 1]);
    typed.body(&call);
  }
};

}  // namespace

void* make_typed_call(const phi::KernelArgsDef& signature, std::function<void(KernelContext*)> body) {
  static const auto kTensors =
      tensor_parameters<DenseTensor, phi::SelectedRows, phi::SparseCooTensor, phi::SparseCsrTensor, phi::TensorArray>();
  static const auto kAttributes = attribute_parameters();
  static auto& all = *new std::vector<std::unique_ptr<TypedCall>>;
  auto typed = std::make_unique<TypedCall>(TypedCall{.body = std::move(body)});
  if (!typed->add(signature.input_defs(), kTensors) || !typed->add(signature.attribute_defs(), kAttributes) ||
      !typed->add(signature.output_defs(), kTensors)) {
    return nullptr;
  }
  void* function = nullptr;
  auto* closure = static_cast<ffi_closure*>(ffi_closure_alloc(sizeof(ffi_closure), &function));
  if (closure == nullptr ||
      ffi_prep_cif(&typed->interface, FFI_DEFAULT_ABI, typed->types.size(), &ffi_type_void, typed->types.data()) !=
          FFI_OK ||
      ffi_prep_closure_loc(closure, &typed->interface, TypedCall::receive, typed.get(), function) != FFI_OK) {
    fail(ErrorKind::kUnavailable, "libffi could not make a function");
  }
  all.push_back(std::move(typed));
  return function;
}

}  // namespace paddle_opencl::plugin
