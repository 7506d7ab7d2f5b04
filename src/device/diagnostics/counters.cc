#include "device/diagnostics/counters.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

namespace paddle_opencl {
namespace {

struct Operations {
  std::mutex mutex;
  std::deque<Operation> all;
};

Operations& known() {
  static auto* operations = new Operations;
  return *operations;
}

thread_local int running_id = -1;

}  // namespace

Counters& counters() {
  static Counters counters;
  return counters;
}

Operation& operation(std::string_view name) {
  auto& [mutex, all] = known();
  const std::scoped_lock lock(mutex);
  if (const auto found = std::ranges::find(all, name, &Operation::name); found != all.end()) return *found;
  Operation& added = all.emplace_back();
  added.name = name;
  added.id = static_cast<int>(all.size()) - 1;
  return added;
}

std::vector<const Operation*> operations() {
  auto& [mutex, all] = known();
  const std::scoped_lock lock(mutex);
  std::vector<const Operation*> list;
  list.reserve(all.size());
  for (const Operation& each : all) list.push_back(&each);
  return list;
}

OperationScope::OperationScope(int id) : outer_id_(std::exchange(running_id, id)) {}

OperationScope::OperationScope(Operation& operation) : OperationScope(operation.id) {
  operation.launches.fetch_add(1, std::memory_order_relaxed);
}

OperationScope::~OperationScope() { running_id = outer_id_; }

int OperationScope::current_id() { return running_id; }

}  // namespace paddle_opencl
