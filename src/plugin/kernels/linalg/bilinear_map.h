#pragma once

#include <functional>

#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// An op that is linear in each of two tensors. All its higher derivatives are sums of the op and its two gradients.
class Bilinear {
 public:
  // Sets the third view from the first two, or adds to it.
  using Step = std::function<void(const View&, const View&, const View&, bool adds)>;
  using Overwriting = std::function<void(const View&, const View&, const View&)>;

  // The steps are out from x and y, dx from y and dout, and dy from x and dout.
  Bilinear(const Context& ctx, Step forward, Step left, Step right)
      : ctx_(ctx), forward_(std::move(forward)), left_(std::move(left)), right_(std::move(right)) {}
  static Bilinear from_overwriting(const Context& ctx, const Overwriting& forward, const Overwriting& left,
                                   const Overwriting& right);

  // By Paddle's names: ddx and ddy are the gradients of dx and dy. Those that are absent are zero.
  struct Given {
    In x, y, dout;
    Maybe ddx, ddy;
  };
  void double_grad(const Given& given, Out dx, Out dy, Out ddout) const;
  // From the gradients of those three results.
  void triple_grad(const Given& given, Maybe d_dx, Maybe d_dy, Maybe d_ddout, Out d_x, Out d_y, Out d_dout, Out d_ddx,
                   Out d_ddy) const;

 private:
  using Term = std::pair<const DenseTensor*, const DenseTensor*>;
  void sum(const Step& step, std::initializer_list<Term> terms, Out out, In model) const;

  const Context& ctx_;
  Step forward_, left_, right_;
};

}  // namespace paddle_opencl::plugin
