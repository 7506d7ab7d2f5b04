#include "plugin/distributed/communicator.h"

#include "compute/core/view.h"
#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/diagnostics/order.h"
#include "paddle/phi/core/distributed/collective/process_group.h"

namespace paddle_opencl::plugin {
namespace {

// What is staged at a time. With less, waking the threads on its way would take longer than the copies.
constexpr int64_t kChunk = 16 << 20;
constexpr int64_t kLargestElement = 16;

std::vector<Communicator*>& all() {
  static auto* communicators = new std::vector<Communicator*>;
  return *communicators;
}

// Each thread keeps its own.
std::span<std::byte> staging(int which, int64_t bytes) {
  thread_local std::array<std::vector<std::byte>, 2> buffers;
  if (std::ssize(buffers.at(which)) < bytes) buffers.at(which).resize(bytes);
  return std::span(buffers.at(which)).first(bytes);
}

template <class Work>
void in_chunks(int64_t bytes, int64_t chunk, const Work& work) {
  for (int64_t offset = 0; offset < bytes; offset += chunk) work(offset, std::min(chunk, bytes - offset));
}

int64_t share_of(int64_t bytes, int ranks) {
  return compute::round_up(compute::ceil_div(bytes, ranks), kLargestElement);
}

// Part i is rank i's. The last may be short or empty.
std::vector<Message> cut(std::span<std::byte> whole, int ranks, size_t share) {
  std::vector<Message> parts;
  for (int peer = 0; peer < ranks; ++peer) {
    const size_t start = std::min(peer * share, whole.size());
    parts.push_back({peer, whole.subspan(start, std::min(share, whole.size() - start))});
  }
  return parts;
}

std::vector<Message> to_everyone(std::span<std::byte> bytes, int ranks) {
  std::vector<Message> copies(ranks, {0, bytes});
  for (int peer = 0; peer < ranks; ++peer) copies[peer].peer = peer;
  return copies;
}

}  // namespace

Region::Region(Location start, int64_t bytes) : offset_(start.offset), bytes_(bytes), device_(start.device) {
  if (bytes == 0) return;
  check(clRetainMemObject(start.buffer), "keep a buffer");
  buffer_.reset(start.buffer, clReleaseMemObject);
}

void Region::read(cl_command_queue queue, int64_t offset, std::span<std::byte> to) const {
  check(clEnqueueReadBuffer(queue, buffer_.get(), CL_TRUE, offset_ + offset, to.size(), to.data(), 0, nullptr, nullptr),
        "copy from the device");
  counters().bytes_to_host += std::ssize(to);
}

void Region::write(cl_command_queue queue, int64_t offset, std::span<const std::byte> from) const {
  // A blocking write may return before other queues can see it.
  cl_event written = nullptr;
  check(clEnqueueWriteBuffer(queue, buffer_.get(), CL_FALSE, offset_ + offset, from.size(), from.data(), 0, nullptr,
                             &written),
        "copy to the device");
  const cl_int status = clWaitForEvents(1, &written);
  clReleaseEvent(written);
  check(status, "copy to the device");
  counters().bytes_to_device += std::ssize(from);
}

Communicator::Communicator(const std::string& name, int rank, int size) : network_(name, rank, size) {
  all().push_back(this);
}

Communicator* Communicator::for_kernels() {
  const auto& groups = phi::distributed::ProcessGroupIdMap::GetInstance();
  const auto world = groups.find(0);
  if (world == groups.end() || world->second->GetSize() == 1) return nullptr;
  static auto* own = new Communicator("opencl/kernels", world->second->GetRank(), world->second->GetSize());
  return own;
}

void Communicator::leave_all() {
  for (Communicator* each : std::exchange(all(), {})) each->network_.leave();
}

uint64_t Communicator::next_tag(Line line) {
  const std::scoped_lock lock(mutex_);
  return 2 * counts_[line]++ + (line == kCollectives ? 1 : 0);
}

void Communicator::check_usable(const Stream& stream, std::initializer_list<const Region*> regions, int peer) {
  require(peer >= 0 && peer < size(), "there is no rank {} in a group of {}", peer, size());
  for (const Region* region : regions) {
    require(region->bytes() == 0 || region->device() == stream.device().index(),
            "a tensor is on opencl:{}, but its group runs on opencl:{}", region->device(), stream.device().index());
  }
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

template <class Work>
void Communicator::run(Stream& stream, const Region& from, const Region& to, const Work& work) {
  order::note_command(stream, {reading(from.start(), from.bytes()), writing(to.start(), to.bytes())});
  stream.run_on_host([work, tag = next_tag(kCollectives)](cl_command_queue queue) { work(queue, tag); });
}

// This rank's own messages are left out.
void Communicator::exchange(uint64_t tag, const std::vector<Message>& sent, const std::vector<Message>& received) try {
  const auto others = [&](std::vector<Message> messages) {
    std::erase_if(messages, [&](const Message& each) { return each.peer == rank(); });
    return messages;
  };
  network_.exchange(tag, others(sent), others(received));
} catch (...) {
  const std::scoped_lock lock(mutex_);
  failure_ = std::current_exception();
  throw;
}

void Communicator::reduce_parts(uint64_t tag, const std::vector<Message>& parts, std::span<std::byte> inbox,
                                compute::DType dtype, Reduction how) {
  const std::span<std::byte> mine = parts[rank()].bytes;
  const std::vector<Message> received = cut(inbox.first(mine.size() * size()), size(), mine.size());
  exchange(tag, parts, received);
  std::vector<const std::byte*> terms;
  terms.reserve(size());
  for (const auto& [peer, bytes] : received) terms.push_back(peer == rank() ? mine.data() : bytes.data());
  combine(how, dtype, terms, mine);
}

void Communicator::reduce(Stream& stream, const Region& from, const Region& to, compute::DType dtype, Reduction how,
                          std::optional<int> root) {
  check_usable(stream, {&from, &to}, root.value_or(0));
  check_reduction(how, dtype);
  run(stream, from, to, [=, this](cl_command_queue queue, uint64_t tag) {
    in_chunks(from.bytes(), kChunk, [&](int64_t offset, int64_t bytes) {
      const std::span<std::byte> chunk = staging(0, bytes);
      const int64_t share = share_of(bytes, size());
      const std::vector<Message> parts = cut(chunk, size(), share);
      from.read(queue, offset, chunk);
      reduce_parts(tag, parts, staging(1, share * size()), dtype, how);
      const bool wanted = root.value_or(rank()) == rank();
      exchange(tag,
               root ? std::vector<Message>{{*root, parts[rank()].bytes}} : to_everyone(parts[rank()].bytes, size()),
               wanted ? parts : std::vector<Message>{});
      if (wanted) to.write(queue, offset, chunk);
    });
  });
}

void Communicator::reduce_scatter(Stream& stream, const Region& from, const Region& to, compute::DType dtype,
                                  Reduction how) {
  check_usable(stream, {&from, &to});
  check_reduction(how, dtype);
  run(stream, from, to, [=, this](cl_command_queue queue, uint64_t tag) {
    in_chunks(to.bytes(), share_of(kChunk, size()), [&](int64_t offset, int64_t bytes) {
      const std::vector<Message> parts = cut(staging(0, bytes * size()), size(), bytes);
      for (const auto& [peer, part] : parts) from.read(queue, peer * to.bytes() + offset, part);
      reduce_parts(tag, parts, staging(1, bytes * size()), dtype, how);
      to.write(queue, offset, parts[rank()].bytes);
    });
  });
}

void Communicator::broadcast(Stream& stream, const Region& data, int root) {
  check_usable(stream, {&data}, root);
  run(stream, data, Region(data.start(), rank() == root ? 0 : data.bytes()),
      [=, this](cl_command_queue queue, uint64_t tag) {
        in_chunks(data.bytes(), kChunk, [&](int64_t offset, int64_t bytes) {
          const std::span<std::byte> chunk = staging(0, bytes);
          if (rank() == root) {
            data.read(queue, offset, chunk);
            exchange(tag, to_everyone(chunk, size()), {});
          } else {
            exchange(tag, {}, {{root, chunk}});
            data.write(queue, offset, chunk);
          }
        });
      });
}

void Communicator::all_gather(Stream& stream, const Region& from, const Region& to) {
  check_usable(stream, {&from, &to});
  run(stream, from, to, [=, this](cl_command_queue queue, uint64_t tag) {
    in_chunks(from.bytes(), share_of(kChunk, size()), [&](int64_t offset, int64_t bytes) {
      const std::vector<Message> parts = cut(staging(0, bytes * size()), size(), bytes);
      from.read(queue, offset, parts[rank()].bytes);
      exchange(tag, to_everyone(parts[rank()].bytes, size()), parts);
      for (const auto& [peer, part] : parts) to.write(queue, peer * from.bytes() + offset, part);
    });
  });
}

void Communicator::transfer(Stream& stream, const Region& region, int peer, bool sends) {
  check_usable(stream, {&region}, peer);
  const uint64_t tag = next_tag({peer, sends});
  std::unique_lock lock(mutex_);
  if (peer != rank()) {
    Worker& lane = lanes_[{peer, sends}];
    lock.unlock();
    const BufferRange range{region.start().buffer, region.start().offset, region.bytes()};
    stream.run_concurrently(lane, range, !sends, [=, this](cl_command_queue queue) {
      in_chunks(region.bytes(), kChunk, [&](int64_t offset, int64_t bytes) {
        const std::vector<Message> chunk{{peer, staging(0, bytes)}};
        if (sends) region.read(queue, offset, chunk[0].bytes);
        if (sends) {
          exchange(tag, chunk, {});
        } else {
          exchange(tag, {}, chunk);
        }
        if (!sends) region.write(queue, offset, chunk[0].bytes);
      });
    });
  } else if (own_transfers_.empty() || own_transfers_.front().first == sends) {
    own_transfers_.emplace_back(sends, region);
  } else {
    const Region other = own_transfers_.front().second;
    own_transfers_.pop_front();
    lock.unlock();
    const auto& [from, to] = sends ? std::tie(region, other) : std::tie(other, region);
    require(from.bytes() == to.bytes(), "a rank sends itself {} bytes, but awaits {}", from.bytes(), to.bytes());
    if (to.bytes() > 0) stream.copy(to.start(), from.start(), to.bytes());
  }
}

}  // namespace paddle_opencl::plugin
