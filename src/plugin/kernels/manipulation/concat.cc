// Joining tensors and taking them apart.

#include "plugin/kernels/manipulation/concat.h"

#include "compute/copy/copy.h"
#include "compute/core/batching.h"
#include "compute/reduce/sum_to.h"
#include "device/stream/batcher.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Where each tensor lies in their concatenation. Paddle lets empty tensors of any shape take part.
std::vector<View> pieces(const View& whole, Ins tensors, int axis) {
  std::vector<View> views;
  int64_t start = 0;
  for (const DenseTensor* tensor : tensors) {
    const int64_t size = tensor->numel() == 0 ? 0 : tensor->dims()[axis];
    views.push_back(whole.sliced(axis, start, size));
    require(size == 0 || views.back().shape == shape_of(*tensor), "shape {} does not fit into {} along axis {}",
            shape_of(*tensor), whole.shape, axis);
    start += size;
  }
  return views;
}

// Copies the pieces of one op, together if they are many. A network joins fewer, and so needs the same programs for
// small inputs as for large ones.
class Copier {
 public:
  Copier(const Context& ctx, size_t pieces) : ctx_(ctx), batching_(ctx), many_(pieces >= 2 * kFewestJobs) {}

  void operator()(const View& from, const View& to) const {
    if (!to.empty()) compute::copy(many_ ? static_cast<const compute::Target&>(batching_) : ctx_, from, to);
  }
  void operator()(const View& from, Out out) const {
    if (out != nullptr) (*this)(from, ctx_.output(out, paddle_type(from.dtype), from.shape));
  }

 private:
  const Context& ctx_;
  compute::Batching batching_;
  bool many_;
};

void concat_grad(const Context& ctx, Ins tensors, In dout, const Scalar& along, Outs gradients) {
  const auto from = pieces(ctx.view(dout), tensors, normalize_axis(along.to<int64_t>(), dout.dims().size()));
  const Copier copy(ctx, gradients.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] != nullptr) copy(from[i], ctx.output(gradients[i], dout.dtype(), shape_of(*tensors[i])));
  }
}

// One section may be -1, for the rest.
void split(const Context& ctx, In x, const IntArray& sections, const Scalar& along, Outs parts) {
  const View whole = ctx.view(x);
  const int axis = normalize_axis(along.to<int64_t>(), whole.rank());
  int64_t rest = whole.shape[axis];
  for (const int64_t size : sections.GetData()) rest -= std::max<int64_t>(size, 0);
  require(sections.size() == parts.size() && (rest == 0 || std::ranges::count(sections.GetData(), -1) == 1),
          "sections {} do not add up to axis {} of shape {}", sections.GetData(), axis, whole.shape);
  const Copier copy(ctx, parts.size());
  int64_t start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const int64_t size = sections.GetData()[i] < 0 ? rest : sections.GetData()[i];
    copy(whole.sliced(axis, start, size), parts[i]);
    start += size;
  }
}

void split_with_num(const Context& ctx, In x, int count, const Scalar& along, Outs parts) {
  const int64_t size = x.dims()[normalize_axis(along.to<int64_t>(), x.dims().size())];
  require(count > 0, "cannot split into {} parts", count);
  split(ctx, x, std::vector(count, size / count), along, std::move(parts));
}

void unbind(const Context& ctx, In x, int axis, Outs parts) {
  const View whole = ctx.view(x);
  const Copier copy(ctx, parts.size());
  for (int i = 0; i < std::ssize(parts); ++i) copy(whole.at(normalize_axis(axis, whole.rank()), i), parts[i]);
}

void unstack(const Context& ctx, In x, int axis, int /*count*/, Outs parts) { unbind(ctx, x, axis, std::move(parts)); }

// A vector, lying along one axis of a grid.
View along(const View& vector, int axis, int rank) { return vector.flat().with_rank(rank).swapped(axis, rank - 1); }

void meshgrid(const Context& ctx, Ins vectors, Outs grids) {
  Dims shape;
  for (const DenseTensor* vector : vectors) {
    require(vector->dims().size() <= 1, "the inputs must be vectors, but one has {} axes", vector->dims().size());
    shape.push_back(vector->numel());
  }
  const Copier copy(ctx, grids.size());
  for (int i = 0; i < shape.size(); ++i) {
    copy(along(ctx.view(*vectors[i]), i, shape.size()).broadcast_to(shape), grids[i]);
  }
}

void meshgrid_grad(const Context& ctx, Ins vectors, Ins dgrids, Outs dvectors) {
  const int rank = static_cast<int>(vectors.size());
  for (int i = 0; i < rank; ++i) {
    if (const Output to = ctx.output_like(dvectors[i], *vectors[i])) {
      compute::sum_to(ctx, ctx.view(*dgrids[i]), along(*to, i, rank));
    }
  }
}

}  // namespace

void concat(const Context& ctx, Ins tensors, const Scalar& along, Out out) {
  In model = **std::ranges::max_element(tensors, {}, [](const auto* each) { return each->dims().size(); });
  Dims shape = shape_of(model);
  const int axis = normalize_axis(along.to<int64_t>(), shape.size());
  shape[axis] = 0;
  for (const DenseTensor* tensor : tensors) {
    if (tensor->dims().size() == shape.size()) shape[axis] += tensor->dims()[axis];
  }
  const std::vector<View> to = pieces(ctx.output(out, model.dtype(), shape), tensors, axis);
  const Copier copy(ctx, to.size());
  for (size_t i = 0; i < to.size(); ++i) {
    if (!to[i].empty()) copy(ctx.view(*tensors[i]), to[i]);
  }
}

void stack(const Context& ctx, Ins tensors, int axis, Out out) {
  Dims shape = shape_of(*tensors.at(0));
  axis = normalize_axis(axis, shape.size() + 1);
  shape.insert(axis, std::ssize(tensors));
  const View whole = ctx.output(out, tensors[0]->dtype(), shape);
  const Copier copy(ctx, tensors.size());
  for (int i = 0; i < std::ssize(tensors); ++i) {
    require(tensors[i]->dims() == tensors[0]->dims(), "cannot stack shapes {} and {}", shape_of(*tensors[0]),
            shape_of(*tensors[i]));
    copy(ctx.view(*tensors[i]), whole.at(axis, i));
  }
}

namespace {

const KernelGroup kConcatKernels([](Registry& registry) {
  registry.add_for_views<"concat", concat>(kAllTypes);
  registry.add<"concat_grad", concat_grad>(kAllTypes);
  registry.add<"split", split>(kAllTypes);
  registry.add<"split_with_num", split_with_num>(kAllTypes);
  registry.add<"stack", stack>(kAllTypes);
  registry.add<"stack_grad", unbind>(kAllTypes);
  registry.add<"unbind", unbind>(kAllTypes);
  registry.add<"unstack", unstack>(kAllTypes);
  registry.add<"unstack_grad", stack>(kAllTypes);
  registry.add<"meshgrid", meshgrid>(kAllTypes);
  registry.add<"meshgrid_grad", meshgrid_grad>(kReals | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
