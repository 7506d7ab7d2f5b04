#include "device/stream/pacer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "device/stream/event_state.h"

namespace paddle_opencl {
namespace {

// Some drivers start nothing, or even deadlock, until they are flushed.
constexpr int64_t kLaunchesPerFlush = 16;
// Checkpoints close up while the device takes longer than this from one to the next, so that Ctrl-C and exit never have
// long to wait.
constexpr std::chrono::milliseconds kLongestLead(250);
// Four vectors of four.
constexpr int64_t kWorkPerItem = 16 * kWorkPerElement;

// Whole rounds of the cores, where that many groups are not too long.
int64_t groups_per_launch(const Capabilities& device, int64_t groups, int64_t work) {
  if (work <= device.launch_work) return groups;
  const int64_t most = std::max<int64_t>(device.launch_work / (work / groups + 1), 1);
  return std::max(most - most % device.compute_units, device.compute_units);
}

}  // namespace

void Pacer::enqueue(cl_kernel kernel, Grid grid) {
  const Capabilities& device = queue_.device().capabilities();
  const int64_t work = grid.work > 0 ? grid.work : grid.groups * grid.group_size * kWorkPerItem;
  const int64_t step = groups_per_launch(device, grid.groups, work);
  for (int64_t first = 0; first < grid.groups; first += step) {
    Grid part = grid;
    part.groups = std::min(step, grid.groups - first);
    queue_.enqueue(kernel, first, part);
    // A watchdog times all that was flushed together.
    if (work > device.launch_work / kLaunchesPerFlush) queue_.flush();
  }
}

void Pacer::pace() {
  const int64_t count = queue_.count_command();
  if (count % kLaunchesPerFlush == 0) queue_.flush();
  if (count < next_checkpoint_) return;
  const std::scoped_lock lock(mutex_);
  if (count < next_checkpoint_) return;  // another thread was first
  const auto start = std::chrono::steady_clock::now();
  if (const cl::Event previous = std::exchange(checkpoint_, queue_.mark()); previous() != nullptr)
    wait_for(queue_.device(), previous);
  const bool slow = std::chrono::steady_clock::now() - start > kLongestLead;
  spacing_ = std::clamp(slow ? spacing_ / 8 : spacing_ * 2, kClosestCheckpoints, kFarthestCheckpoints);
  next_checkpoint_ = count + spacing_;
}

}  // namespace paddle_opencl
