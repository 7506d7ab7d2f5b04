#include "device/stream/batches.h"

#include <algorithm>
#include <limits>

namespace paddle_opencl {
namespace {

using Kind = Arguments::Kind;

bool is_buffer(const Arguments::Entry& entry) { return entry.kind == Kind::kRead || entry.kind == Kind::kWritten; }

int capacity_for(const Launch& job) {
  return batch_capacity(static_cast<int>(std::ranges::count_if(job.arguments.entries(), is_buffer)));
}

}  // namespace

void Batches::submit(const Launch& launch) {
  if (launch.scope == 0) {
    release();
    issuer_.issue(launch);
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (depends_on_held(launch)) release_locked();
  launch.joined != nullptr ? hold(launch) : issuer_.issue(launch);
}

void Batches::release() {
  if (!holds_any_) return;
  const std::scoped_lock lock(mutex_);
  release_locked();
}

bool Batches::depends_on_held(const Launch& launch) const {
  return std::ranges::any_of(launch.arguments.entries(), [&](const Arguments::Entry& entry) {
    if (!is_buffer(entry)) return false;
    const BufferRange range = launch.arguments.range(entry);
    const bool writes = entry.kind == Kind::kWritten;
    const auto clashes = [&](const Use& use) {
      return use.buffer() == range.buffer && use.begin < range.offset + range.bytes && range.offset < use.end &&
             (writes != use.writes || (writes && use.scope != launch.scope));
    };
    return std::ranges::any_of(batches_, [&](const Batch& batch) { return std::ranges::any_of(batch.uses, clashes); });
  });
}

void Batches::hold(const Launch& launch) {
  auto batch = std::ranges::find(batches_, launch.joined, [](const Batch& each) { return each.jobs[0].joined; });
  if (batch == batches_.end()) batch = batches_.emplace(batch);
  batch->jobs.push_back(launch);
  for (const Arguments::Entry& entry : launch.arguments.entries()) {
    const auto [buffer, offset, bytes] = launch.arguments.range(entry);
    if (buffer == nullptr) continue;
    batch->uses.push_back(
        {cl::Buffer(buffer, true), offset, offset + bytes, entry.kind == Kind::kWritten, launch.scope});
  }
  holds_any_ = true;
  ++ever_held_;
  if (std::ssize(batch->jobs) < capacity_for(launch)) return;
  const Batch full = std::move(*batch);
  batches_.erase(batch);
  issue(full);
}

void Batches::release_locked() {
  while (!batches_.empty()) {
    const Batch first = std::move(batches_.front());
    batches_.erase(batches_.begin());
    issue(first);
  }
  holds_any_ = false;  // only now may other threads pass
}

void Batches::issue(const Batch& batch) {
  const Launch& first = batch.jobs[0];
  if (batch.jobs.size() < kFewestJobs || !first.joined->fit().launchable) {
    for (const Launch& job : batch.jobs) issuer_.issue(job);
    return;
  }
  Grid grid{.groups = 0, .group_size = first.grid.group_size};
  std::vector<std::byte> table;
  std::vector<int32_t> starts(capacity_for(first), std::numeric_limits<int32_t>::max());
  for (size_t i = 0; i < batch.jobs.size(); ++i) {
    const Launch& job = batch.jobs[i];
    starts[i] = static_cast<int32_t>(grid.groups);
    grid.groups += job.grid.groups;
    grid.work += job.grid.work;
    for (const Arguments::Entry& entry : job.arguments.entries()) {
      const auto* value = static_cast<const std::byte*>(job.arguments.value(entry));
      if (!is_buffer(entry)) table.insert(table.end(), value, value + entry.size);
    }
  }
  issuer_.issue_joined(*first.joined, grid, table, [&](cl_kernel kernel, cl_mem uploaded) {
    cl_uint index = 0;
    const auto set = [&](size_t size, const void* value) {
      check(clSetKernelArg(kernel, index++, size, value), "set a kernel argument");
    };
    set(sizeof(cl_mem), static_cast<const void*>(&uploaded));
    set(starts.size() * sizeof(int32_t), starts.data());
    for (size_t i = 0; i < starts.size(); ++i) {
      const Arguments& arguments = batch.jobs[std::min(i, batch.jobs.size() - 1)].arguments;
      for (const Arguments::Entry& entry : arguments.entries()) {
        if (is_buffer(entry)) set(entry.size, arguments.value(entry));
      }
    }
  });
}

}  // namespace paddle_opencl
