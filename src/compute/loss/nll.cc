#include "compute/loss/nll.h"

#include "compute/index/selection.h"
#include "compute/loss/classes.formula.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

NllLoss::NllLoss(const Target& target, const Dims& shape, DType dtype, const View& labels, const Output& class_weights,
                 int64_t ignored)
    : target_(target),
      classes_(unless_ignored(target, labels.reshaped(reduced_shape(shape, only_axis(1))), ignored, shape[1])),
      weights_(target.temporary(dtype, classes_.shape)) {
  if (class_weights) {
    gather(target, select_along(target, class_weights->flat(), 0, classes_.flat(), Negative::kSelectsNothing),
           weights_.flat());
  } else {
    map(target, "i => number(i >= 0)", {classes_}, {weights_});
  }
}

void NllLoss::forward(Reduction reduction, const View& x, const View& loss, const View& total_weight) const {
  const Temporary picked = gathered(target_, select_along(target_, x, 1, classes_, Negative::kSelectsNothing));
  formulas::nll_loss::Results results{.total_weight = total_weight.flat()};
  (reduction == Reduction::kNone ? results.each : results.loss) = loss.flat();
  reduce(
      target_,
      formulas::nll_loss{.log_p = picked.flat(), .weight = weights_.flat(), .averages = reduction == Reduction::kMean},
      only_axis(0), results);
}

void NllLoss::backward(Reduction reduction, const View& total_weight, const View& dloss, const View& dx) const {
  map(target_,
      formulas::nll_loss_grad{
          .dloss = dloss.reshaped(reduction == Reduction::kNone ? classes_.shape : Dims{}),
          .weight = weights_,
          .total_weight = reduction == Reduction::kMean ? Operand(total_weight.reshaped({})) : Operand(1.0),
          .label = classes_,
          .column = Operand::index_along(dx.shape, 1)},
      {.dx = dx});
}

}  // namespace paddle_opencl::compute
