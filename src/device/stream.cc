#include "device/stream.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <thread>
#include <vector>

#include "device/counters.h"
#include "device/device.h"
#include "device/event_state.h"
#include "device/index_faults.h"
#include "device/process.h"
#include "device/trace.h"
#include "device/worker.h"

namespace paddle_opencl {
namespace {

// Some drivers start nothing, or even deadlock, until they are flushed.
constexpr int64_t kLaunchesPerFlush = 16;
// Waking PoCL's threads costs more than most kernels do, so this many launches wait to start together.
constexpr int kMostHeld = 64;
// The host runs at most two checkpoints ahead of the device. They close up while the device takes longer than this from
// one to the next, so that Ctrl-C and exit never have long to wait.
constexpr std::chrono::milliseconds kLongestLead(250);
constexpr int64_t kClosestCheckpoints = 16;
constexpr int64_t kFarthestCheckpoints = 256;
// Uploads are copied aside so that they need no wait, while those copies total less than this.
constexpr int64_t kStagingBytes = 16 << 20;
// Four vectors of four.
constexpr int64_t kWorkPerItem = 16 * kWorkPerElement;

// Whole rounds of the cores, where that many groups are not too long.
int64_t groups_per_launch(const Capabilities& device, int64_t groups, int64_t work) {
  if (work <= device.launch_work) return groups;
  const int64_t most = std::max<int64_t>(device.launch_work / (work / groups + 1), 1);
  return std::max(most - most % device.compute_units, device.compute_units);
}

}  // namespace

struct Stream::State {
  struct Staged {
    std::vector<std::byte> bytes;
    cl::Event written;
  };

  // The calls of run_beside() since the last other command.
  struct Abreast {
    struct Job {
      Location start;
      int64_t bytes;
      bool writes;
      cl::Event done;
    };
    int64_t launches = -1;
    std::vector<cl::Event> after;
    std::vector<Job> running;
  };

  Device& device;
  Health& health = device.health();
  cl::CommandQueue commands;
  const bool wakes_slowly =
      device.info().kind == DeviceKind::kCpu && device.info().platform == "Portable Computing Language";
  std::atomic<int64_t> launches;  // and other commands that use memory
  std::atomic<int64_t> next_checkpoint = kClosestCheckpoints;
  std::atomic<int> openings;
  std::atomic<bool> shared;

  std::mutex launching;  // guards these two
  cl::UserEvent gate;
  int held = 0;

  std::mutex mutex;  // guards the rest
  cl::Event checkpoint;
  int64_t checkpoint_spacing = kClosestCheckpoints;
  std::deque<Staged> staged;
  int64_t staged_bytes = 0;
  IndexFaults faults{device};
  cl::CommandQueue host_copies;
  Abreast abreast;
  std::optional<Worker> host;

  explicit State(Device& owner) : device(owner), commands(new_queue()) {}

  void check(cl_int status, const char* action) const { health.check_call(status, action); }
  void check_wait(cl_int status, const char* action) {
    if (status != CL_SUCCESS) health.check_wait(status, action, queue()->get());
  }

  cl::CommandQueue new_queue() const {
    cl_int status = CL_SUCCESS;
    cl::CommandQueue made(device.context(), cl::Device(device.info().id, true), CL_QUEUE_PROFILING_ENABLE, &status);
    check(status, "create a stream");
    return made;
  }

  Traced traced(Activity::Kind kind, int64_t amount) const {
    return Traced({.kind = kind, .device = device.index(), .queue = commands(), .amount = amount});
  }

  // The queue, for any work but a launch. What was held back starts, and nothing is held while this lasts.
  class Open {
   public:
    explicit Open(State& state) : state_(state) {
      require_original_process();
      const std::scoped_lock lock(state.launching);
      ++state.openings;
      state.release_held();
    }
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open() { --state_.openings; }
    const cl::CommandQueue* operator->() const { return &state_.commands; }
    const cl::CommandQueue& operator*() const { return state_.commands; }

   private:
    State& state_;
  };
  Open queue() { return Open(*this); }

  void release_held() {
    if (std::exchange(held, 0) > 0) gate.setStatus(CL_COMPLETE);
  }

  void enqueue(cl_kernel kernel, int64_t first_group, Grid grid) {
    const size_t group_size = grid.group_size;
    const size_t offset = first_group * group_size;
    const size_t items = grid.groups * group_size;
    const std::scoped_lock lock(launching);
    const bool holds = wakes_slowly && openings == 0 && !shared;
    const bool first = holds && held == 0;
    cl_int status = CL_SUCCESS;
    if (first) gate = cl::UserEvent(device.context(), &status);
    check(status, "launch a kernel");
    check(clEnqueueNDRangeKernel(commands(), kernel, 1, offset > 0 ? &offset : nullptr, &items, &group_size,
                                 first ? 1 : 0, first ? &gate() : nullptr,
                                 Traced({.device = device.index(),
                                         .queue = commands(),
                                         .kernel = kernel,
                                         .amount = grid.groups,
                                         .group_size = grid.group_size})
                                     .event()),
          "launch a kernel");
    if (!holds || ++held == kMostHeld) release_held();
  }

