#pragma once

#include "device/diagnostics/counters.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/kernel_factory.h"
#include "plugin/core/context.h"
#include "plugin/fallback/host_copies.h"

namespace paddle_opencl::plugin {

// Runs Paddle's CPU kernel from within one of ours, and counts that as a fallback. `Args` are exactly its parameters.
template <class... Args>
void on_host(const Context& ctx, const std::string& op, DataType dtype, Args... args) {
  ++operation(op).fallbacks;
  HostCopies copies(ctx.paddle());
  const auto moved = [&]<class Arg>(const Arg& arg) {
    if constexpr (std::is_same_v<Arg, DenseTensor>) {
      return *static_cast<Out>(copies.of(&arg));
    } else if constexpr (std::is_same_v<Arg, paddle::optional<DenseTensor>>) {
      return arg ? paddle::make_optional(*static_cast<Out>(copies.of(&*arg))) : paddle::none;
    } else if constexpr (std::is_same_v<Arg, Out>) {
      return static_cast<Out>(copies.of(arg));
    } else {
      return arg;
    }
  };
  const std::tuple<std::decay_t<Args>...> arguments{moved(args)...};
  const phi::Kernel& kernel =
      phi::KernelFactory::Instance().SelectKernel(op, {phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, dtype});
  ctx.paddle().Wait();
  std::apply(
      [&](const auto&... each) {
        kernel.GetVariadicKernelFn<void (*)(const phi::DeviceContext&, Args...)>()(
            *phi::DeviceContextPool::Instance().Get(phi::CPUPlace()), each...);
      },
      arguments);
  const auto bring_back = [&]<class Arg>(const Arg& arg) {
    if constexpr (std::is_same_v<Arg, Out>) copies.write_back(arg, false);
  };
  (bring_back(args), ...);
  ctx.paddle().Wait();
}

}  // namespace paddle_opencl::plugin
