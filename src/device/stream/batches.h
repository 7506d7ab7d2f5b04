#pragma once

#include <functional>
#include <vector>

#include "device/device.h"
#include "device/stream/launch.h"

namespace paddle_opencl {

// Fewer are not worth a table, nor a program.
inline constexpr size_t kFewestJobs = 4;
inline constexpr int kMostJobs = 32;

// How many launches with that many buffers each make one batch: their arguments must fit what every device accepts.
constexpr int batch_capacity(int buffers) {
  return std::min<int>((Arguments::kLimit - 16) / (buffers * sizeof(cl_mem) + sizeof(int32_t)), kMostJobs);
}

// Holds back launches that do not depend on each other, so that those of one kernel become the jobs of one launch.
//
// That launch takes a table with each job's values, an int for each job with its first group, and each job's buffers.
class Batches {
 public:
  // `issue` starts a launch alone. `issue_joined` uploads a table, and starts a kernel whose arguments `bind` sets.
  struct Issuer {
    virtual ~Issuer() = default;
    virtual void issue(const Launch& launch) = 0;
    virtual void issue_joined(Kernel& kernel, Grid grid, std::span<const std::byte> table,
                              const std::function<void(cl_kernel, cl_mem)>& bind) = 0;
  };

  explicit Batches(Issuer& issuer) : issuer_(issuer) {}

  // Issues or holds a launch, after all that it depends on.
  void submit(const Launch& launch);
  // Issues all that is held.
  void release();
  int64_t ever_held() const { return ever_held_; }

 private:
  struct Use {
    cl::Buffer buffer;  // which stays alive, as it would in a queue
    int64_t begin, end;
    bool writes;
    int64_t scope;
  };
  struct Batch {
    std::vector<Launch> jobs;
    std::vector<Use> uses;
  };

  bool depends_on_held(const Launch& launch) const;
  void hold(const Launch& launch);
  void release_locked();
  void issue(const Batch& batch);

  Issuer& issuer_;
  std::atomic<bool> holds_any_;
  std::atomic<int64_t> ever_held_;
  std::mutex mutex_;
  std::vector<Batch> batches_;
};

}  // namespace paddle_opencl
