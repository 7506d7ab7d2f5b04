#include "device/stream/batcher.h"

#include <algorithm>
#include <limits>

#include "device/diagnostics/counters.h"

namespace paddle_opencl {
namespace {

bool is_buffer(const Arguments::Entry& entry) {
  return entry.kind == Arguments::Kind::kRead || entry.kind == Arguments::Kind::kWritten;
}

size_t capacity_for(const Launch& job) {
  return batch_capacity(static_cast<int>(std::ranges::count_if(job.arguments.entries(), is_buffer)));
}

const Launch& job_at(const CommandList& jobs, size_t index) { return std::get<Launch>(jobs.entries()[index].command); }

// Writes of one scope go to different elements.
bool clash(const Access& a, const Access& b) {
  return a.range.buffer == b.range.buffer && a.range.offset < b.range.offset + b.range.bytes &&
         b.range.offset < a.range.offset + a.range.bytes && (a.writes != b.writes || (a.writes && a.scope != b.scope));
}

Batch joined(const CommandList& jobs) {
  const Launch& first = job_at(jobs, 0);
  Batch batch{.kernel = first.joined,
              .grid = {.groups = 0, .group_size = first.grid.group_size},
              .first_groups = std::vector(capacity_for(first), std::numeric_limits<int32_t>::max())};
  for (size_t i = 0; i < batch.first_groups.size(); ++i) {
    // A spare place has no groups, but needs buffers all the same.
    const bool is_spare = i >= jobs.entries().size();
    const Launch& job = job_at(jobs, is_spare ? jobs.entries().size() - 1 : i);
    for (const Arguments::Entry& entry : job.arguments.entries()) {
      const auto* value = static_cast<const std::byte*>(job.arguments.value(entry));
      if (is_buffer(entry)) {
        batch.buffers.push_back(job.arguments.range(entry).buffer);
      } else if (!is_spare) {
        batch.table.insert(batch.table.end(), value, value + entry.size);
      }
    }
    if (is_spare) continue;
    batch.first_groups[i] = static_cast<int32_t>(batch.grid.groups);
    batch.grid.groups += job.grid.groups;
    batch.grid.work += job.grid.work;
    batch.grid.bytes += job.grid_with_bytes().bytes;
  }
  return batch;
}

}  // namespace

void Batch::pass_to(cl_kernel handle, cl_mem uploaded_table) const {
  cl_uint index = 0;
  const auto set = [&](size_t size, const void* value) {
    check(clSetKernelArg(handle, index++, size, value), "set a kernel argument");
  };
  set(sizeof(cl_mem), static_cast<const void*>(&uploaded_table));
  set(first_groups.size() * sizeof(int32_t), first_groups.data());
  for (const cl_mem& buffer : buffers) set(sizeof(cl_mem), static_cast<const void*>(&buffer));
}

void Batcher::submit(const Launch& launch) {
  if (launch.scope == 0) {
    release();
    return sink_.execute(launch);
  }
  const std::scoped_lock lock(mutex_);
  if (depends_on_held(launch)) release_locked();
  if (launch.joined == nullptr) return sink_.execute(launch);
  hold(launch);
}

void Batcher::release() {
  if (!holds_any_) return;
  const std::scoped_lock lock(mutex_);
  release_locked();
}

bool Batcher::depends_on_held(const Launch& launch) const {
  if (held_.empty()) return false;
  return std::ranges::any_of(accesses_of(launch), [&](const Access& access) {
    const auto clashes = [&](const Access& earlier) { return clash(access, earlier); };
    return std::ranges::any_of(held_,
                               [&](const CommandList& jobs) { return std::ranges::any_of(jobs.accesses(), clashes); });
  });
}

void Batcher::hold(const Launch& launch) {
  auto jobs = std::ranges::find(held_, launch.joined, [](const CommandList& each) { return job_at(each, 0).joined; });
  if (jobs == held_.end()) jobs = held_.emplace(jobs);
  jobs->add(launch);
  holds_any_ = true;
  if (jobs->entries().size() < capacity_for(launch)) return;
  const CommandList full = std::move(*jobs);
  held_.erase(jobs);
  pass_on(full);
}

void Batcher::release_locked() {
  while (!held_.empty()) {
    const CommandList first = std::move(held_.front());
    held_.pop_front();
    pass_on(first);
  }
  holds_any_ = false;  // only now may other threads pass
}

void Batcher::pass_on(const CommandList& jobs) {
  const OperationScope first(jobs.entries().front().operation);
  if (jobs.entries().size() >= kFewestJobs && job_at(jobs, 0).joined->fit().launchable)
    return sink_.execute(joined(jobs));
  for (size_t i = 0; i < jobs.entries().size(); ++i) sink_.execute(job_at(jobs, i));
}

}  // namespace paddle_opencl
