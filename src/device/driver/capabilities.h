#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "device/tuning/tuning.h"

namespace paddle_opencl {

// How an engine lays its work out: long loops in groups of one, or many small cooperating work-items.
enum class KernelStyle : uint8_t { kCpu, kGpu };

// Whose instructions pass values between the work-items of a sub-group.
enum class Shuffles : uint8_t { kNone, kKhronos, kIntel, kAmd, kNvidia };

struct SubGroups {
  Shuffles shuffles = Shuffles::kNone;
  int size = 1;  // the least that a kernel gets, up to 32
  friend auto operator<=>(const SubGroups&, const SubGroups&) = default;
};

// Intel's have sub-groups of 8 or 16.
enum class MatrixUnits : uint8_t { kNone, kIntel8, kIntel16, kRdna3, kRdna4, kNvidia };

// Whose instructions multiply the small integers in two words, and add the products to a sum. x86's take two integers
// of 16 bits, and with VNNI four bytes as the others do. Some also take two bfloat16 numbers.
enum class Dots : uint8_t { kNone, kX86, kVnni, kVnniAndBFloat16, kKhronos, kArm, kRdna2, kRdna3, kNvidia };

// All that an engine may base a choice on.
struct Capabilities {
  KernelStyle style = KernelStyle::kGpu;
  int64_t compute_units = 1;  // cores: each runs whole work-groups
  int64_t vector_width = 4;   // floats per vector in the CPU style: 4, 8 or 16
  int64_t work_group = 1;
  int64_t local_memory = 0;
  int64_t buffer = 0;  // bytes in the largest one
  int64_t memory = 0;
  int64_t launch_work = INT64_MAX;  // the multiply-adds that one launch may take, well within a watchdog's patience
  int64_t builders = 8;             // the most programs that are built at once
  std::optional<int> most_buffers;  // of one kernel. With such a limit there are no batches
  bool float64 = false;
  bool exact_division = false;  // whether float32 quotients and roots can be correctly rounded
  bool index32 = true;          // whether small tensors may use 32-bit index arithmetic
  // The driver's word for these three is not enough: see feature_checks.h.
  SubGroups sub_groups;
  MatrixUnits matrix_units = MatrixUnits::kNone;
  Dots dots = Dots::kNone;
  Tuning tuning;

  bool cpu_style() const { return style == KernelStyle::kCpu; }
  bool has_bfloat16_dots() const { return has_vnni() && dots == Dots::kVnniAndBFloat16; }
  bool has_vnni() const {
    return cpu_style() && vector_width == 16 && (dots == Dots::kVnni || dots == Dots::kVnniAndBFloat16);
  }
};

// Applies settings such as "shape=gpu, work_group=256, float64=0". Features can only go off, and limits only
// fall, so the result always runs on the real device. But memory may rise, as drivers understate it.
Capabilities with_overrides(Capabilities capabilities, std::string_view settings);

}  // namespace paddle_opencl
