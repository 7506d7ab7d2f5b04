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

cl_mem Recording::constant(std::span<const std::byte> bytes) {
  cl_int status = CL_SUCCESS;
  const cl::Buffer buffer(device_.context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes.size(),
                          const_cast<std::byte*>(bytes.data()), &status);
  device_.health().check_call(status, "allocate a buffer");
  return constants_.emplace_back(buffer)();
}

void Recording::add(Command command) {
  // A batch's table could not be given another random state.
  if (auto* launch = std::get_if<Launch>(&command); launch != nullptr && launch->arguments.random_state())
    launch->joined = nullptr;
  const std::scoped_lock lock(mutex_);
  commands_.add(command);
}

void Recording::prepare() {
  if (commands_.entries().empty()) return;
  steps_.resize(prepared_);  // without those of an attempt that failed
  Batcher batcher(*this);
  for (const CommandList::Entry& entry : commands_.entries()) {
    const OperationScope scope(entry.operation);
    std::visit([&](const auto& each) { batcher.submit(each); }, entry.command);
  }
  batcher.release();
  commands_.drop_entries();
  prepared_ = steps_.size();
}

void Recording::execute(const Launch& launch) {
  const Arguments& arguments = launch.arguments;
  Run run{.launch = {.kernel = twin_of(*launch.kernel),
                     .grid = launch.grid_with_bytes(),
                     .fault_record = arguments.fault_record(),
                     .counters = arguments.counters()},
          .random = arguments.random_state() ? std::make_unique<Arguments>(arguments) : nullptr};
  arguments.pass_to(run.launch.kernel(), {});
  steps_.emplace_back(std::move(run));
}

void Recording::execute(const Batch& batch) {
  Run run{.launch = {.kernel = twin_of(*batch.kernel), .grid = batch.grid}};
  batch.pass_to(run.launch.kernel(), constant(batch.table));
  steps_.emplace_back(std::move(run));
}

void Recording::execute(const Upload& upload) {
  execute(Copy{.to = upload.to,
               .from = {.buffer = constant(upload.bytes), .device = upload.to.device},
               .bytes = std::ssize(upload.bytes)});
}

std::vector<std::string> Recording::describe() {
  const std::scoped_lock lock(mutex_);
  prepare();
  std::vector<std::string> lines;
  for (const auto& step : steps_) {
    if (const auto* run = std::get_if<Run>(&step)) {
      lines.push_back(fmt::format("{}, {} groups of {}", run->launch.kernel.getInfo<CL_KERNEL_FUNCTION_NAME>(),
                                  run->launch.grid.groups, run->launch.grid.group_size));
    } else {
      const auto* copy = std::get_if<Copy>(&step);
      lines.push_back(copy != nullptr ? fmt::format("copy, {} bytes", copy->bytes)
                                      : fmt::format("fill, {} bytes", std::get<Fill>(step).bytes));
    }
  }
  return lines;
}

void Recording::play(Stream& stream, const Redraw& redraw) {
  const std::scoped_lock lock(mutex_);
  prepare();
  order::note_command(stream, accesses());
  for (const auto& step : steps_) {
    if (const auto* run = std::get_if<Run>(&step)) {
      if (run->random) {
        Arguments fresh = *run->random;
        fresh.set_random_state(redraw(fresh.random_state().value_or(PhiloxState{})));
        fresh.pass_to(run->launch.kernel(), {});
      }
      const OperationScope scope(run->operation);
      stream.issue(run->launch);
    } else if (const auto* copy = std::get_if<Copy>(&step)) {
      stream.copy(copy->to, copy->from, copy->bytes);
    } else {
      const Fill& fill = std::get<Fill>(step);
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
