#include "plugin/capture/cuda_graph.h"

#include <fstream>
#include <typeinfo>

#include "plugin/capture/capture.h"
#include "plugin/core/exports.h"
#include "plugin/core/paddle_releases.h"
#include "plugin/runtime/callback_tools.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {
namespace {

class Graph final : public Capture {
 public:
  using Capture::Capture;

  void interrupt(std::string_view work) override {
    const int op = OperationScope::current_id();
    failure_ = op < 0 ? std::string(work) : fmt::format("{} in {}", work, operations().at(op)->name);
    abandon();
    fail(ErrorKind::kUnsupported, "a graph cannot hold {}. The capture has ended, and its work so far has run",
         failure_);
  }

  bool has_failed() const { return !failure_.empty(); }

  void launch(Stream& stream) {
    require(!has_failed(), "this graph cannot be replayed: its capture ended at {}", failure_);
    replay(stream);
  }

 private:
  // Paddle gives each graph a pool, though not all that is made during a capture comes from it. The class of that
  // pool's allocations has no header.
  bool is_pooled(const Holder& holder) const override {
    const phi::Allocation& allocation = *holder;
    return std::string_view(typeid(allocation).name()).ends_with("CUDAGraphAllocator17PrivateAllocationE");
  }

  std::string failure_;
};

// Paddle has two handles of a graph, and frees one at once.
using Handle = std::shared_ptr<Graph>;

// Paddle captures one graph at a time.
Handle& capturing() {
  static auto* graph = new Handle;
  return *graph;
}

#if PADDLE_HAS_GRAPHS
Graph& graph_of(void* handle) { return **static_cast<Handle*>(handle); }

template <class Opaque>
C_Status destroy(Opaque handle) {
  return releasing([&] { delete reinterpret_cast<Handle*>(handle); });
}

void write_dot_file(Recording& recording, const char* path) {
  std::ofstream file(path);
  file << "digraph {\n";
  int node = 0;
  for (const std::string& command : recording.describe()) {
    file << fmt::format("  {} [label=\"{}\"]\n", node, command);
    if (node++ > 0) file << fmt::format("  {} -> {}\n", node - 2, node - 1);
  }
  file << "}\n" << std::flush;
  require(file.good(), "could not write {}", path);
}

// Before a capture, Paddle insists on making these.
void set_blas_callbacks(C_DeviceInterface& table) {
  static char unused;
  table.init_blas_handle = [](C_Device, C_BLASHandle* handle, C_Stream) {
    *handle = reinterpret_cast<C_BLASHandle>(&unused);
    return C_SUCCESS;
  };
  table.init_blaslt_handle = [](C_Device, C_BLASLtHandle* handle) {
    *handle = reinterpret_cast<C_BLASLtHandle>(&unused);
    return C_SUCCESS;
  };
  table.blas_set_math_mode = [](auto...) { return C_SUCCESS; };
  table.destroy_blas_handle = [](auto...) { return C_SUCCESS; };
  table.destroy_blaslt_handle = [](auto...) { return C_SUCCESS; };
}
#endif

}  // namespace

void set_graph_callbacks([[maybe_unused]] C_DeviceInterface& table) {
#if PADDLE_HAS_GRAPHS
  set_blas_callbacks(table);
  table.cuda_stream_begin_capture = [](C_Device device, C_Stream, C_StreamCaptureMode mode) {
    return guarded([&] {
      capturing() = std::make_shared<Graph>(device_of(device));
      capturing()->start(mode != C_StreamCaptureModeThreadLocal);
    });
  };
  table.cuda_stream_capture_info = [](C_Device, C_Stream, C_StreamCaptureStatus* status, auto* id, auto...) {
    *status = capturing() ? C_StreamCaptureStatusActive : C_StreamCaptureStatusNone;
    if (id != nullptr) *id = reinterpret_cast<uintptr_t>(capturing().get());
    return C_SUCCESS;
  };
  // If this threw, Paddle would never begin another capture.
  table.cuda_stream_end_captrue = [](C_Device, C_Stream, C_CudaGraph* graph) {
    if (!capturing()->has_failed()) capturing()->finish();
    *graph = reinterpret_cast<C_CudaGraph>(new Handle(std::move(capturing())));
    return C_SUCCESS;
  };
  // Paddle asks only whether there are any, and drops a graph without.
  table.cuda_graph_get_nodes = [](C_CudaGraph, C_CudaGraphNode*, size_t* count) {
    *count = 1;
    return C_SUCCESS;
  };
  table.cuda_graph_instantiate = [](C_GraphExec* executable, C_CudaGraph* graph, auto...) {
    *executable = reinterpret_cast<C_GraphExec>(new Handle(*reinterpret_cast<Handle*>(*graph)));
    return C_SUCCESS;
  };
  table.get_parameter_setter_for_exec_graph = [](C_CudaGraph, C_GraphHookManager* hooks) {
    *hooks = {};
    return C_SUCCESS;
  };
  table.cuda_graph_launch = [](C_Device device, C_GraphExec executable, C_Stream stream) {
    return guarded([&] { graph_of(executable).launch(stream_of(device, stream)); });
  };
  table.cuda_graph_debug_dot_print = [](C_CudaGraph graph, const char* path, unsigned) {
    return guarded([&] { write_dot_file(graph_of(graph).recording(), path); });
  };
  table.cuda_graph_destroy = destroy<C_CudaGraph>;
  table.cuda_graph_exec_destroy = destroy<C_GraphExec>;
  table.cuda_thread_exchange_stream_capthure_mode = [](auto...) { return C_SUCCESS; };
#endif
}

// Empty unless this thread's work is being captured.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_capturing() {
  return reply([] {
    return std::ranges::any_of(visible_devices(), [](const Device* each) { return Recorder::active(*each) != nullptr; })
               ? "yes"
               : "";
  });
}

// Empty unless a capture is under way in any thread, and has not been interrupted.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_graph_is_recording() {
  return reply([] { return capturing() && !capturing()->has_failed() ? "yes" : ""; });
}

// While it is on, this thread's ops run at once, and take their memory from Paddle's usual pool.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_pause_capture(int on) {
  thread_local std::optional<Recorder::Pause> pause;
  thread_local const phi::Allocator* graph_pool = nullptr;
  return reply([&] {
#if PADDLE_HAS_GRAPHS
    auto& context = const_cast<phi::CustomContext&>(context_at(current_place()));
    if (on != 0) graph_pool = &context.GetCUDAGraphAllocator();
    context.SetCUDAGraphAllocator(on != 0 ? &context.GetAllocator() : graph_pool);
#endif
    on != 0 ? void(pause.emplace()) : pause.reset();
    return "";
  });
}

// For what Python knows that a graph cannot hold.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_interrupt(const char* work) {
  return reply([&] {
    for (const Device* device : visible_devices()) {
      if (const auto recorder = Recorder::active(*device)) recorder->interrupt(work);
    }
    return "";
  });
}

}  // namespace paddle_opencl::plugin
