#include "plugin/fallback/fallback.h"

#include "compute/core/memo.h"
#include "device/settings.h"
#include "device/stream/recording.h"
#include "paddle/common/flags.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/custom_kernel.h"
#include "plugin/core/registry.h"
#include "plugin/fallback/host_copies.h"
#include "plugin/fallback/typed_call.h"

COMMON_DECLARE_bool(enable_api_kernel_fallback);

namespace paddle_opencl::plugin {
namespace {

using phi::Backend;
using phi::KernelContext;

// These belong on the host, or talk to other ranks by the kind of device.
constexpr std::string_view kLeftToPaddle =
    "assert c_scatter data decode_jpeg depend fetch fetch_array fetch_barrier full_int_array load load_sr "
    "nop onednn_to_paddle_layout p_recv p_recv_array p_send p_send_array partial_allgather partial_recv partial_send "
    "read_file save save_combine_tensor save_sr seed shadow_output";

bool warns() {
  static const bool kWarns = is_switched_on(kWarnVariable, true);
  return kWarns;
}

struct Fallback {
  std::string name;
  DataType dtype;

  const phi::Kernel& cpu_kernel() const {
    return phi::KernelFactory::Instance().SelectKernel(name, {Backend::CPU, phi::DataLayout::ALL_LAYOUT, dtype});
  }

  void count() const {
    if (operation(name).fallbacks++ > 0 || !warns()) return;
    fmt::print(stderr,
               "paddle-opencl: warning: {} has no OpenCL kernel for {}, and falls back to the CPU. {}=0 silences "
               "this.\n",
               name, phi::DataTypeToString(dtype), kWarnVariable);
  }

  void run_on_host(KernelContext& call) const {
    const auto& device = call.GetDeviceContext<phi::CustomContext>();
    if (device.GetPlace().GetDeviceType() == kDeviceType) count();
    const phi::Kernel& kernel = cpu_kernel();
    const auto& outputs = kernel.args_def().output_defs();
    HostCopies copies(device);
    KernelContext on_host = call;
    on_host.SetDeviceContext(phi::DeviceContextPool::Instance().Get(phi::CPUPlace()));
    on_host.ClearInputOutput();
    for (size_t i = 0; i < call.InputsSize(); ++i)
      on_host.EmplaceBackInputWithoutSetRange(copies.of(call.MutableInputAt(i)));
    for (size_t i = 0; i < call.OutputsSize(); ++i)
      on_host.EmplaceBackOutputWithoutSetRange(copies.of(call.MutableOutputAt(i)));
    for (size_t i = 0; i < kernel.args_def().input_defs().size(); ++i)
      on_host.AssignInputRange(std::pair(call.InputRangeAt(i)), i);
    for (size_t i = 0; i < outputs.size(); ++i) on_host.AssignOutputRange(std::pair(call.OutputRangeAt(i)), i);
    device.Wait();
    kernel(&on_host);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto [first, end] = call.OutputRangeAt(i);
      for (int at = first; at < end; ++at)
        copies.write_back(call.MutableOutputAt(at), outputs[i].backend == Backend::UNDEFINED);
    }
    device.Wait();
  }

  // Graphs ignore Paddle's flag, as they do on other devices.
  void run(KernelContext* call, bool eager) const {
    if (eager && !FLAGS_enable_api_kernel_fallback) {
      PADDLE_THROW(common::errors::NotFound(
          "The kernel `%s` is not registered for %s on this device, and FLAGS_enable_api_kernel_fallback is off.", name,
          phi::DataTypeToString(dtype)));
    }
    try {
      const Device& device = stream_of(call->GetDeviceContext<phi::CustomContext>()).device();
      if (const auto recorder = Recorder::active(device)) recorder->interrupt("an op that runs on the host");
      run_on_host(*call);
    } catch (...) {
      rethrow_for_paddle(name);
    }
  }
};

// Nothing if it has arguments that cannot be on a device, such as strings.
std::optional<phi::Kernel> kernel_for(const Fallback& fallback, const phi::Kernel& model) {
  // Paddle calls the kernels of paddle.sparse in the same way in both modes.
  const auto is_sparse = [](const phi::TensorArgDef& tensor) {
    const std::type_index type = tensor.type_index;
    return type == typeid(const phi::SparseCooTensor&) || type == typeid(const phi::SparseCsrTensor&) ||
           type == typeid(phi::SparseCooTensor*) || type == typeid(phi::SparseCsrTensor*);
  };
  const bool sparse = std::ranges::any_of(model.args_def().input_defs(), is_sparse) ||
                      std::ranges::any_of(model.args_def().output_defs(), is_sparse);
  void* typed = make_typed_call(model.args_def(), [=](KernelContext* call) { fallback.run(call, true); });
  if (typed == nullptr) return std::nullopt;
  phi::Kernel kernel([=](KernelContext* call) { fallback.run(call, sparse); }, typed);
  kernel.get_kerneltype_forvar_fn_ = model.get_kerneltype_forvar_fn_;
  phi::KernelArgsDef& arguments = *kernel.mutable_args_def() = model.args_def();
  const auto to_device = [](phi::TensorArgDef& tensor) {
    if (tensor.backend == Backend::CPU) tensor.SetBackend(Backend::CUSTOM);
  };
  std::ranges::for_each(arguments.input_defs(), to_device);
  std::ranges::for_each(arguments.output_defs(), to_device);
  return kernel;
}

}  // namespace

void* fallback_function(const std::string& op, DataType dtype) {
  return compute::memoized(std::pair(op, dtype), [&] {
    const Fallback fallback{.name = op, .dtype = dtype};
    return make_typed_call(fallback.cpu_kernel().args_def(), [=](KernelContext* call) { fallback.run(call, false); });
  });
}

// Fallback kernels go under the backend CUSTOM, which Paddle tries after the device's own and before the CPU. So lists
// of Paddle's registry do not show them as OpenCL kernels.
std::string add_fallbacks() {
  warns();  // so that a bad value is named now
  const std::vector<std::string_view> left = split(kLeftToPaddle, " ");
  const Backend ours = paddle::experimental::StringToBackend(kDeviceType);
  phi::CustomKernelMap& added = phi::CustomKernelMap::Instance();
  std::string table;
  for (const auto& [name, kernels] : phi::KernelFactory::Instance().kernels()) {
    if (std::ranges::count(left, name) > 0) continue;
    std::vector<std::string> dtypes;
    for (const auto& [key, model] : kernels) {
      const phi::KernelKey generic(Backend::CUSTOM, key.layout(), key.dtype());
      const auto on_device = added.GetMap().find(name);
      if (key.backend() != Backend::CPU || key.layout() != phi::DataLayout::ALL_LAYOUT ||
          model.GetKernelRegisteredType() != phi::KernelRegisteredType::FUNCTION || kernels.count(generic) > 0 ||
          (on_device != added.GetMap().end() && on_device->second.count({ours, key.layout(), key.dtype()}) > 0)) {
        continue;
      }
      if (const auto kernel = kernel_for({.name = name, .dtype = key.dtype()}, model)) {
        added.RegisterCustomKernel(name, generic, *kernel);
        dtypes.push_back(phi::DataTypeToString(key.dtype()));
      }
    }
    if (!dtypes.empty()) table += fmt::format("{}\t{}\n", name, fmt::join(dtypes, ","));
  }
  return table;
}

}  // namespace paddle_opencl::plugin
