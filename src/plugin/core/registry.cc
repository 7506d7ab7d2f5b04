#include "plugin/core/registry.h"

#include "paddle/phi/core/custom_kernel.h"

namespace paddle_opencl::plugin {
namespace {

using KeyedKernel = std::pair<phi::KernelKey, phi::Kernel>;

// Paddle's CPU kernel for a dtype, or else for another, float32 first.
const KeyedKernel* cpu_model(const std::string& op, DataType dtype) {
  const auto& all = phi::KernelFactory::Instance().kernels();
  const auto kernels = all.find(op);
  if (kernels == all.end()) return nullptr;
  const auto rank = [&](const KeyedKernel& each) {
    return std::tuple(each.first.dtype() != dtype, each.first.dtype() != DataType::FLOAT32, each.first.dtype());
  };
  const KeyedKernel* best = nullptr;
  for (const KeyedKernel& each : kernels->second) {
    if (each.first.backend() != phi::Backend::CPU || each.first.layout() == phi::DataLayout::STRIDED) continue;
    if (best == nullptr || rank(each) < rank(*best)) best = &each;
  }
  return best;
}

// The CPU kernel knows which arguments have a dtype of their own, and which may stay on the host.
template <class Definitions>
void copy_exceptions(const Definitions& model, DataType model_dtype, Definitions& ours) {
  for (size_t i = 0; i < std::min(model.size(), ours.size()); ++i) {
    if (model[i].dtype != model_dtype) ours[i].SetDataType(model[i].dtype);
    if (model[i].layout == phi::DataLayout::SPARSE_COO || model[i].layout == phi::DataLayout::SPARSE_CSR)
      ours[i].SetDataLayout(model[i].layout);
    if (model[i].backend == phi::Backend::ALL_BACKEND) ours[i].SetBackend(phi::Backend::ALL_BACKEND);
  }
}

std::string signature(const phi::KernelArgsDef& arguments) {
  std::string text;
  for (const auto& input : arguments.input_defs()) text += fmt::format("{} ", input.type_index.name());
  for (const auto& attribute : arguments.attribute_defs())
    text += fmt::format("{} ", static_cast<int>(attribute.type_index));
  for (const auto& output : arguments.output_defs()) text += fmt::format("{} ", output.type_index.name());
  return text;
}

}  // namespace

void Registry::add(std::string_view op, phi::DataLayout layout, DTypes dtypes, const KernelOptions& options,
                   const phi::Kernel& blank, phi::KernelArgsParseFn parse) {
  if (form_of(op).unserved) return;
  const std::string name(op);
  std::vector<std::string_view> dtype_names;
  std::string signatures;
  for (int bit = 0; bit < std::numeric_limits<DTypes>::digits; ++bit) {
    if ((dtypes >> bit & 1U) == 0) continue;
    const auto dtype = static_cast<DataType>(bit);
    if (!has_kernels_for(dtype)) continue;
    const phi::KernelKey key(paddle::experimental::StringToBackend(kDeviceType), layout, dtype);
    phi::Kernel kernel = blank;
    phi::KernelArgsDef& arguments = *kernel.mutable_args_def();
    parse({key.backend(), phi::DataLayout::ALL_LAYOUT, dtype}, &arguments);
    const KeyedKernel* model = cpu_model(name, dtype);
    if (model != nullptr) {
      copy_exceptions(model->second.args_def().input_defs(), model->first.dtype(), arguments.input_defs());
      copy_exceptions(model->second.args_def().output_defs(), model->first.dtype(), arguments.output_defs());
    }
    for (const int i : options.host_inputs) kernel.InputAt(i).SetBackend(phi::Backend::ALL_BACKEND);
    for (const int i : options.host_outputs) kernel.OutputAt(i).SetBackend(phi::Backend::UNDEFINED);
    for (auto& input : arguments.input_defs()) {
      if (options.mixed_dtypes) input.SetDataType(DataType::UNDEFINED);
    }
    if (model == nullptr || signature(arguments) == signature(model->second.args_def()))
      phi::CustomKernelMap::Instance().RegisterCustomKernel(name, key, kernel);
    dtype_names.push_back(info(dtype_of(dtype)).name);
    if (signatures.empty()) {
      signatures = signature(arguments) + "\t" + (model != nullptr ? signature(model->second.args_def()) : "");
    }
  }
  if (layout == phi::DataLayout::STRIDED) return;
  table_ += fmt::format("{}\t{}\t{}\n", op, fmt::join(dtype_names, ","), signatures);
}

}  // namespace paddle_opencl::plugin
