#include "plugin/paddle_private/predictor_hooks.h"

#include <map>
#include <mutex>

#include "paddle/pir/include/core/program.h"
#include "plugin/core/boundary.h"
#include "plugin/fusion/passes/loops.h"
#include "plugin/paddle_private/executor.h"
#include "plugin/paddle_private/inplace_pass.h"
#include "plugin/paddle_private/redirect.h"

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
#define EXECUTOR_MEMBER(name) asm("_ZN6paddle9framework13NaiveExecutor" name) __attribute__((weak))
void PrepareInterpreterCore(NaiveExecutor*, Scope*, const pir::Program&, const interpreter::ExecutionConfig&)
    EXECUTOR_MEMBER("22PrepareInterpreterCoreEPNS0_5ScopeERKN3pir7ProgramERKNS0_11interpreter15ExecutionConfigE");
void RunInterpreterCore(NaiveExecutor*, const std::vector<std::string>&, bool, bool)
    EXECUTOR_MEMBER("18RunInterpreterCoreERKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS8_EEbb");
phi::DenseTensor* FindTensor(NaiveExecutor*, const std::string&)
    EXECUTOR_MEMBER("10FindTensorERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
void RegisterInputHook(NaiveExecutor*, const Hook&) EXECUTOR_MEMBER(
    "17RegisterInputHookERKSt8functionIFvPNS0_15InstructionBaseEPNS0_18ValueExecutionInfoEPNS0_5ScopeEEE");
void RegisterOutputHook(NaiveExecutor*, const Hook&) EXECUTOR_MEMBER(
    "18RegisterOutputHookERKSt8functionIFvPNS0_15InstructionBaseEPNS0_18ValueExecutionInfoEPNS0_5ScopeEEE");
void Destroy(NaiveExecutor*) EXECUTOR_MEMBER("D1Ev");
}  // namespace paddle::framework
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

namespace framework = paddle::framework;
using framework::NaiveExecutor;

PredictorRunner::Make make_runner = nullptr;

class Runners {
 public:
  static Runners& all() {
    static auto* runners = new Runners;
    return *runners;
  }

  std::shared_ptr<PredictorRunner> find(NaiveExecutor* executor) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(executor);
    return found != known_.end() ? found->second : nullptr;
  }

  void set(NaiveExecutor* executor, std::shared_ptr<PredictorRunner> runner) {
    const std::scoped_lock lock(mutex_);
    known_[executor].swap(runner);
    if (known_[executor] == nullptr) known_.erase(executor);
  }

 private:
  std::mutex mutex_;
  std::map<NaiveExecutor*, std::shared_ptr<PredictorRunner>> known_;
};

void prepare(NaiveExecutor* executor, framework::Scope* scope, const pir::Program& program,
             const framework::interpreter::ExecutionConfig& config) {
  pir::Block& block = *const_cast<pir::Program&>(program).block();  // Paddle walks only blocks that may change
  if (uses_device(block)) keep_conditions_on_host(block);
  PrepareInterpreterCore(executor, scope, program, config);
  Runners::all().set(executor,
                     make_runner(block, [executor](const std::string& name) { return FindTensor(executor, name); }));
}

void run(NaiveExecutor* executor, const std::vector<std::string>& feeds, bool fetches, bool switches_stream) {
  const KeptWait wait;  // programs time a predictor's run, and catch its errors
  const auto interpret = [&] { RunInterpreterCore(executor, feeds, fetches, switches_stream); };
  const auto runner = Runners::all().find(executor);
  try {
    if (runner) return runner->run(interpret);
    interpret();
  } catch (const Error&) {
    rethrow_for_paddle("opencl");
  }
}

template <auto Original>
void add_hook(NaiveExecutor* executor, const framework::Hook& hook) {
  if (const auto runner = Runners::all().find(executor)) runner->note_hook();
  Original(executor, hook);
}

void destroy(NaiveExecutor* executor) {
  Runners::all().set(executor, nullptr);
  Destroy(executor);
}

}  // namespace

void hook_predictors(PredictorRunner::Make make) {
  make_runner = make;
  patch("replay in predictors",
        {redirect(framework::PrepareInterpreterCore, prepare), redirect(framework::RunInterpreterCore, run),
         redirect(framework::RegisterInputHook, add_hook<framework::RegisterInputHook>),
         redirect(framework::RegisterOutputHook, add_hook<framework::RegisterOutputHook>),
         redirect(framework::Destroy, destroy)},
        exist(framework::FindTensor));
}

}  // namespace paddle_opencl::plugin
