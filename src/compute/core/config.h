#pragma once

#include <limits>
#include <string>

#include "compute/core/view.h"
#include "device/driver/capabilities.h"

namespace paddle_opencl::compute {

// What every program is specialised by, whatever its engine.
struct KernelConfig {
  KernelStyle style = KernelStyle::kGpu;
  DType math = DType::kFloat32;   // the lanes of T
  int width = 4;                  // lanes per vector
  int group = 1;                  // work-items per group
  bool narrow_result = false;     // its rounding hides whether an epilogue's products were rounded
  bool flushes_bfloat16 = false;  // whether x86's instruction makes those, which gives 0 for subnormal ones
  bool index32 = false;

  bool cpu_style() const { return style == KernelStyle::kCpu; }
  friend auto operator<=>(const KernelConfig&, const KernelConfig&) = default;
};

// The usual choice for a kernel that computes in `math` and whose indices stay below `reach`.
KernelConfig config_for(const Capabilities& device, DType math, int64_t reach = std::numeric_limits<int64_t>::max());
// No index into the view, nor count of its elements, is larger.
int64_t largest_index(const View& view);
// Throws if the device cannot compute on this dtype.
void require_arithmetic(const Capabilities& device, DType dtype);
// Whether a result would not stay in a CPU's cache, so that its lines need not be fetched to be written.
bool outgrows_cache(const View& result);
// How many work-groups should share work that takes about `cost` element steps, in the CPU style.
int64_t cpu_groups(const Capabilities& device, int64_t cost);

// The config's macros, and the prelude that uses them.
std::string prelude(const KernelConfig& config);
// The same, with Stored, load() and store() for an engine's inputs, and Stored_out, load_out() and store_out().
std::string prelude(const KernelConfig& config, DType input, DType output);

// Such functions for one more dtype, with a suffix.
std::string accessors(const KernelConfig& config, std::string_view suffix, DType stored);

// Adds an argument of the type S.
void add_number(Arguments& arguments, DType math, double number);

// Expressions on vectors, as OpenCL C.
std::string decoded(DType stored, std::string_view bits);  // has the type math_type(stored)
std::string converted(DType from, DType to, std::string_view value);
std::string encoded(DType from, DType stored, std::string_view value);  // has the type bits_type(stored)

}  // namespace paddle_opencl::compute
