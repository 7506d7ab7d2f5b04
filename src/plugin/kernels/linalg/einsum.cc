// Einstein sums of one or two tensors; Paddle's Python takes longer ones apart.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/contract.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Gives every tensor an axis for each label of the equation.
class Equation {
 public:
  Equation(Text text, Ins operands) {
    const size_t arrow = text.find("->");
    require(arrow != std::string::npos && operands.size() <= 2, "cannot evaluate '{}' on {} tensors", text,
            operands.size());
    std::string_view left = std::string_view(text).substr(0, arrow);
    int widest = 0;
    for (const DenseTensor* operand : operands) {
      const std::string_view term = left.substr(0, left.find(','));
      left.remove_prefix(std::min(term.size() + 1, left.size()));
      const int hidden = operand->dims().size() - static_cast<int>(term.size() - std::ranges::count(term, '.'));
      widest = std::max(widest, hidden);
      terms_.push_back(spelled_out(term, hidden));
      require(std::ssize(terms_.back()) == operand->dims().size(), "'{}' does not fit shape {}", term,
              shape_of(*operand));
    }
    terms_.push_back(spelled_out(std::string_view(text).substr(arrow + 2), widest));
    for (const char label : terms_.back() + terms_.front() + terms_[operands.size() - 1]) {
      if (labels_.find(label) == std::string::npos) labels_ += label;
    }
  }

  // Tensor number `term`, where the result comes last. A repeated label walks a diagonal.
  View aligned(size_t term, const View& view) const {
    View result = view;
    result.shape = Dims::filled(static_cast<int>(labels_.size()), 1);
    result.strides = Dims::filled(result.rank(), 0);
    for (int axis = 0; axis < view.rank(); ++axis) {
      const int label = static_cast<int>(labels_.find(terms_[term][axis]));
      require(result.shape[label] == 1 || result.shape[label] == view.shape[axis],
              "a repeated label has two sizes in {}", view.shape);
      result.shape[label] = view.shape[axis];
      result.strides[label] += view.strides[axis];
    }
    return result;
  }

  size_t result_rank() const { return terms_.back().size(); }

 private:
  // The axes of an ellipsis get labels that no letter has, counted from its end.
  static std::string spelled_out(std::string_view term, int hidden) {
    std::string labels(term);
    const size_t dots = labels.find("...");
    if (dots == std::string::npos) return labels;
    labels.erase(dots, 3);
    for (int i = 1; i <= hidden; ++i) labels.insert(dots, 1, static_cast<char>(i));
    return labels;
  }

  std::vector<std::string> terms_;
  std::string labels_;  // the result's come first
};

// to = a * b, or a alone, summed or repeated along the axes where the sizes differ.
void evaluate(const Context& ctx, const View& a, const Output& b, const View& to) {
  Dims shape = b ? compute::broadcast_shapes(a.shape, b->shape) : a.shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (to.shape[axis] == 1) shape[axis] = 1;
  }
  const Temporary sums = shape == to.shape ? Temporary{to, nullptr} : ctx.temporary(to.dtype, shape);
  if (b) {
    compute::contract(ctx, a, *b, sums);
  } else {
    compute::sum_to(ctx, a, sums);
  }
  compute::copy(ctx, sums, to);
}

// The gradient needs only the operands, which both lists of extra outputs keep.
void einsum(const Context& ctx, Ins operands, Text text, Out out, Outs cache, Outs shapes) {
  const Equation equation(text, operands);
  const View a = equation.aligned(0, ctx.view(*operands.at(0)));
  const Output b = operands.size() > 1 ? Output(equation.aligned(1, ctx.view(*operands[1]))) : std::nullopt;
  const Dims all = b ? compute::broadcast_shapes(a.shape, b->shape) : a.shape;
  const View to = ctx.output(out, operands[0]->dtype(), {all.begin(), all.begin() + equation.result_rank()});
  evaluate(ctx, a, b, equation.aligned(operands.size(), to));
  for (const Outs& kept : {cache, shapes}) {
    for (size_t i = 0; i < std::min(kept.size(), operands.size()); ++i) {
      if (kept[i] != nullptr) *kept[i] = *operands[i];
    }
  }
}

void einsum_grad(const Context& ctx, Ins shapes, Ins operands, In dout, Text text, Outs gradients) {
  const Equation equation(text, shapes);
  const View gradient = equation.aligned(shapes.size(), ctx.view(dout));
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] == nullptr) continue;
    const View to = equation.aligned(i, ctx.zeros(gradients[i], dout.dtype(), *shapes[i]));
    if (shapes.size() == 1) {
      evaluate(ctx, gradient, std::nullopt, to);
    } else {
      evaluate(ctx, gradient, equation.aligned(1 - i, compute::conjugated(ctx, ctx.view(*operands.at(1 - i)))), to);
    }
  }
}

const KernelGroup kEinsumKernels([](Registry& registry) {
  registry.add<"einsum", einsum>(kFloats | kIndices | kComplex);
  registry.add<"einsum_grad", einsum_grad>(kFloats | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
