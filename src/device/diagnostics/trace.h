#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <string>
#include <vector>

namespace paddle_opencl {

// A launch or a copy, for a profiler or a count of costs. Times are nanoseconds of the host's calendar clock.
struct Activity {
  enum class Kind : uint8_t { kLaunch, kUpload, kDownload, kCopy };
  Kind kind = Kind::kLaunch;
  int device = 0;
  cl_command_queue queue = nullptr;
  cl_kernel kernel = nullptr;
  int64_t first_group = 0, groups = 0, group_size = 0;  // a long launch comes in parts
  int64_t bytes = 0;                                    // of a copy, or of a whole launch

  std::string name;  // of a launch: the operation and the kernel
  int64_t thread = 0;
  int64_t called = 0, returned = 0;  // on the host
  int64_t started = 0, ended = 0;    // on the device, or 0 if that has no timestamps
};

// Times need events, and ops that run one by one. A count leaves all as it is.
enum class Tracing : uint8_t { kOff, kCounts, kTimes };
void set_tracing(Tracing tracing);
bool is_timing();
bool is_counting();
// What has been traced since the last time. It waits for those commands.
std::vector<Activity> take_trace();

// Lives while one command is enqueued, and keeps it and its event if tracing is on.
class Traced {
 public:
  explicit Traced(Activity activity);
  Traced(const Traced&) = delete;
  Traced& operator=(const Traced&) = delete;
  ~Traced();

  cl_event* event() { return tracing_ == Tracing::kTimes ? &event_ : nullptr; }
  // For a command whose event the caller needs too.
  void share(cl_event event);

 private:
  Tracing tracing_;
  Activity activity_;
  cl_event event_ = nullptr;
};

}  // namespace paddle_opencl
