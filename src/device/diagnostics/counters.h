#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace paddle_opencl {

struct Counters {
  std::atomic<int64_t> program_builds;  // compiled from source
  std::atomic<int64_t> program_loads;   // taken from the cache on disk
  std::atomic<int64_t> bytes_to_device;
  std::atomic<int64_t> bytes_to_host;
  std::atomic<int64_t> read_backs;  // copies to the host, each of which waits for its stream
};
Counters& counters();

// A named operation, such as a Paddle kernel. It lives as long as the process.
struct Operation {
  std::string name;
  int id = 0;
  std::atomic<int64_t> launches;
  std::atomic<int64_t> fallbacks;  // calls that ran on the host
};
Operation& operation(std::string_view name);
std::vector<const Operation*> operations();  // by id

// Counts one launch of an operation, and blames this thread's work on it until the scope ends.
class OperationScope {
 public:
  explicit OperationScope(Operation& operation);
  // Goes on with one that has been counted, for work that was held back.
  explicit OperationScope(int id);
  OperationScope(const OperationScope&) = delete;
  OperationScope& operator=(const OperationScope&) = delete;
  ~OperationScope();

  static int current_id();  // -1 outside any scope

 private:
  int outer_id_;
};

}  // namespace paddle_opencl
