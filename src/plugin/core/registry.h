#pragma once

#include <algorithm>
#include <string>

#include "paddle/phi/core/kernel_registry.h"
#include "plugin/core/attempts.h"
#include "plugin/core/boundary.h"
#include "plugin/core/paddle_releases.h"

namespace paddle_opencl::plugin {

inline constexpr const char* kDeviceType = "opencl";

// A set of dtypes; join them with |.
using DTypes = uint32_t;
template <DataType... Members>
inline constexpr DTypes kTypes = ((1U << static_cast<unsigned>(Members)) | ...);

inline constexpr DTypes kBool = kTypes<DataType::BOOL>;
inline constexpr DTypes kIntegers =
    kTypes<DataType::UINT8, DataType::INT8, DataType::INT16, DataType::INT32, DataType::INT64>;
inline constexpr DTypes kFloats = kTypes<DataType::FLOAT16, DataType::BFLOAT16, DataType::FLOAT32, DataType::FLOAT64>;
inline constexpr DTypes kComplex = kTypes<DataType::COMPLEX64, DataType::COMPLEX128>;
inline constexpr DTypes kReals = kBool | kIntegers | kFloats;
inline constexpr DTypes kNumbers = kIntegers | kFloats;
inline constexpr DTypes kIndices = kTypes<DataType::INT32, DataType::INT64>;
inline constexpr DTypes kAllTypes =
    kReals | kComplex |
    kTypes<DataType::UINT16, DataType::UINT32, DataType::UINT64, DataType::FLOAT8_E4M3FN, DataType::FLOAT8_E5M2>;

// A string as a template argument.
template <size_t Size>
struct Name {
  std::array<char, Size> text{};
  Name() = default;
  consteval Name(const char (&literal)[Size]) {  // NOLINT(google-explicit-constructor, modernize-avoid-c-arrays)
    std::copy_n(literal, Size, text.begin());
  }
  static consteval Name of(std::string_view characters) {
    Name name;
    std::ranges::copy(characters, name.text.begin());
    return name;
  }
  constexpr std::string_view view() const { return {text.data(), Size - 1}; }

  template <size_t More>
  consteval Name<Size + More - 1> operator+(const Name<More>& suffix) const {
    Name<Size + More - 1> joined;
    std::ranges::copy(suffix.text, std::ranges::copy(view(), joined.text.begin()).out);
    return joined;
  }
};

// What Paddle calls in place of `Function`: it counts the launch and converts exceptions.
template <Name Op, auto Function, bool TakesViews>
struct Entry;
template <Name Op, class... Args, void (*Function)(const Context&, Args...), bool TakesViews>
struct Entry<Op, Function, TakesViews> {
  static void run(const phi::CustomContext& paddle, Args... args) {  // NOLINT(*-value-param): Paddle's signature
    static Operation& counted = operation(Op.view());
    for (Attempts attempts(counted, (is_overwritten(args) || ...));;) {
      try {
        Function(attempts.context(paddle, TakesViews), args...);
        return;
      } catch (...) {
        attempts.failed();
      }
    }
  }
};

// What Paddle should leave as it is, beyond what the CPU kernel asks for.
struct KernelOptions {
  std::vector<int> host_inputs;  // by position: tensors that may be on the host
  std::vector<int> host_outputs;
  bool mixed_dtypes = false;  // the kernel promotes its inputs itself
};

class Registry {
 public:
  // Registers one untemplated function for all of `dtypes`. After the context, it takes exactly what Paddle's CPU
  // kernel takes. One that does not is left to the fallback, and fails the tests through table().
  template <Name Op, auto Function>
  void add(DTypes dtypes, const KernelOptions& options = {}) {
    add_entry<Op, Function, false>(phi::DataLayout::ALL_LAYOUT, dtypes, options);
  }

  // For a function that works with any strides: in eager mode, views then reach it without being copied.
  template <Name Op, auto Function>
  void add_for_views(DTypes dtypes, const KernelOptions& options = {}) {
    add<Op, Function>(dtypes, options);
    add_entry<Op, Function, true>(phi::DataLayout::STRIDED, dtypes, options);
  }

  // The same for one that Paddle also calls directly, and then hands views though it asked for the ordinary kernel.
  template <Name Op, auto Function>
  void add_for_direct_calls(DTypes dtypes) {
    for (const auto layout : {phi::DataLayout::ALL_LAYOUT, phi::DataLayout::STRIDED})
      add_entry<Op, Function, true>(layout, dtypes, {});
  }

  // A line for each kernel: its name, its dtypes, its signature, and that of the CPU kernel.
  const std::string& table() const { return table_; }

 private:
  template <Name Op, auto Function, bool TakesViews>
  void add_entry(phi::DataLayout layout, DTypes dtypes, const KernelOptions& options) {
    constexpr auto kRun = &Entry<Op, kAdapted<form_of(Op.view()), Function>, TakesViews>::run;
    using Run = std::remove_const_t<decltype(kRun)>;
    using Adapter = phi::KernelImpl<Run, kRun>;
    add(Op.view(), layout, dtypes, options,
        phi::Kernel(&Adapter::Compute, reinterpret_cast<void*>(&Adapter::VariadicCompute)),
        &phi::KernelArgsParseFunctor<Run>::Parse);
  }

  void add(std::string_view op, phi::DataLayout layout, DTypes dtypes, const KernelOptions& options,
           const phi::Kernel& blank, phi::KernelArgsParseFn parse);

  std::string table_;
};

}  // namespace paddle_opencl::plugin