  cl::Event mark() {
    cl::Event marker;
    check(queue()->enqueueMarkerWithWaitList(nullptr, &marker), "record an event");
    check(queue()->flush(), "flush a stream");
    return marker;
  }

  void pace() {
    const int64_t count = ++launches;
    if (count % kLaunchesPerFlush == 0) check(commands.flush(), "flush a stream");
    if (count < next_checkpoint) return;
    const std::scoped_lock lock(mutex);
    if (count < next_checkpoint) return;  // another thread was first
    const auto start = std::chrono::steady_clock::now();
    if (const cl::Event previous = std::exchange(checkpoint, mark()); previous() != nullptr) wait_for(device, previous);
    const bool slow = std::chrono::steady_clock::now() - start > kLongestLead;
    checkpoint_spacing =
        std::clamp(slow ? checkpoint_spacing / 8 : checkpoint_spacing * 2, kClosestCheckpoints, kFarthestCheckpoints);
    next_checkpoint = count + checkpoint_spacing;
  }

  bool is_abreast() const { return abreast.launches == launches && !shared; }

  // What follows in the stream waits for the event that this returns.
  cl::Event hand_over(Worker& thread, const std::vector<cl::Event>& awaited,
                      std::function<void(cl_command_queue)> work) {
    if (host_copies() == nullptr) host_copies = new_queue();
    cl_int status = CL_SUCCESS;
    cl::UserEvent done(device.context(), &status);
    check(status, "create an event");
    const std::vector<cl::Event> barrier{done};
    check(queue()->enqueueBarrierWithWaitList(&barrier), "wait for the host");
    thread.add([&owner = device, copies = host_copies, awaited, done, work = std::move(work)]() mutable {
      try {
        for (const cl::Event& event : awaited) wait_for(owner, event);
        work(copies());
      } catch (...) {
        owner.defer(std::current_exception());
      }
      done.setStatus(CL_COMPLETE);  // some drivers do not outlive an event that fails
    });
    return done;
  }

  void release_staged() {
    while (!staged.empty()) {
      const cl_int state = progress(staged.front().written);
      if (state > CL_COMPLETE) return;
      staged_bytes -= std::ssize(staged.front().bytes);
      staged.pop_front();
      check_wait(state, "copy to the device");
    }
  }

