#include "plugin/runtime/replays.h"

#include <list>

#include "compute/copy/copy.h"
#include "device/diagnostics/trace.h"
#include "paddle/fluid/pir/dialect/kernel/ir/kernel_type.h"
#include "paddle/pir/include/core/builtin_attribute.h"
#include "paddle/pir/include/core/program.h"
#include "plugin/core/registry.h"
#include "plugin/exports.h"
#include "plugin/passes/graph.h"
#include "plugin/passes/in_place.h"
#include "plugin/runtime/current.h"
#include "plugin/runtime/executor_waits.h"
#include "plugin/runtime/recorded_run.h"
#include "plugin/runtime/redirect.h"
#include "plugin/runtime/rehearsal.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports these, but ships no header for them.
namespace paddle::framework {
class Scope;
class InstructionBase;
class ValueExecutionInfo;
class NaiveExecutor;
namespace interpreter {
struct ExecutionConfig;
}
using Hook = std::function<void(InstructionBase*, ValueExecutionInfo*, Scope*)>;

// Members of NaiveExecutor, as the functions that they are.
#define MEMBER(name) asm("_ZN6paddle9framework13NaiveExecutor" name) __attribute__((weak))
void PrepareInterpreterCore(NaiveExecutor*, Scope*, const pir::Program&, const interpreter::ExecutionConfig&)
    MEMBER("22PrepareInterpreterCoreEPNS0_5ScopeERKN3pir7ProgramERKNS0_11interpreter15ExecutionConfigE");
void RunInterpreterCore(NaiveExecutor*, const std::vector<std::string>&, bool, bool)
    MEMBER("18RunInterpreterCoreERKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS8_EEbb");
phi::DenseTensor* FindTensor(NaiveExecutor*, const std::string&)
    MEMBER("10FindTensorERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
void RegisterInputHook(NaiveExecutor*, const Hook&)
    MEMBER("17RegisterInputHookERKSt8functionIFvPNS0_15InstructionBaseEPNS0_18ValueExecutionInfoEPNS0_5ScopeEEE");
void RegisterOutputHook(NaiveExecutor*, const Hook&)
    MEMBER("18RegisterOutputHookERKSt8functionIFvPNS0_15InstructionBaseEPNS0_18ValueExecutionInfoEPNS0_5ScopeEEE");
void Destroy(NaiveExecutor*) MEMBER("D1Ev");
}  // namespace paddle::framework
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

namespace framework = paddle::framework;
using framework::NaiveExecutor;
using Tensors = RecordedRun::Tensors;

constexpr size_t kMostShapes = 16;

std::atomic<int64_t> replays;
bool is_redirected = false;
thread_local std::optional<Guess> next_rehearsal;

// The storage of one output. The caller may still hold the last result, or pass it in again, so each run gets its own.
class Result {
 public:
  void before_run(DenseTensor& output) {
    if (output.has_allocation() && output.Holder() != last_.lock()) given_ = output;
    output.clear();
  }

  void after_run(DenseTensor& output) {
    if (given_.has_allocation() && on_device(given_) && given_.meta().dtype == output.dtype() &&
        given_.dims() == output.dims()) {
      Context(context_at(given_.place())).assign(&given_, output);
      output = given_;
    }
    last_ = output.Holder();
  }

