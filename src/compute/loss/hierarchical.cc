#include "compute/loss/hierarchical.h"

#include <bit>

#include "compute/copy/cast.h"
#include "compute/index/histogram.h"
#include "compute/index/selection.h"
#include "compute/loss/classes.formula.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {

HierarchicalSigmoid::HierarchicalSigmoid(const Target& target, const Dims& shape, const View& weight)
    : target_(target),
      weight_(weight),
      samples_(mapped(target, "i => i", {Operand::index_along(shape, 0)}, DType::kInt64)),
      nodes_(target.temporary(DType::kInt64, shape)),
      branches_(target.temporary(DType::kInt64, shape)) {}

HierarchicalSigmoid::HierarchicalSigmoid(const Target& target, const View& nodes, const View& branches,
                                         const View& weight)
    : HierarchicalSigmoid(target, nodes.shape, weight) {
  scan(target, {}, formulas::given_path{.node = nodes, .branch = branches}, 1, {.node = nodes_, .branch = branches_},
       DType::kInt64);
  nodes_ = unless_ignored(target, nodes_, -1, weight.shape[0]);
}

HierarchicalSigmoid::HierarchicalSigmoid(const Target& target, const View& labels, int classes, const View& weight)
    : HierarchicalSigmoid(target, {labels.size(), static_cast<int64_t>(std::bit_width<unsigned>(classes - 1))},
                          weight) {
  const Temporary checked = unless_ignored(target, labels.flat(), INT64_MIN, classes);
  map(target,
      formulas::heap_path{
          .label = checked.unsqueezed(1), .level = Operand::index_along(shape(), 1), .classes = classes},
      {.node = nodes_, .branch = branches_});
  nodes_ = unless_ignored(target, nodes_, -1, weight.shape[0]);
}

void HierarchicalSigmoid::forward(const View& x, const Output& bias, const View& softplus, const View& loss) const {
  require(shape()[0] == x.shape[0] && weight_.shape[1] == x.shape[1],
          "x of shape {} does not fit {} paths and a weight of shape {}", x.shape, shape()[0], weight_.shape);
  const Temporary logits = target_.temporary(math_type(x.dtype), shape());
  multiply_sampled(target_, x, weight_, entries(logits));
  if (bias) {
    const Temporary shifts =
        gathered(target_, select_along(target_, bias->flat(), 0, nodes_.flat(), Negative::kSelectsNothing));
    add(target_, logits.flat(), shifts, logits.flat());
  }
  reduce(target_, formulas::hierarchical_sigmoid{.logit = logits, .branch = branches_}, only_axis(1),
         {.softplus = softplus, .loss = loss});
}

void HierarchicalSigmoid::backward(const View& x, const View& softplus, const View& dloss, const Output& dx,
                                   const Output& dweight, const Output& dbias) const {
  const Temporary dlogits = mapped(target_, "softplus, branch, dloss => dloss * (-expm1(-softplus) - branch)",
                                   {softplus, branches_, dloss}, math_type(x.dtype));
  if (dx) multiply_sparse(target_, entries(dlogits), weight_, *dx);
  if (dweight) multiply_sparse(target_, entries(dlogits).transposed(), x, *dweight);
  if (!dbias) return;
  const Temporary sums = target_.temporary(dlogits.dtype, {dbias->size()});
  histogram(target_, nodes_.flat(), dlogits.flat(), sums);
  cast(target_, sums, dbias->flat());
}

}  // namespace paddle_opencl::compute
