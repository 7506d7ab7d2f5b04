#include "compute/loss/hierarchical.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

compute::HierarchicalSigmoid tree_of(const Context& ctx, In labels, In weight, Maybe table, Maybe codes, int classes) {
  require(table ? codes && codes->dims() == table->dims() : classes >= 2,
          "needs at least two classes, or a path_code of the shape of path_table");
  if (table) return {ctx, ctx.view(*table), ctx.view(*codes), ctx.view(weight)};
  return {ctx, ctx.view(labels), classes, ctx.view(weight)};
}

void hsigmoid_loss(const Context& ctx, In x, In labels, In weight, Maybe bias, Maybe table, Maybe codes, int classes,
                   bool /*is_sparse*/, Out out, Out softplus, Out weight_out) {
  const compute::HierarchicalSigmoid tree = tree_of(ctx, labels, weight, table, codes, classes);
  tree.forward(ctx.view(x), ctx.view(bias), ctx.output(softplus, x.dtype(), tree.shape()),
               ctx.output(out, x.dtype(), {tree.shape()[0], 1}));
  if (weight_out != nullptr) weight_out->ShareDataWith(weight);
}

void hsigmoid_loss_grad(const Context& ctx, In x, In weight, In labels, Maybe table, Maybe codes, Maybe bias,
                        In softplus, In dout, int classes, bool /*is_sparse*/, Out dx, Out dweight, Out dbias) {
  tree_of(ctx, labels, weight, table, codes, classes)
      .backward(ctx.view(x), ctx.view(softplus), ctx.view(dout), ctx.output_like(dx, x),
                ctx.output_like(dweight, weight), bias ? ctx.output_like(dbias, *bias) : std::nullopt);
}

const KernelGroup kHsigmoidLossKernels([](Registry& registry) {
  registry.add<"hsigmoid_loss", hsigmoid_loss>(kFloats);
  registry.add<"hsigmoid_loss_grad", hsigmoid_loss_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
