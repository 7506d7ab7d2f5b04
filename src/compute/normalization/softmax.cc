#include "compute/normalization/softmax.h"

#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

// In the online forms, top - top is the NaN that an infinite top gives in the others.

namespace paddle_opencl::compute {

void softmax(const Target& target, const View& x, int axis, const View& y) {
  reduce(target,
         {.near = "x => top = MAX(x); total = SUM(exp(x - top)); exp(x - top) / total",
          .online = "x => top, sum = SUM_EXP(x, 1); total = sum + (top - top); exp(x - top) / total"},
         {x}, only_axis(axis), {.per_element = {y}});
}

void masked_softmax(const Target& target, const View& x, const View& mask, const View& y) {
  reduce(target, "x, shift => top = MAX(x + shift); total = SUM(exp(x + shift - top)); exp(x + shift - top) / total",
         {x, mask}, only_axis(x.rank() - 1), {.per_element = {y}});
}

void causal_softmax(const Target& target, const View& x, const View& y) {
  reduce(target,
         "x, long ahead => top = MAX(where(mask(ahead > 0), -INFINITY, x));"
         "total = SUM(where(mask(ahead > 0), 0, exp(x - top))); where(mask(ahead > 0), 0, exp(x - top) / total)",
         {x, Operand::position({x.shape.end() - 2, x.shape.end()}, {-1, 1})}, only_axis(x.rank() - 1),
         {.per_element = {y}});
}

void softmax_grad(const Target& target, const View& y, const View& dy, int axis, const View& dx) {
  reduce(target, "y, dy => shared = SUM(y * dy); y * (dy - shared)", {y, dy}, only_axis(axis), {.per_element = {dx}});
}

void log_softmax(const Target& target, const View& x, int axis, const View& y) {
  reduce(target,
         {.near = "x => top = MAX(x); total = SUM(exp(x - top)); shift = log(total); x - top - shift",
          .online = "x => top, sum = SUM_EXP(x, 1); shift = log(sum + (top - top)); x - top - shift"},
         {x}, only_axis(axis), {.per_element = {y}});
}

void log_softmax_grad(const Target& target, const View& y, const View& dy, int axis, const View& dx) {
  reduce(target, "y, dy => total = SUM(dy); dy - exp(y) * total", {y, dy}, only_axis(axis), {.per_element = {dx}});
}

void cross_entropy(const Target& target, const CrossEntropy& form, const View& x, const View& labels,
                   const View& probabilities, const View& loss) {
  const AxisSet axes = only_axis(form.axis);
  const Results results{.per_element = {probabilities}, .per_row = {loss}};
  const Dims expected = form.soft_labels ? x.shape : reduced_shape(x.shape, axes);
  require(labels.shape == expected, "the labels have shape {}, but an input of shape {} needs {}", labels.shape,
          x.shape, expected);
  if (form.soft_labels) {
    // A class without weight adds nothing, even when its probability is zero.
    reduce(target,
           form.from_logits ? "x, weight => top = MAX(x); total = SUM(exp(x - top)); shift = log(total);"
                              "loss = SUM(where(weight == 0, 0, weight * (shift - (x - top))));"
                              "exp(x - top) / total, loss"
                            : "p, weight => loss = SUM(where(weight == 0, 0, -weight * log(p))); p, loss",
           {x, labels}, axes, results);
    return;
  }
  const Operands inputs{
      x, labels, Operand::index_along(x.shape, form.axis), row_length(x.shape, axes), form.ignored, Operand::faults()};
  if (!form.from_logits) {
    reduce(target,
           "p, long label, long column, long classes, long ignored, faults =>"
           "long counts = check_index(faults, label, classes, label != ignored);"
           "picked = SUM(where(mask(column == label), p, 0));"
           "p, where(mask(counts), -log(picked), 0)",
           inputs, axes, results);
    return;
  }
  reduce(target,
         {.near = "x, long label, long column, long classes, long ignored, faults =>"
                  "long counts = check_index(faults, label, classes, label != ignored); top = MAX(x);"
                  "total = SUM(exp(x - top)), picked = SUM(where(mask(column == label), x - top, 0));"
                  "exp(x - top) / total, where(mask(counts), log(total) - picked, 0)",
          .online =
              "x, long label, long column, long classes, long ignored, faults =>"
              "long counts = check_index(faults, label, classes, label != ignored);"
              "top, sum = SUM_EXP(x, 1), picked = SUM(where(mask(column == label), x, 0)); total = sum + (top - top);"
              "exp(x - top) / total, where(mask(counts), log(total) - (picked - top), 0)"},
         inputs, axes, results);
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
        form.from_logits ? "p, long label, dy, long column, long ignored =>"
                           "where(mask(label == ignored), 0, dy * where(mask(column == label), p - 1, p))"
                         : "p, long label, dy, long column, long ignored =>"
                           "where(mask((label != ignored) & (column == label)), -dy / p, 0)",
        {probabilities, labels, loss_grad, Operand::index_along(dx.shape, form.axis), form.ignored}, {dx});
  }
}

}  // namespace paddle_opencl::compute
