#pragma once

#include "plugin/capture/capture.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// The storage of all of one predictor's recordings, which never run at once.
class Workspace {
 public:
  // Null beyond the limit.
  Holder take(const phi::CustomContext& paddle, int64_t bytes);
  bool has(const Holder& holder) const { return holders_.contains(holder.get()); }

  // The same block, for the caller.
  Holder lend(const Holder& block);
  // Fails if a block that was lent is still held, or in use by a graph or on another stream.
  bool take_back(const Stream& stream);

 private:
  std::vector<std::pair<std::weak_ptr<phi::Allocation>, phi::Allocation*>> loans_;
  std::multimap<int64_t, Holder> blocks_;  // by size
  std::set<const phi::Allocation*> holders_;
  int64_t bytes_ = 0;
};

// One run of a predictor, from its inputs to its outputs. It reads copies of inputs that may be the caller's.
class RecordedRun final : public Capture {
 public:
  using Tensors = std::vector<DenseTensor*>;

  RecordedRun(const phi::CustomContext& paddle, Workspace& workspace);

  // Whether a recording can take it in or give it out.
  static bool is_plain(In tensor);
  // Returns whether it can be replayed. If not, the run has taken place.
  bool record(const Tensors& inputs, const std::function<Tensors()>& run);
  // If it `lends` the outputs, they lie in the workspace, which the next run overwrites. Otherwise they are copies.
  void run(const Tensors& inputs, const Tensors& outputs, bool lends);

 private:
  struct Place {
    explicit Place(In tensor);

    Location location;
    std::weak_ptr<phi::Allocation> holder;
    phi::DenseTensorMeta meta;
  };

  Holder allocate(int64_t bytes) override;
  bool is_pooled(const Holder& holder) const override { return workspace_.has(holder); }
  void interrupt(std::string_view /*work*/) override { give_up(); }
  void give_up();
  void restore(const Tensors& inputs);

  const phi::CustomContext& paddle_;
  Workspace& workspace_;
  std::vector<DenseTensor> originals_;
  std::vector<Place> inputs_, outputs_;
  bool given_up_ = false;
};

}  // namespace paddle_opencl::plugin
