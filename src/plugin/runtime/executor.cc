#include "plugin/runtime/executor.h"

#include "paddle/phi/backends/context_pool.h"
#include "plugin/runtime/current.h"
#include "plugin/runtime/interpreter.h"
#include "plugin/runtime/redirect.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports this, but ships no header for it.
namespace paddle::framework::interpreter {
class ContextManager;
using Context = std::shared_future<std::unique_ptr<phi::DeviceContext>>;
// Its member, which gives the context of a named stream.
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
  is_ours(GetPlace(graph)) ? TraceRunImpl(graph) : MultiThreadRunImpl(graph);
}

}  // namespace

void run_graphs_in_order() {
  if (can_have("one stream for each graph", interpreter::Get)) redirect(interpreter::Get, context_of_stream);
  if (can_have("one thread for each graph", framework::GetPlace, framework::TraceRunImpl,
               framework::MultiThreadRunImpl))
    redirect(framework::MultiThreadRunImpl, run_in_threads);
}

}  // namespace paddle_opencl::plugin
