// Cutting images and signals into overlapping pieces, and adding such pieces up again.

#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Each tap of each position of a window, as [batch, channels, tap row, tap column, row, column].
compute::Selection patches(const Context& ctx, const View& x, Ints taps, Ints strides, Ints paddings, Ints dilations) {
  std::array<Temporary, 2> owners;
  std::array<View, 2> indices;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t room =
        x.shape[2 + axis] + paddings.at(axis) + paddings.at(2 + axis) - (taps.at(axis) - 1L) * dilations.at(axis);
    Dims shape{1, 1, 1, 1};
    Dims steps = shape;
    shape[axis] = taps[axis];
    steps[axis] = dilations[axis];
    shape[2 + axis] = compute::ceil_div(room, strides.at(axis));
    steps[2 + axis] = strides[axis];
    indices.at(axis) = owners.at(axis) = ctx.temporary(DType::kInt64, shape);
    compute::map(ctx, "i, size => where(i < size, i, -1)",
                 {Operand::position(shape, steps, -paddings[axis]), x.shape[2 + axis]}, {indices.at(axis)});
  }
  return compute::select_block(ctx, x, 2, indices, compute::Negative::kSelectsNothing);
}

void unfold(const Context& ctx, In x, Ints taps, Ints strides, Ints paddings, Ints dilations, Out out) {
  const compute::Selection from = patches(ctx, ctx.view(x), taps, strides, paddings, dilations);
  compute::gather(ctx, from, ctx.output(out, x.dtype()).reshaped(from.shape()));
}

void unfold_grad(const Context& ctx, In x, In dout, Ints taps, Ints strides, Ints paddings, Ints dilations, Out dx) {
  const compute::Selection to = patches(ctx, ctx.zeros(dx, dout.dtype(), x), taps, strides, paddings, dilations);
  compute::add_to_zeros(ctx, to, ctx.view(dout).reshaped(to.shape()));
}

// Each of these two is the gradient of the other's op.
void fold(const Context& ctx, In x, Ints /*size*/, Ints taps, Ints strides, Ints paddings, Ints dilations, Out out) {
  unfold_grad(ctx, *out, x, taps, strides, paddings, dilations, out);
}

void fold_grad(const Context& ctx, In /*x*/, In dout, Ints /*size*/, Ints taps, Ints strides, Ints paddings,
               Ints dilations, Out dx) {
  unfold(ctx, dout, taps, strides, paddings, dilations, dx);
}

// Along the last axis frames are [..., sample, frame], and along the first [frame, sample, ...].
struct Framing {
  int axis;
  Dims shape, steps;

  Framing(const View& frames, int hop, int along) : axis(along == 0 ? 0 : frames.rank() - 2) {
    shape = {frames.shape[axis], frames.shape[axis + 1]};
    steps = along == 0 ? Dims{hop, 1} : Dims{1, hop};
  }

  void cut(const Context& ctx, const View& signal, const View& frames) const {
    View overlapping = signal.unsqueezed(axis);
    for (int i = 0; i < 2; ++i) {
      overlapping.shape[axis + i] = shape[i];
      overlapping.strides[axis + i] = steps[i] * signal.strides[axis];
    }
    compute::copy(ctx, overlapping, frames);
  }

  void add(const Context& ctx, const View& frames, const View& signal) const {
    const Temporary samples = compute::mapped(ctx, "i => i", {Operand::position(shape, steps)}, DType::kInt64);
    compute::zero(ctx, signal);
    compute::add_to_zeros(ctx, compute::select_block(ctx, signal, axis, std::array<View, 1>{samples}), frames);
  }
};

void frame(const Context& ctx, In x, int /*length*/, int hop, int axis, Out out) {
  const View frames = ctx.output(out, x.dtype());
  Framing(frames, hop, axis).cut(ctx, ctx.view(x), frames);
}

void frame_grad(const Context& ctx, In x, In dout, int /*length*/, int hop, int axis, Out dx) {
  Framing(ctx.view(dout), hop, axis).add(ctx, ctx.view(dout), *ctx.output_like(dx, x));
}

void overlap_add(const Context& ctx, In x, int hop, int axis, Out out) {
  Framing(ctx.view(x), hop, axis).add(ctx, ctx.view(x), ctx.output(out, x.dtype()));
}

void overlap_add_grad(const Context& ctx, In x, In dout, int hop, int axis, Out dx) {
  const View frames = *ctx.output_like(dx, x);
  Framing(frames, hop, axis).cut(ctx, ctx.view(dout), frames);
}

const KernelGroup kUnfoldKernels([](Registry& registry) {
  registry.add<"unfold", unfold>(kAllTypes);
  registry.add<"unfold_grad", unfold_grad>(kFloats | kComplex);
  registry.add<"fold", fold>(kFloats | kComplex);
  registry.add<"fold_grad", fold_grad>(kFloats | kComplex);
  registry.add<"frame", frame>(kNumbers | kComplex);
  registry.add<"frame_grad", frame_grad>(kNumbers | kComplex);
  registry.add<"overlap_add", overlap_add>(kNumbers | kComplex);
  registry.add<"overlap_add_grad", overlap_add_grad>(kNumbers | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
