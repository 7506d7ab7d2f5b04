#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace paddle_opencl {

// The faults and habits of particular drivers. Only quirks.cc knows a driver by its name; other code asks for a quirk.
struct Quirks {
  bool wakes_slowly = false;            // waking its threads costs more than most kernels do
  bool reads_on_one_core = false;       // and makes no copy of the host memory that a buffer is given
  bool lacks_locks = false;             // two threads must not call it at once
  bool scans_all_buffers = false;       // after each launch, so a large one that is kept would slow them all
  bool compiles_one_at_a_time = false;  // in each process
  bool takes_host_assembly = false;     // its kernels may have the instructions of this processor
  bool fits_any_group = false;          // its compiler gives a kernel as few registers as its work-group needs
  bool compiler_may_crash = true;       // so each program is first built in another process
  bool hides_shared_memory = false;  // it is an integrated GPU, but tells only of the memory that is set aside for it
  bool sets_memory_aside = false;    // if it is integrated, it may have memory that the system does not count
  int least_sub_group = INT32_MAX;   // its compiler may choose this size, whatever the device prefers
  std::optional<int> most_buffers;   // more in one kernel overrun its memory
  // Building a kernel with a larger work-group may end the process.
  int64_t largest_group = INT64_MAX;
};

Quirks quirks_of(cl_platform_id platform, cl_device_id device);

// By the driver's word.
bool shares_memory(cl_device_id device);
// A device's name, without the parts that change with the system's updates.
std::string lasting_name(std::string_view name);

// Those of its compiler. quirks.cl has the detours.
struct CompilerQuirks {
  bool overlapping_rows = false;
  bool widening_loses_sign = false;
  bool fatal_do_pragma = false;
  bool incomplete_libclc = false;
  bool bit_vectors = false;
  bool false_no_inline = false;
  bool slow_header = false;   // see builtins.cl
  bool false_limits = false;  // it runs work-groups that its own figures for a kernel would refuse

  // For clBuildProgram.
  std::string options() const;
};

// A source and its options, with builtins.cl in place of the driver's own header.
std::string with_short_header(std::string_view source);
inline constexpr const char* kShortHeaderOption = " -D_OPENCL_H_";

// May build a program to find out.
CompilerQuirks compiler_quirks_of(cl_context context, cl_platform_id platform);

// As clBuildProgram. PoCL's build fails if another process writes the same program into its cache, so that is repeated.
cl_int build_from_source(cl_program program, cl_device_id device, const char* options);

// Call before any driver is loaded.
void set_driver_environment();
std::vector<cl_device_id> devices_of(cl_platform_id platform);

}  // namespace paddle_opencl
