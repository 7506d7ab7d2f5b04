#include "device/stream/command.h"

#include "device/diagnostics/counters.h"

namespace paddle_opencl {

std::vector<Access> accesses_of(const Launch& launch) {
  std::vector<Access> accesses;
  for (const Arguments::Entry& entry : launch.arguments.entries()) {
    const BufferRange range = launch.arguments.range(entry);
    if (range.buffer != nullptr)
      accesses.push_back({.range = range, .writes = entry.kind == Arguments::Kind::kWritten, .scope = launch.scope});
  }
  return accesses;
}

void CommandList::add(Command command) {
  for (const Access& access : std::visit([](const auto& each) { return accesses_of(each); }, command)) {
    buffers_.try_emplace(access.range.buffer, access.range.buffer, true);
    accesses_.push_back(access);
  }
  if (auto* upload = std::get_if<Upload>(&command))
    upload->bytes = uploads_.emplace_back(upload->bytes.begin(), upload->bytes.end());
  entries_.push_back({.command = command, .operation = OperationScope::current_id()});
}

void CommandList::drop_entries() {
  entries_.clear();
  uploads_.clear();
}

}  // namespace paddle_opencl