  void raise_fault() {
    device.raise_deferred();
    faults.raise(*queue());
  }
};

Stream::Stream(Device& device) : state_(std::make_unique<State>(device)) {}

Stream::~Stream() = default;

Device& Stream::device() const { return state_->device; }

const Capabilities& Stream::capabilities() const { return state_->device.capabilities(); }

void Stream::launch(Kernel& kernel, Grid grid, const Arguments& arguments) {
  require_original_process();
  state_->health.require_device();
  if (!kernel.launchable) {
    fail(ErrorKind::kGroupTooLarge, "opencl:{} cannot run this kernel in work-groups of {}", device().index(),
         grid.group_size);
  }
  const int64_t work = grid.work > 0 ? grid.work : grid.groups * grid.group_size * kWorkPerItem;
  const int64_t step = groups_per_launch(capabilities(), grid.groups, work);
  {
    const std::scoped_lock lock(kernel.mutex);
    cl_uint index = 0;
    for (const auto& [size, value] : arguments.entries()) {
      check(clSetKernelArg(kernel.handle, index++, size, value), "set a kernel argument");
    }
    for (int64_t first = 0; first < grid.groups; first += step) {
      state_->enqueue(kernel.handle, first,
                      {.groups = std::min(step, grid.groups - first), .group_size = grid.group_size});
      // A watchdog times all that was flushed together.
      if (work > capabilities().launch_work / kLaunchesPerFlush)
        state_->check(state_->commands.flush(), "flush a stream");
    }
  }
  state_->pace();
}

int64_t Stream::commands() const { return state_->launches; }

void Stream::upload(Location to, const void* from, int64_t bytes) {
  const State::Open queue = state_->queue();
  const cl::Buffer buffer(to.buffer, true);
  counters().bytes_to_device += bytes;
  ++state_->launches;
  const std::scoped_lock lock(state_->mutex);
  state_->release_staged();
  Traced traced = state_->traced(Activity::Kind::kUpload, bytes);
  if (state_->staged_bytes + bytes > kStagingBytes) {
    state_->check_wait(
        clEnqueueWriteBuffer(queue->get(), to.buffer, CL_TRUE, to.offset, bytes, from, 0, nullptr, traced.event()),
        "copy to the device");
    return;
  }
  const auto* source = static_cast<const std::byte*>(from);
  State::Staged copy{.bytes = {source, source + bytes}, .written = {}};
  state_->check(
      queue->enqueueWriteBuffer(buffer, CL_FALSE, to.offset, bytes, copy.bytes.data(), nullptr, &copy.written),
      "copy to the device");
  traced.share(copy.written());
  state_->staged.push_back(std::move(copy));
  state_->staged_bytes += bytes;
}

void Stream::download(void* to, Location from, int64_t bytes) {
  state_->health.require_device();
  state_->check_wait(clEnqueueReadBuffer(state_->queue()->get(), from.buffer, CL_TRUE, from.offset, bytes, to, 0,
                                         nullptr, state_->traced(Activity::Kind::kDownload, bytes).event()),
                     "copy from the device");
  counters().bytes_to_host += bytes;
  const std::scoped_lock lock(state_->mutex);
  state_->raise_fault();
}

void Stream::copy(Location to, Location from, int64_t bytes) {
  const bool same_buffer = to.buffer == from.buffer;
  if (same_buffer && to.offset == from.offset) return;
  const auto enqueue = [&](cl_mem target, int64_t target_offset, cl_mem source, int64_t source_offset) {
    state_->check(clEnqueueCopyBuffer(state_->queue()->get(), source, target, source_offset, target_offset, bytes, 0,
                                      nullptr, state_->traced(Activity::Kind::kCopy, bytes).event()),
                  "copy on the device");
  };
  if (to.device != from.device) {  // devices share no context
    std::vector<std::byte> host(bytes);
    device_at(from.device).transfer_stream().download(host.data(), from, bytes);
    upload(to, host.data(), bytes);
  } else if (same_buffer && std::abs(to.offset - from.offset) < bytes) {  // OpenCL refuses overlapping copies
    cl_int status = CL_SUCCESS;
    const cl::Buffer aside(device().context(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
    state_->check(status, "allocate a buffer");
    enqueue(aside(), 0, from.buffer, from.offset);
    enqueue(to.buffer, to.offset, aside(), 0);
  } else {
    enqueue(to.buffer, to.offset, from.buffer, from.offset);
  }
  state_->pace();
}

void Stream::fill(Location to, uint8_t value, int64_t bytes) {
  ++state_->launches;
  state_->check(
      clEnqueueFillBuffer(state_->queue()->get(), to.buffer, &value, 1, to.offset, bytes, 0, nullptr, nullptr),
      "fill a buffer");
}

void Stream::run_on_host(std::function<void(cl_command_queue)> work) {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->host) state_->host.emplace();
  state_->hand_over(*state_->host, {state_->mark()}, std::move(work));
  ++state_->launches;
}

void Stream::run_beside(Worker& thread, Location start, int64_t bytes, bool writes,
                        std::function<void(cl_command_queue)> work) {
  const std::scoped_lock lock(state_->mutex);
  State::Abreast& row = state_->abreast;
  if (!state_->is_abreast()) row = {.launches = state_->launches, .after = {state_->mark()}, .running = {}};
  std::erase_if(row.running, [](const auto& each) { return progress(each.done) == CL_COMPLETE; });
  std::vector<cl::Event> awaited = row.after;
  for (const auto& other : row.running) {
    const bool meets = other.start.buffer == start.buffer && other.start.offset < start.offset + bytes &&
                       start.offset < other.start.offset + other.bytes;
    if (meets && (writes || other.writes)) awaited.push_back(other.done);
  }
  row.running.push_back({start, bytes, writes, state_->hand_over(thread, awaited, std::move(work))});
}

cl_command_queue Stream::shared_queue() {
  const State::Open queue = state_->queue();
  state_->shared = true;
  return queue->get();
}

void Stream::record(Event& event) {
  cl::Event marker = state_->mark();
  const std::scoped_lock lock(event.state_->mutex);
  event.state_->marker = std::move(marker);
  event.state_->device = &device();
}

void Stream::wait(const Event& event) {
  const auto [marker, owner] = event.state_->latest();
  if (owner != &device()) {  // a queue can wait only for events of its own context
    event.synchronize();
    return;
  }
  const std::vector<cl::Event> markers{marker};
  state_->check(state_->queue()->enqueueBarrierWithWaitList(&markers), "wait for an event");
  const std::scoped_lock lock(state_->mutex);
  if (state_->is_abreast()) {
    std::erase_if(state_->abreast.after, [](const cl::Event& each) { return progress(each) == CL_COMPLETE; });
    state_->abreast.after.push_back(marker);
  }
}

bool Stream::idle() {
  // A new marker takes a moment to complete even on an idle queue.
  const cl::Event marker = state_->mark();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  while (!complete(device(), marker)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

void Stream::synchronize() {
  state_->health.require_device();
  state_->check_wait(finish(*state_->queue()), "run queued work");
  const std::scoped_lock lock(state_->mutex);
  state_->release_staged();
  state_->raise_fault();
}

void Stream::drain() const { finish(*state_->queue()); }

cl_mem Stream::fault_record() {
  const std::scoped_lock lock(state_->mutex);
  return state_->faults.record();
}

void Stream::expect_faults() {
  const std::scoped_lock lock(state_->mutex);
  state_->faults.expect();
}

}  // namespace paddle_opencl
