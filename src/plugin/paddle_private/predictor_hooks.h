#pragma once

// A predictor has no hook for running something else in place of its executor.

#include <functional>
#include <memory>
#include <string>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/pir/include/core/block.h"

namespace paddle_opencl::plugin {

// Takes over the runs of one predictor. One thread at a time uses it.
class PredictorRunner {
 public:
  using FindTensor = std::function<phi::DenseTensor*(const std::string& name)>;
  // Null leaves that program to Paddle.
  using Make = std::unique_ptr<PredictorRunner> (*)(pir::Block& program, FindTensor find);

  virtual ~PredictorRunner() = default;
  // `interpret` is Paddle's own run.
  virtual void run(const std::function<void()>& interpret) = 0;
  // The user has added a hook that must see each op run.
  virtual void note_hook() = 0;
};

void hook_predictors(PredictorRunner::Make make);

}  // namespace paddle_opencl::plugin
