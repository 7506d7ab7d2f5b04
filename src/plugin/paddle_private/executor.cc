#include "plugin/paddle_private/executor.h"

#include <utility>

#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/os_info.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/runtime/current.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports these, but ships no header for them.
namespace paddle::framework {
class PirInterpreter;

// PirInterpreter's members, as the functions that they are.
#define INTERPRETER_MEMBER(name) asm("_ZN6paddle9framework14PirInterpreter" name) __attribute__((weak))
const phi::Place& GetPlace(const PirInterpreter*) asm("_ZNK6paddle9framework14PirInterpreter8GetPlaceEv")
    __attribute__((weak));
void MultiThreadRunImpl(PirInterpreter*) INTERPRETER_MEMBER("18MultiThreadRunImplEv");
// In the calling thread. It calls the next, and then waits.
void TraceRunImpl(PirInterpreter*) INTERPRETER_MEMBER("12TraceRunImplEv");
void TraceRunInstructionList(PirInterpreter*, const void* instructions) INTERPRETER_MEMBER(
    "23TraceRunInstructionListERKSt6vectorISt10unique_ptrINS0_15InstructionBaseESt14default_deleteIS4_EESaIS7_EE");
#undef INTERPRETER_MEMBER
}  // namespace paddle::framework
// NOLINTEND(readability-identifier-naming)

// NOLINTBEGIN(readability-identifier-naming): Paddle exports this, but ships no header for it.
namespace paddle::framework::interpreter {
class ContextManager;
using Context = std::shared_future<std::unique_ptr<phi::DeviceContext>>;
// ContextManager's member, which gives the context of a named stream.
Context Get(ContextManager*, const std::string& stream, const phi::Place&, int priority) asm(
    "_ZN6paddle9framework11interpreter14ContextManager3GetERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKN3"
    "phi5PlaceEi") __attribute__((weak));
}  // namespace paddle::framework::interpreter
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

namespace framework = paddle::framework;
namespace interpreter = framework::interpreter;

interpreter::Context context_of_stream(interpreter::ContextManager* manager, const std::string& stream,
                                       const phi::Place& place, int priority) {
  return is_ours(place) ? phi::DeviceContextPool::Instance().device_contexts().at(place)
                        : Get(manager, stream, place, priority);
}

void run_in_threads(framework::PirInterpreter* graph) {
  if (is_ours(GetPlace(graph))) {
    TraceRunImpl(graph);
  } else {
    MultiThreadRunImpl(graph);
  }
}

thread_local bool run_is_ending = false;
thread_local bool wait_is_kept = false;

void run_instructions(framework::PirInterpreter* graph, const void* instructions) {
  const bool keeps_wait = std::exchange(wait_is_kept, false);  // but not those of its loops and branches
  TraceRunInstructionList(graph, instructions);
  run_is_ending = !keeps_wait && is_ours(GetPlace(graph));
}

}  // namespace

void drop_executor_waits() {
  patch("running ahead under to_static", {redirect(framework::TraceRunInstructionList, run_instructions)},
        exist(framework::GetPlace));
}

bool is_dropped_wait() { return std::exchange(run_is_ending, false); }

KeptWait::KeptWait() { wait_is_kept = true; }

KeptWait::~KeptWait() { wait_is_kept = false; }

bool is_executor_thread() { return phi::GetCurrentThreadName().find("_thread_") != std::string::npos; }

void run_graphs_in_order() {
  patch("one stream for each graph", {redirect(interpreter::Get, context_of_stream)});
  patch("one thread for each graph", {redirect(framework::MultiThreadRunImpl, run_in_threads)},
        exist(framework::GetPlace, framework::TraceRunImpl));
}

}  // namespace paddle_opencl::plugin
