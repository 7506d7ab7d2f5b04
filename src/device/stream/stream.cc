#include "device/stream/stream.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "device/diagnostics/counters.h"
#include "device/diagnostics/order.h"
#include "device/memory/staging.h"
#include "device/process.h"
#include "device/stream/backlog.h"
#include "device/stream/batcher.h"
#include "device/stream/event_state.h"
#include "device/stream/host_jobs.h"
#include "device/stream/index_faults.h"
#include "device/stream/pacer.h"
#include "device/stream/recording.h"

namespace paddle_opencl {

namespace {

void require_launchable(const Launch& launch) {
  if (launch.kernel->fit().launchable) return;
  if (const auto crash = launch.kernel->fit().crash; !crash.empty()) fail(ErrorKind::kCompilerCrash, "{}", crash);
  fail(ErrorKind::kGroupTooLarge, "opencl:{} cannot run this kernel in work-groups of {}",
       launch.kernel->device().index(), launch.grid.group_size);
}

void require_few_buffers(const Launch& launch) {
  const DeviceInfo& device = launch.kernel->device().info();
  const std::optional<int> most = device.capabilities.most_buffers;
  if (!most || launch.arguments.buffers() <= *most) return;
  fail(ErrorKind::kUnsupported, "this kernel has {} tensors, but {} ({}) takes only {}; install a newer driver",
       launch.arguments.buffers(), device.platform, device.version, *most);
}

}  // namespace

struct Stream::State final : CommandSink {
  Device& device;
  Health& health = device.health();
  Queue queue{device};
  Pacer pacer{queue};
  Staging staging{queue};
  IndexFaults faults{device};
  HostJobs host_jobs{queue};
  Batcher batcher{*this};
  Backlog backlog{device, [this](const Command& held) { std::visit([this](const auto& each) { run(each); }, held); }};
  std::atomic<int64_t> submitted;
  cl::Buffer job_table;  // which only the batcher uses, under its lock
  cl::Buffer zeroed_counters;
  std::once_flag has_counters;

  explicit State(Device& owner) : device(owner) {}

