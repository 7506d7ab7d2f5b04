#include "compute/normalization/softmax.h"

#include "compute/map/map.h"
#include "compute/normalization/softmax.formula.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

void softmax(const Target& target, const View& x, int axis, const View& y) {
  reduce(target, formulas::softmax{.x = x}, only_axis(axis), {.y = y});
}

void masked_softmax(const Target& target, const View& x, const View& mask, const View& y) {
  reduce(target, "x, shift => top = MAX(x + shift); total = SUM(exp(x + shift - top)); exp(x + shift - top) / total",
         {x, mask}, only_axis(x.rank() - 1), {.per_element = {y}});
}

void causal_softmax(const Target& target, const View& x, const View& y) {
  reduce(target,
         formulas::causal_softmax{.x = x, .ahead = Operand::position({x.shape.end() - 2, x.shape.end()}, {-1, 1})},
         only_axis(x.rank() - 1), {.y = y});
}

void softmax_grad(const Target& target, const View& y, const View& dy, int axis, const View& dx) {
  reduce(target, "y, dy => shared = SUM(y * dy); y * (dy - shared)", {y, dy}, only_axis(axis), {.per_element = {dx}});
}

void log_softmax(const Target& target, const View& x, int axis, const View& y) {
  reduce(target, formulas::log_softmax{.x = x}, only_axis(axis), {.y = y});
}

void log_softmax_grad(const Target& target, const View& y, const View& dy, int axis, const View& dx) {
  reduce(target, "y, dy => total = SUM(dy); dy - exp(y) * total", {y, dy}, only_axis(axis), {.per_element = {dx}});
}

void cross_entropy(const Target& target, const CrossEntropy& form, const View& x, const View& labels,
                   const View& probabilities, const View& loss) {
  const AxisSet axes = only_axis(form.axis);

  const Dims expected = form.soft_labels ? x.shape : reduced_shape(x.shape, axes);
  require(labels.shape == expected, "the labels have shape {}, but an input of shape {} needs {}", labels.shape,
          x.shape, expected);
  if (form.soft_labels) {
    reduce(target,
           formulas::soft_cross_entropy{.x = x,
                                        .weight = labels,
                                        .formula = form.from_logits ? formulas::soft_cross_entropy::definition()
                                                                    : formulas::soft_cross_entropy::of_probabilities()},
           axes, {.p = probabilities, .loss = loss});
    return;
  }
  reduce(target,
         formulas::cross_entropy{.x = x,
                                 .label = labels,
                                 .column = Operand::index_along(x.shape, form.axis),
                                 .classes = row_length(x.shape, axes),
                                 .ignored = form.ignored,
                                 .formula = form.from_logits ? formulas::cross_entropy::definition()
                                                             : formulas::cross_entropy::of_probabilities()},
         axes, {.p = probabilities, .loss = loss});
}

void cross_entropy_grad(const Target& target, const CrossEntropy& form, const View& probabilities, const View& labels,
                        const View& loss_grad, const View& dx) {
  if (form.soft_labels && form.from_logits) {
    // A row's weights need not add up to 1.
    reduce(target, "p, weight, dy => total = SUM(weight); dy * (p * total - weight)",
           {probabilities, labels, loss_grad}, only_axis(form.axis), {.per_element = {dx}});
  } else if (form.soft_labels) {
    map(target, "p, weight, dy => where(weight == 0, 0, -dy * weight / p)", {probabilities, labels, loss_grad}, {dx});
  } else {
    map(target,
        formulas::cross_entropy_grad{.p = probabilities,
                                     .label = labels,
                                     .dloss = loss_grad,
                                     .column = Operand::index_along(dx.shape, form.axis),
                                     .ignored = form.ignored,
                                     .formula = form.from_logits ? formulas::cross_entropy_grad::definition()
                                                                 : formulas::cross_entropy_grad::of_probabilities()},
        {.dx = dx});
  }
}

}  // namespace paddle_opencl::compute
