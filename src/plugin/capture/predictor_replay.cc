#include "plugin/capture/predictor_replay.h"

#include <list>

#include "compute/copy/copy.h"
#include "device/diagnostics/trace.h"
#include "paddle/fluid/pir/dialect/kernel/ir/kernel_type.h"
#include "paddle/pir/include/core/builtin_attribute.h"
#include "paddle/pir/include/core/program.h"
#include "plugin/capture/recorded_run.h"
#include "plugin/core/exports.h"
#include "plugin/core/registry.h"
#include "plugin/fusion/passes/graph.h"
#include "plugin/paddle_private/inplace_pass.h"
#include "plugin/paddle_private/predictor_hooks.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {
namespace {

using Tensors = RecordedRun::Tensors;

constexpr size_t kMostShapes = 16;

std::atomic<int64_t> replays;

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

class Predictor final : public PredictorRunner {
 public:
  Predictor(pir::Block& block, FindTensor find) : find_(std::move(find)) {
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
      if (op.HasAttribute(kReplayable)) inputs_.push_back(text("name"));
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

  void note_hook() override { is_replayable_ = false; }

  void run(const std::function<void()>& interpret) override {
    const Tensors outputs = find(outputs_);
    results_.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) results_[i].before_run(*outputs[i]);
    try {
      if (is_replayable_) {
        replay_or_interpret(interpret);
      } else {
        interpret_with_writes(interpret);
      }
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
    if (!std::ranges::all_of(inputs, can_be_copied) || !is_ours(place) || is_timing() ||
        Recorder::active(device_at(place.GetDeviceId()))) {
      interpret();
      return;
    }
    if (!workspace_.take_back(stream_of(context_at(place)))) stop_lending();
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
    known.replay->run(inputs, find(outputs_), lends_);
    ++replays;
  }

  // This caller keeps results, so the runs are recorded again in other storage, and give copies from now on.
  void stop_lending() {
    for (Case& each : cases_) {
      if (std::exchange(each.replay, nullptr)) each.runs = 1;
    }
    workspace_ = {};
    lends_ = false;
  }

  Tensors find(const std::vector<std::string>& names) const {
    Tensors tensors;
    for (const std::string& name : names) tensors.push_back(find_(name));
    return tensors;
  }

  Case& case_of(const Tensors& inputs) {
    Case wanted;
    for (const DenseTensor* input : inputs) wanted.inputs.emplace_back(input->dtype(), input->dims());
    const auto found = std::ranges::find(cases_, wanted.inputs, &Case::inputs);
    if (found != cases_.end()) {
      cases_.splice(cases_.begin(), cases_, found);
    } else {
      cases_.push_front(std::move(wanted));
    }
    if (cases_.size() > kMostShapes) cases_.pop_back();
    return cases_.front();
  }

  FindTensor find_;
  std::vector<std::string> inputs_, outputs_, written_;

  bool is_replayable_ = false;
  bool lends_ = true;
  std::vector<Result> results_;
  Workspace workspace_;
  std::list<Case> cases_;  // the latest first
};

}  // namespace

PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_predictor_replays() {
  return reply([] { return std::to_string(replays); });
}

void replay_predictors() {
  hook_predictors([](pir::Block& block, PredictorRunner::FindTensor find) -> std::unique_ptr<PredictorRunner> {
    return uses_device(block) ? std::make_unique<Predictor>(block, std::move(find)) : nullptr;
  });
}

}  // namespace paddle_opencl::plugin
