#pragma once

// How the supported releases of Paddle differ, in C++. Kernels are written for the newest.

#include <array>
#include <string_view>
#include <tuple>

#include "plugin/core/context.h"

// NOLINTNEXTLINE(modernize-macro-to-enum): device_ext.h has no types for graphs before that
#define PADDLE_HAS_GRAPHS (PADDLE_OPENCL_PADDLE_RELEASE >= 30300)

namespace paddle_opencl::plugin {

// How a kernel was before a release.
struct Older {
  bool narrower = false;  // its double and int64_t attributes were float and int
  size_t fewer = 0;       // it lacked this many of its last attributes, which are then off
  bool unserved = false;  // it differed in more, and gets no kernel
  friend bool operator==(const Older&, const Older&) = default;
};

struct Change {
  int release;
  std::string_view kernel;  // with its gradients
  Older before;
};

inline constexpr auto kChanges = std::to_array<Change>({
    {30300, "bicubic_interp", {.narrower = true}},
    {30300, "bilinear_interp", {.narrower = true}},
    {30300, "eig_grad", {.unserved = true}},
    {30300, "flash_attn_v3_varlen", {.unserved = true}},
    {30300, "flashmask_attention_v2", {.unserved = true}},
    {30300, "leaky_relu", {.narrower = true}},
    {30300, "linear_interp", {.narrower = true}},
    {30300, "logit", {.narrower = true}},
    {30300, "nearest_interp", {.narrower = true}},
    {30300, "pad3d", {.narrower = true}},
    {30300, "rms_norm", {.unserved = true}},
    {30300, "softplus", {.narrower = true}},
    {30300, "top_p_sampling", {.narrower = true}},
    {30300, "trilinear_interp", {.narrower = true}},
    {30301, "fp8_quant_blockwise", {.fewer = 1}},
    {30301, "group_norm", {.narrower = true}},
    {30301, "linear_v2", {.unserved = true}},
    {30301, "moe_permute", {.fewer = 3}},
    {30301, "moe_unpermute", {.fewer = 1}},
});

constexpr Older form_of(std::string_view kernel) {
  for (const auto& [release, name, before] : kChanges) {
    if (PADDLE_OPENCL_PADDLE_RELEASE >= release || !kernel.starts_with(name)) continue;
    const std::string_view rest = kernel.substr(name.size());
    if (rest.empty() || rest == "_grad" || rest == "_double_grad") return before;
  }
  return {};
}

// `import paddle` lists every kernel's dtypes, and failed on the wider unsigned ones.
constexpr bool has_kernels_for(DataType dtype) {
  return PADDLE_OPENCL_PADDLE_RELEASE >= 30300 ||
         (dtype != DataType::UINT16 && dtype != DataType::UINT32 && dtype != DataType::UINT64);
}

namespace older {

template <class T>
struct Narrowed {
  using Type = T;
  static T widen(T value) { return value; }
};
template <>
struct Narrowed<double> {
  using Type = float;
  static double widen(float value) { return value; }
};
template <>
struct Narrowed<int64_t> {
  using Type = int;
  static int64_t widen(int value) { return value; }
};
template <>
struct Narrowed<const std::vector<double>&> {
  using Type = const std::vector<float>&;
  static std::vector<double> widen(Type values) { return {values.begin(), values.end()}; }
};

template <auto Function, class... Args>
struct WithNarrower {
  static void run(const Context& ctx, Narrowed<Args>::Type... args) { Function(ctx, Narrowed<Args>::widen(args)...); }
};

template <class T>
constexpr T kOff = std::is_same_v<T, bool> ? T(0) : T(-1);

// The sequences number the arguments before those that are left out, those, and the outputs.
template <auto Function, class Args, class Kept, class Left, class Outputs>
struct WithFewer;
template <auto Function, class Args, size_t... Kept, size_t... Left, size_t... Outputs>
struct WithFewer<Function, Args, std::index_sequence<Kept...>, std::index_sequence<Left...>,
                 std::index_sequence<Outputs...>> {
  template <size_t Position>
  using At = std::tuple_element_t<Position, Args>;

  static void run(const Context& ctx, At<Kept>... kept, At<sizeof...(Kept) + sizeof...(Left) + Outputs>... outputs) {
    Function(ctx, kept..., kOff<At<sizeof...(Kept) + Left>>..., outputs...);
  }
};

template <Older Form, auto Function, class... Args>
constexpr auto adapt(void (* /*function*/)(const Context&, Args...)) {
  constexpr size_t kOutputs = (0 + ... + std::is_same_v<Args, Out>);
  using std::make_index_sequence;
  if constexpr (Form.narrower) {
    return &WithNarrower<Function, Args...>::run;
  } else if constexpr (Form.fewer > 0) {
    return &WithFewer<Function, std::tuple<Args...>, make_index_sequence<sizeof...(Args) - kOutputs - Form.fewer>,
                      make_index_sequence<Form.fewer>, make_index_sequence<kOutputs>>::run;
  } else {
    return Function;
  }
}

}  // namespace older

// A kernel's function with the arguments that this Paddle passes.
template <Older Form, auto Function>
inline constexpr auto kAdapted = older::adapt<Form, Function>(Function);

}  // namespace paddle_opencl::plugin
