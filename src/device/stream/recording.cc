#include "device/stream/recording.h"

#include <algorithm>
#include <thread>

#include "device/stream/stream.h"

namespace paddle_opencl {
namespace {

struct Started {
  std::shared_ptr<Recorder> recorder;
  std::optional<std::thread::id> thread;
};

struct Recorders {
  std::atomic<size_t> count;  // which spares each launch the lock
  std::mutex mutex;
  std::vector<Started> started;
};

Recorders& recorders() {
  static auto* all = new Recorders;
  return *all;
}

thread_local int pauses = 0;

// Arguments belong to a kernel object, so each launch gets its own.
cl::Kernel twin_of(Kernel& kernel) {
  const cl::Kernel model(kernel.handle(), true);
  cl_int status = CL_SUCCESS;
  cl::Kernel twin(model.getInfo<CL_KERNEL_PROGRAM>(), kernel.name().c_str(), &status);
  kernel.device().health().check_call(status, "create a kernel");
  return twin;
}

}  // namespace

void Recording::keep(const Access& access) {
  buffers_.try_emplace(access.range.buffer, access.range.buffer, true);
  accesses_.push_back(access);
}

cl_mem Recording::constant(const void* bytes, size_t size) {
  cl_int status = CL_SUCCESS;
  const cl::Buffer buffer(device_.context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size, const_cast<void*>(bytes),
                          &status);
  device_.health().check_call(status, "allocate a buffer");
  return buffers_.emplace(buffer(), buffer).first->first;
}

void Recording::add(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  for (const Access& access : accesses_of(launch)) keep(access);
  Launch alone = launch;
  if (launch.arguments.random_state()) alone.joined = nullptr;  // a batch's table could not be changed
  batches_.submit(alone);
  ++added_;
}

void Recording::add_upload(Location to, const void* from, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  add_command({.to = to, .from = {.buffer = constant(from, bytes), .device = to.device}, .bytes = bytes});
}

void Recording::add_copy(Location to, Location from, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  keep(reading(from, bytes));
  add_command({.to = to, .from = from, .bytes = bytes});
}

void Recording::add_command(const Copy& copy) {
  batches_.release();
  keep(writing(copy.to, copy.bytes));
  commands_.emplace_back(copy);
  ++added_;
}

void Recording::add_fill(Location to, uint8_t value, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  batches_.release();
  keep(writing(to, bytes));
  commands_.emplace_back(Fill{.to = to, .value = value, .bytes = bytes});
  ++added_;
}

void Recording::issue(const Launch& launch) {
  const Arguments& arguments = launch.arguments;
  Run run{.launch = {.kernel = twin_of(*launch.kernel), .grid = launch.grid, .fault_record = arguments.fault_record()},
          .random = arguments.random_state() ? std::make_unique<Arguments>(arguments) : nullptr};
  arguments.pass_to(run.launch.kernel(), nullptr);
  commands_.emplace_back(std::move(run));
}

void Recording::issue_joined(Kernel& kernel, Grid grid, std::span<const std::byte> table,
                             const std::function<void(cl_kernel, cl_mem)>& bind) {
  Run run{.launch = {.kernel = twin_of(kernel), .grid = grid}};
  bind(run.launch.kernel(), constant(table.data(), table.size()));
  commands_.emplace_back(std::move(run));
}

std::vector<std::string> Recording::describe() {
  const std::scoped_lock lock(mutex_);
  batches_.release();
  std::vector<std::string> lines;
  for (const auto& command : commands_) {
    if (const auto* run = std::get_if<Run>(&command)) {
      lines.push_back(fmt::format("{}, {} groups of {}", run->launch.kernel.getInfo<CL_KERNEL_FUNCTION_NAME>(),
                                  run->launch.grid.groups, run->launch.grid.group_size));
    } else {
      const auto* copy = std::get_if<Copy>(&command);
      lines.push_back(copy != nullptr ? fmt::format("copy, {} bytes", copy->bytes)
                                      : fmt::format("fill, {} bytes", std::get<Fill>(command).bytes));
    }
  }
  return lines;
}

void Recording::play(Stream& stream, const Redraw& redraw) {
  const std::scoped_lock lock(mutex_);
  batches_.release();
  order::note_command(stream, accesses_);
  for (const auto& command : commands_) {
    if (const auto* run = std::get_if<Run>(&command)) {
      if (run->random) {
        Arguments fresh = *run->random;
        fresh.set_random_state(redraw(fresh.random_state().value_or(PhiloxState{})));
        fresh.pass_to(run->launch.kernel(), nullptr);
      }
      stream.issue(run->launch);
    } else if (const auto* copy = std::get_if<Copy>(&command)) {
      stream.copy(copy->to, copy->from, copy->bytes);
    } else {
      const Fill& fill = std::get<Fill>(command);
      stream.fill(fill.to, fill.value, fill.bytes);
    }
  }
}

Recorder::Pause::Pause() { ++pauses; }

Recorder::Pause::~Pause() { --pauses; }

std::shared_ptr<Recorder> Recorder::active(const Device& device) {
  auto& [count, mutex, started] = recorders();
  if (count == 0 || pauses > 0) return nullptr;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find_if(started, [&](const Started& each) {
    return &each.recorder->recording_.device() == &device &&
           (!each.thread || each.thread == std::this_thread::get_id());
  });
  return found != started.end() ? found->recorder : nullptr;
}

void Recorder::start(bool all_threads) {
  auto& [count, mutex, started] = recorders();
  const std::scoped_lock lock(mutex);
  started.push_back({shared_from_this(), all_threads ? std::nullopt : std::optional(std::this_thread::get_id())});
  count = started.size();
}

void Recorder::stop() {
  auto& [count, mutex, started] = recorders();
  const std::scoped_lock lock(mutex);
  std::erase_if(started, [&](const Started& each) { return each.recorder.get() == this; });
  count = started.size();
}

}  // namespace paddle_opencl