 private:
  std::weak_ptr<phi::Allocation> last_;
  DenseTensor given_;  // by share_external_data()
};

class Predictor {
 public:
  Predictor(NaiveExecutor* executor, pir::Block& block) : executor_(executor) {
    const Aliases aliases(block);
    is_replayable_ = !aliases.changes_state();
    std::set<std::string> given;  // an output with the name of an input or a weight is that variable
    for (pir::Operation& op : block) {
      const auto text = [&](const char* name) { return op.attribute<pir::StrAttribute>(name).AsString(); };
      if (name_of(&op) == "data" || name_of(&op) == "feed") {
        given.insert(text("name"));
        if (aliases.is_written(op.result(0))) written_.push_back(text("name"));
      }
      if (name_of(&op) == "parameter") given.insert(text("parameter_name"));
      if (op.HasAttribute(kReplayable)) {
        inputs_.push_back(text("name"));
        std::vector<int64_t>& numbers = declared_.emplace_back();
        for (const pir::Attribute each : op.attribute<pir::ArrayAttribute>(kReplayable).AsVector())
          numbers.push_back(each.dyn_cast<pir::Int64Attribute>().data());
      }
      if (name_of(&op) == "fetch") is_replayable_ = false;
      if (name_of(&op) != "shadow_output") continue;
      const pir::Value output = op.operand_source(0);
      if (aliases.is_external(output) || given.contains(text("output_name")) ||
          !output.type().isa<paddle::dialect::AllocatedDenseTensorType>()) {
        is_replayable_ = false;
      } else {
        outputs_.push_back(text("output_name"));
      }
    }
    is_replayable_ = is_replayable_ && !inputs_.empty() && !outputs_.empty();
  }

  // A hook must see each op run.
  void forbid_replay() { is_replayable_ = false; }

  void rehearse(const Guess& guess, const std::function<void()>& interpret) const {
    if (!is_replayable_) return;
    plugin::rehearse(guess, find(inputs_), declared_, interpret);
    for (DenseTensor* output : find(outputs_)) output->clear();
  }

  void run(const std::function<void()>& interpret) {
    const Tensors outputs = find(outputs_);
    results_.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) results_[i].before_run(*outputs[i]);
    try {
      is_replayable_ ? replay_or_interpret(interpret) : interpret_with_writes(interpret);
    } catch (...) {
      for (DenseTensor* output : outputs) output->clear();  // or they would be taken for the caller's
      throw;
    }
    for (size_t i = 0; i < outputs.size(); ++i) results_[i].after_run(*outputs[i]);
  }

 private:
  struct Case {
    std::vector<std::pair<DataType, phi::DDim>> inputs;
    int64_t runs = 0;
    std::shared_ptr<RecordedRun> replay;
  };

  // Ops take compact tensors, so a view that the model writes is copied out and back.
  void interpret_with_writes(const std::function<void()>& interpret) const {
    std::vector<std::pair<DenseTensor*, DenseTensor>> views;
    for (DenseTensor* input : find(written_)) {
      if (!input->has_allocation() || !on_device(*input) || input->meta().is_contiguous()) continue;
      const DenseTensor& view = views.emplace_back(input, std::exchange(*input, {})).second;
      Context(context_at(view.place())).assign(input, view);
    }
    interpret();
    for (const auto& [input, view] : views) {
      const Context ctx(context_at(view.place()));
      compute::copy(ctx, ctx.view(*input), ctx.strided(view));
      *input = view;
    }
  }

  void replay_or_interpret(const std::function<void()>& interpret) {
    const Tensors inputs = find(inputs_);
    const phi::Place place = inputs[0]->has_allocation() ? inputs[0]->place() : phi::Place();
    const auto can_be_copied = [&](const DenseTensor* each) {
      return RecordedRun::is_plain(*each) && each->place() == place;
    };
    if (!std::ranges::all_of(inputs, can_be_copied) || !is_ours(place) || is_tracing() ||
        Recorder::active(device_at(place.GetDeviceId()))) {
      interpret();
      return;
    }
    Case& known = case_of(inputs);
    if (++known.runs == 2) {
      const auto replay = std::make_shared<RecordedRun>(context_at(place), workspace_);
      const auto run = [&] {
        interpret();
        return find(outputs_);
      };
      if (replay->record(inputs, run)) known.replay = replay;
      if (std::ranges::none_of(cases_, [](const Case& each) { return each.replay != nullptr; })) workspace_ = {};
    } else if (!known.replay) {
      interpret();
    }
    if (!known.replay) return;
    known.replay->run(inputs, find(outputs_));
    ++replays;
  }

  Tensors find(const std::vector<std::string>& names) const {
    Tensors tensors;
    for (const std::string& name : names) tensors.push_back(FindTensor(executor_, name));
    return tensors;
  }

