#pragma once

#include <deque>

#include "plugin/fusion/ops/custom_op.h"

namespace paddle_opencl::plugin {

using paddle::Tensor;
using Tensors = const std::vector<Tensor>&;
using Names = const std::vector<std::string>&;

// The tensors of an operator that a pass has made. Paddle moves nothing to the device for those.
class Placed {
 public:
  Placed(const Context& ctx, Tensors tensors) {
    for (const Tensor& tensor : tensors) {
      const DenseTensor* source = &dense(tensor);
      if (!on_device(*source)) {
        ctx.assign(&uploads_.emplace_back(), *source);
        source = &uploads_.back();
      }
      views_.push_back(ctx.view(*source));
    }
  }

  const auto& views() const { return views_; }
  const View& view(int position) const { return views_[position]; }

 private:
  std::deque<DenseTensor> uploads_;
  compute::FixedVector<View, compute::kMaxOperands> views_;
};

inline phi::Place place_for(Tensors tensors) {
  const auto placed = std::ranges::find_if(tensors, &Tensor::is_custom_device);
  return placed != tensors.end() ? placed->place() : current_place();
}

}  // namespace paddle_opencl::plugin