  cl_mem counter_buffer() {
    std::call_once(has_counters, [&] {
      std::vector<std::byte> zeros(Arguments::kCounterBytes);
      cl_int status = CL_SUCCESS;
      zeroed_counters =
          cl::Buffer(device.context(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, zeros.size(), zeros.data(), &status);
      queue.check(status, "allocate a buffer");
    });
    return zeroed_counters();
  }

  void run(const Launch& launch) {
    require_launchable(launch);
    batcher.submit(launch);
  }
  template <class Transfer>
  void run(const Transfer& transfer) {
    batcher.submit(transfer);
  }

  void execute(const Launch& launch) override {
    const bool checks_indices = launch.arguments.fault_record().has_value();
    const Arguments::Supplied supplied{.fault_record = checks_indices ? faults.record() : nullptr,
                                       .counters = launch.arguments.counters() ? counter_buffer() : nullptr};
    {
      cl_kernel handle = launch.kernel->handle();
      const std::scoped_lock lock(launch.kernel->arguments_mutex());
      launch.arguments.pass_to(handle, supplied);
      pacer.enqueue(handle, launch.grid_with_bytes());
    }
    if (checks_indices) faults.expect();
    pacer.pace();
  }

  void execute(const Batch& batch) override {
    if (job_table() == nullptr) {
      cl_int status = CL_SUCCESS;
      job_table = cl::Buffer(device.context(), CL_MEM_READ_ONLY, kMostJobs * Arguments::kLimit, nullptr, &status);
      queue.check(status, "allocate a buffer");
    }
    staging.upload({.buffer = job_table()}, batch.table.data(), std::ssize(batch.table));
    {
      const std::scoped_lock lock(batch.kernel->arguments_mutex());
      batch.pass_to(batch.kernel->handle(), job_table());
      pacer.enqueue(batch.kernel->handle(), batch.grid);
    }
    pacer.pace();
  }

  void execute(const Upload& upload) override {
    staging.upload(upload.to, upload.bytes.data(), std::ssize(upload.bytes));
    queue.count_command();
  }

  void execute(const Copy& copy) override {
    const Location &to = copy.to, &from = copy.from;
    const int64_t bytes = copy.bytes;
    const auto enqueue = [&](cl_mem target, int64_t target_offset, cl_mem source, int64_t source_offset) {
      queue.check(clEnqueueCopyBuffer(queue.open()->get(), source, target, source_offset, target_offset, bytes, 0,
                                      nullptr, queue.traced(Activity::Kind::kCopy, bytes).event()),
                  "copy on the device");
    };
    if (to.buffer == from.buffer && std::abs(to.offset - from.offset) < bytes) {  // OpenCL refuses overlapping copies
      cl_int status = CL_SUCCESS;
      const cl::Buffer aside(device.context(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
      queue.check(status, "allocate a buffer");
      enqueue(aside(), 0, from.buffer, from.offset);
      enqueue(to.buffer, to.offset, aside(), 0);
    } else {
      enqueue(to.buffer, to.offset, from.buffer, from.offset);
    }
    pacer.pace();
  }

  void execute(const Fill& fill) override {
    queue.check(clEnqueueFillBuffer(queue.open()->get(), fill.to.buffer, &fill.value, 1, fill.to.offset, fill.bytes, 0,
                                    nullptr, nullptr),
                "fill a buffer");
    queue.count_command();
  }

  void raise_errors() {
    backlog.note_wait();
    device.raise_deferred();
    faults.raise(queue);
  }
};

Stream::Stream(Device& device) : state_(std::make_unique<State>(device)) {}

Stream::~Stream() = default;

Device& Stream::device() const { return state_->device; }

const Capabilities& Stream::capabilities() const { return state_->device.capabilities(); }

Stream::State& Stream::released() const {
  require_original_process();
  state_->backlog.release();
  state_->batcher.release();
  return *state_;
}

template <class Work>
void Stream::submit(const Work& work) {
  require_original_process();
  if (const auto recorder = Recorder::active(device())) {
    if constexpr (std::is_same_v<Work, Launch>) require_launchable(work);
    recorder->recording().add(work);
  } else {
    if (order::is_checked()) order::note_command(*this, accesses_of(work));
    if (state_->backlog.takes(work)) {
      state_->backlog.add(work);
    } else {
      state_->run(work);
    }
  }
  ++state_->submitted;
  // What others put into the queue must find all earlier work there.
  if (state_->queue.is_shared()) released();
}

void Stream::issue(const Launch& launch) {
  state_->health.require_device();
  require(&launch.kernel->device() == &device(), "a launch for opencl:{} cannot run on opencl:{}",
          launch.kernel->device().index(), device().index());
  require_few_buffers(launch);
  // An op on a shared queue gains nothing by going on, so it waits for its program, and raises its own errors.
  if (state_->queue.is_shared()) launch.kernel->build();
  submit(launch);
}

void Stream::issue(const PreparedLaunch& launch) {
  interrupt_recording("a replay");
  state_->health.require_device();
  State& state = released();
  const auto supply = [&](cl_uint position, cl_mem buffer) {
    check(clSetKernelArg(launch.kernel(), position, sizeof(cl_mem), static_cast<const void*>(&buffer)),
          "set a kernel argument");
  };
  if (launch.fault_record) supply(*launch.fault_record, state.faults.record());
  if (launch.counters) supply(*launch.counters, state.counter_buffer());
  state.pacer.enqueue(launch.kernel(), launch.grid);
  if (launch.fault_record) state.faults.expect();
  state.pacer.pace();
}

void Stream::interrupt_recording(std::string_view work) const {
  if (const auto recorder = Recorder::active(device())) recorder->interrupt(work);
}

int64_t Stream::commands() const { return state_->submitted; }

void Stream::upload(Location to, const void* from, int64_t bytes) {
  counters().bytes_to_device += bytes;
  submit(Upload{.to = to, .bytes = {static_cast<const std::byte*>(from), static_cast<size_t>(bytes)}});
}

void Stream::download(void* to, Location from, int64_t bytes) {
  interrupt_recording("a read-back");
  state_->health.require_device();
  order::note_command(*this, {reading(from, bytes)});
  const order::Clock awaited = order::clock_of(*this);
  released().faults.start_reading(state_->queue);
  state_->staging.download(to, from, bytes);
  order::note_host_wait(awaited);
  counters().bytes_to_host += bytes;
  ++counters().read_backs;
  state_->raise_errors();
}

void Stream::copy(Location to, Location from, int64_t bytes) {
  if (to.buffer == from.buffer && to.offset == from.offset) return;
  if (to.device == from.device) return submit(Copy{.to = to, .from = from, .bytes = bytes});
  // Devices share no context.
  interrupt_recording("a copy between devices");
  std::vector<std::byte> host(bytes);
  device_at(from.device).transfer_stream().download(host.data(), from, bytes);
  upload(to, host.data(), bytes);
}

void Stream::fill(Location to, uint8_t value, int64_t bytes) { submit(Fill{.to = to, .value = value, .bytes = bytes}); }

void Stream::run_on_host(HostJob job) {
  interrupt_recording("work of the host");
  released().host_jobs.run_in_order(std::move(job));
  ++state_->submitted;
}

void Stream::run_concurrently(Worker& thread, const BufferRange& range, bool writes, HostJob job) {
  interrupt_recording("work of the host");
  order::note_command(*this, {{.range = range, .writes = writes}});
  released().host_jobs.run_concurrently(thread, range, writes, std::move(job));
  ++state_->submitted;
}

cl_command_queue Stream::shared_queue() {
  interrupt_recording("work that another library queues");
  return released().queue.share();
}

void Stream::enqueue(cl_kernel kernel, std::span<const size_t> items, const size_t* group) {
  interrupt_recording("a kernel of your own");
  Queue& queue = released().queue;
  check(clEnqueueNDRangeKernel(queue.open()->get(), kernel, items.size(), nullptr, items.data(), group, 0, nullptr,
                               queue.traced(kernel, 0, {.groups = 0, .group_size = 0}).event()),
        "launch the kernel");
  ++state_->submitted;
  state_->pacer.pace();
}

void Stream::record(Event& event) {
  Event::State::Point point{.device = &device(), .clock = order::clock_of(*this)};
  point.marker = released().queue.mark();
  if (event.state_->is_timed) point.timestamp = state_->queue.timestamp(point.marker);
  const std::scoped_lock lock(event.state_->mutex);
  event.state_->point = std::move(point);
}

void Stream::wait(const Event& event) {
  const auto [marker, owner, clock, timestamp] = event.state_->latest();
  if (owner != &device()) {  // a queue can wait only for events of its own context
    event.synchronize();
    return;
  }
  released().queue.barrier(marker, "wait for an event");
  state_->host_jobs.also_await(marker);
  order::note_stream_wait(*this, clock);
}

bool Stream::idle() {
  const order::Clock awaited = order::clock_of(*this);
  // A new marker takes a moment to complete even on an idle queue.
  const cl::Event marker = released().queue.mark();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  while (!complete(device(), marker)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  order::note_host_wait(awaited);
  return true;
}

void Stream::synchronize() {
  state_->health.require_device();
  const order::Clock awaited = order::clock_of(*this);
  released().faults.start_reading(state_->queue);
  state_->staging.finish();
  order::note_host_wait(awaited);
  state_->raise_errors();
}

void Stream::drain() const {
  const order::Clock awaited = order::clock_of(*this);
  try {
    released();
  } catch (const Error&) {
    device().defer(std::current_exception());
  }
  finish(*state_->queue.open());
  order::note_host_wait(awaited);
}

}  // namespace paddle_opencl
