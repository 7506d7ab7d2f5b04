// Chains of matrix products, in the order that takes the fewest multiplications.

#include <map>

#include "plugin/core/kernel_group.h"
#include "plugin/kernels/linalg/product.h"

namespace paddle_opencl::plugin {
namespace {

class Chain {
 public:
  // The first may be a row, and the last a column.
  Chain(const Context& ctx, Ins tensors) : ctx_(ctx) {
    require(tensors.size() >= 2, "needs at least two tensors, but got {}", tensors.size());
    for (const DenseTensor* tensor : tensors) {
      const View view = ctx.view(*tensor);
      links_.push_back(view.rank() == 1 ? view.unsqueezed(links_.empty() ? 0 : 1) : view);
      require(links_.back().rank() == 2, "needs matrices, but got shape {}", view.shape);
    }
    for (size_t length = 2; length <= links_.size(); ++length) {
      for (size_t first = 0; first + length <= links_.size(); ++first) plan({first, first + length});
    }
  }

  void into(const View& out) { step(whole()).into(ctx_, out.reshaped(shape(whole()))); }
  void gradients(const View& dout, const std::vector<Output>& to) {
    pass_back(whole(), dout.reshaped(shape(whole())), to);
  }

 private:
  using Span = std::pair<size_t, size_t>;
  struct Plan {
    double cost = 0;
    size_t split = 0;
    std::optional<Temporary> value;
  };

  Span whole() const { return {0, links_.size()}; }
  static bool is_link(Span span) { return span.second == span.first + 1; }
  Dims shape(Span span) const { return {links_[span.first].shape[0], links_[span.second - 1].shape[1]}; }
  std::array<Span, 2> halves(Span span) {
    return {{{span.first, plans_[span].split}, {plans_[span].split, span.second}}};
  }

  void plan(Span span) {
    Plan& best = plans_[span];
    for (size_t split = span.first + 1; split < span.second; ++split) {
      const double cost =
          plans_[{span.first, split}].cost + plans_[{split, span.second}].cost +
          static_cast<double>(compute::product(shape(span))) * static_cast<double>(links_[split].shape[0]);
      if (best.split == 0 || cost < best.cost) best = {.cost = cost, .split = split};
    }
  }

  Product step(Span span) { return {value(halves(span)[0]), value(halves(span)[1])}; }

  View value(Span span) {
    if (is_link(span)) return links_[span.first];
    std::optional<Temporary>& known = plans_[span].value;
    if (!known) step(span).into(ctx_, known.emplace(ctx_.temporary(links_[0].dtype, shape(span))));
    return static_cast<const View&>(*known);
  }

  void pass_back(Span span, const View& gradient, const std::vector<Output>& to) {
    std::array<std::optional<Temporary>, 2> sides;
    for (size_t i = 0; i < 2; ++i) {
      const Span half = halves(span).at(i);
      if (!is_link(half)) sides.at(i) = ctx_.temporary(gradient.dtype, shape(half));
      if (is_link(half) && to[half.first]) sides.at(i) = {*to[half.first], nullptr};
    }
    step(span).gradients(ctx_, gradient, sides[0], sides[1]);
    for (size_t i = 0; i < 2; ++i) {
      if (!is_link(halves(span).at(i))) pass_back(halves(span).at(i), *sides.at(i), to);
    }
  }

  const Context& ctx_;
  std::vector<View> links_;
  std::map<Span, Plan> plans_;
};

void multi_dot(const Context& ctx, Ins tensors, Out out) {
  Chain(ctx, tensors).into(ctx.output(out, tensors[0]->dtype()));
}

void multi_dot_grad(const Context& ctx, Ins tensors, In dout, Outs gradients) {
  std::vector<Output> to;
  to.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) to.push_back(ctx.output_like(gradients.at(i), *tensors[i]));
  Chain(ctx, tensors).gradients(ctx.view(dout), to);
}

const KernelGroup kMultiDotKernels([](Registry& registry) {
  registry.add<"multi_dot", multi_dot>(kFloats);
  registry.add<"multi_dot_grad", multi_dot_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
