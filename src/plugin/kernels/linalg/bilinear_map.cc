#include "plugin/kernels/linalg/bilinear_map.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"

namespace paddle_opencl::plugin {

Bilinear Bilinear::from_overwriting(const Context& ctx, const Overwriting& forward, const Overwriting& left,
                                    const Overwriting& right) {
  const auto adding = [&](const Overwriting& step) {
    return [&ctx, step](const View& a, const View& b, const View& out, bool adds) {
      if (!adds) return step(a, b, out);
      const Temporary term = ctx.temporary(out.dtype, out.shape);
      step(a, b, term);
      compute::add(ctx, out, term, out);
    };
  };
  return {ctx, adding(forward), adding(left), adding(right)};
}

void Bilinear::sum(const Step& step, std::initializer_list<Term> terms, Out out, In model) const {
  if (out == nullptr) return;
  const View to = *ctx_.output_like(out, model);
  bool adds = false;
  for (const auto& [a, b] : terms) {
    if (a == nullptr || b == nullptr || !a->has_allocation() || !b->has_allocation()) continue;
    step(ctx_.view(*a), ctx_.view(*b), to, std::exchange(adds, true));
  }
  if (!adds) compute::zero(ctx_, to);
}

void Bilinear::double_grad(const Given& given, Out dx, Out dy, Out ddout) const {
  const DenseTensor *ddx = given.ddx.get_ptr(), *ddy = given.ddy.get_ptr();
  sum(left_, {{ddy, &given.dout}}, dx, given.x);
  sum(right_, {{ddx, &given.dout}}, dy, given.y);
  sum(forward_, {{ddx, &given.y}, {&given.x, ddy}}, ddout, given.dout);
}

void Bilinear::triple_grad(const Given& given, Maybe d_dx, Maybe d_dy, Maybe d_ddout, Out d_x, Out d_y, Out d_dout,
                           Out d_ddx, Out d_ddy) const {
  const DenseTensor *ddx = given.ddx.get_ptr(), *ddy = given.ddy.get_ptr(), *last = d_ddout.get_ptr();
  sum(left_, {{ddy, last}}, d_x, given.x);
  sum(right_, {{ddx, last}}, d_y, given.y);
  sum(forward_, {{d_dx.get_ptr(), ddy}, {ddx, d_dy.get_ptr()}}, d_dout, given.dout);
  sum(left_, {{d_dy.get_ptr(), &given.dout}, {&given.y, last}}, d_ddx, given.x);
  sum(right_, {{d_dx.get_ptr(), &given.dout}, {&given.x, last}}, d_ddy, given.y);
}

}  // namespace paddle_opencl::plugin
