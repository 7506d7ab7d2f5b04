// Recordings of what a Python function of ours does in its own thread, as _llm/recording.py uses them. Unlike a
// CUDAGraph, one leaves other threads and Paddle's allocator alone.

#include "plugin/capture/recorded_run.h"
#include "plugin/core/exports.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {
namespace {

struct RecordedStep {
  Workspace workspace;
  std::shared_ptr<RecordedRun> run = std::make_shared<RecordedRun>(context_at(current_place()), workspace);
};

}  // namespace

// The address of a recording that has not run. It is empty if the work cannot be recorded, and has then run.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_record_step(void (*work)()) {
  return reply([&] {
    auto step = std::make_unique<RecordedStep>();
    const bool is_whole = step->run->record({}, [&] {
      work();
      return RecordedRun::Tensors{};
    });
    return is_whole ? fmt::format("{}", static_cast<void*>(step.release())) : "";
  });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_replay_step(void* step) {
  return reply([&] {
    static_cast<RecordedStep*>(step)->run->run({}, {}, false);
    return "";
  });
}

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_drop_step(void* step) {
  return reply([&] {
    delete static_cast<RecordedStep*>(step);
    return "";
  });
}

}  // namespace paddle_opencl::plugin
