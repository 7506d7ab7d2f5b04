#include "plugin/runtime/executor_waits.h"

#include <utility>

#include "plugin/runtime/current.h"
#include "plugin/runtime/interpreter.h"
#include "plugin/runtime/redirect.h"

namespace paddle_opencl::plugin {
namespace {

namespace framework = paddle::framework;

thread_local bool run_is_ending = false;
thread_local int keepers = 0;

void run_instructions(framework::PirInterpreter* interpreter, const void* instructions) {
  TraceRunInstructionList(interpreter, instructions);
  run_is_ending = keepers == 0 && is_ours(GetPlace(interpreter));
}

}  // namespace

void drop_executor_waits() {
  if (!can_have("running ahead under to_static", framework::GetPlace, framework::TraceRunInstructionList)) return;
  redirect(framework::TraceRunInstructionList, run_instructions);
}

bool is_dropped_wait() { return std::exchange(run_is_ending, false); }

KeptWaits::KeptWaits() { ++keepers; }

KeptWaits::~KeptWaits() { --keepers; }

}  // namespace paddle_opencl::plugin