  Case& case_of(const Tensors& inputs) {
    Case wanted;
    for (const DenseTensor* input : inputs) wanted.inputs.emplace_back(input->dtype(), input->dims());
    const auto found = std::ranges::find(cases_, wanted.inputs, &Case::inputs);
    found != cases_.end() ? cases_.splice(cases_.begin(), cases_, found) : cases_.push_front(std::move(wanted));
    if (cases_.size() > kMostShapes) cases_.pop_back();
    return cases_.front();
  }

  NaiveExecutor* executor_;
  std::vector<std::string> inputs_, outputs_, written_;
  std::vector<std::vector<int64_t>> declared_;
  bool is_replayable_ = false;
  std::vector<Result> results_;
  Workspace workspace_;
  std::list<Case> cases_;  // the latest first
};

// Each is run by one thread at a time.
class Predictors {
 public:
  static Predictors& all() {
    static auto* predictors = new Predictors;
    return *predictors;
  }

  std::shared_ptr<Predictor> find(NaiveExecutor* executor) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(executor);
    return found != known_.end() ? found->second : nullptr;
  }

  void set(NaiveExecutor* executor, std::shared_ptr<Predictor> predictor) {
    const std::scoped_lock lock(mutex_);
    known_[executor].swap(predictor);
    if (known_[executor] == nullptr) known_.erase(executor);
  }

 private:
  std::mutex mutex_;
  std::map<NaiveExecutor*, std::shared_ptr<Predictor>> known_;
};

void prepare(NaiveExecutor* executor, framework::Scope* scope, const pir::Program& program,
             const framework::interpreter::ExecutionConfig& config) {
  PrepareInterpreterCore(executor, scope, program, config);
  pir::Block& block = *const_cast<pir::Program&>(program).block();  // Paddle walks only blocks that may change
  Predictors::all().set(executor, uses_device(block) ? std::make_shared<Predictor>(executor, block) : nullptr);
}

void run(NaiveExecutor* executor, const std::vector<std::string>& feeds, bool fetches, bool switches_stream) {
  const KeptWaits waits;  // programs time a predictor's run, and catch its errors
  const auto interpret = [&] { RunInterpreterCore(executor, feeds, fetches, switches_stream); };
  const auto predictor = Predictors::all().find(executor);
  try {
    if (const auto guess = std::exchange(next_rehearsal, {})) {
      if (predictor) predictor->rehearse(*guess, interpret);
    } else {
      predictor ? predictor->run(interpret) : interpret();
    }
  } catch (const Error&) {
    rethrow_for_paddle("opencl");
  }
}

template <auto Original>
void add_hook(NaiveExecutor* executor, const framework::Hook& hook) {
  if (const auto predictor = Predictors::all().find(executor)) predictor->forbid_replay();
  Original(executor, hook);
}

void destroy(NaiveExecutor* executor) {
  Predictors::all().set(executor, nullptr);
  Destroy(executor);
}

}  // namespace

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_predictor_replays() {
  return reply([] { return std::to_string(replays); });
}

// Makes this thread's next run of a predictor a rehearsal, or with a negative device no longer. Empty if it cannot.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_rehearse_next(int device, int height, int width) {
  return reply([&] {
    next_rehearsal.reset();
    if (device < 0 || !is_redirected || !can_rehearse(device_at(device))) return "";
    next_rehearsal = {.device = device, .height = height, .width = width};
    return "yes";
  });
}

void replay_predictors() {
  if (!can_have("replay in predictors", framework::PrepareInterpreterCore, framework::RunInterpreterCore,
                framework::FindTensor, framework::RegisterInputHook, framework::RegisterOutputHook, framework::Destroy))
    return;
  is_redirected = true;
  redirect(framework::PrepareInterpreterCore, prepare);
  redirect(framework::RunInterpreterCore, run);
  redirect(framework::RegisterInputHook, add_hook<framework::RegisterInputHook>);
  redirect(framework::RegisterOutputHook, add_hook<framework::RegisterOutputHook>);
  redirect(framework::Destroy, destroy);
}

}  // namespace paddle_opencl::plugin
