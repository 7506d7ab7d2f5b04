#include "compute/depthwise/depthwise_gpu.h"

#include "compute/copy/copy.h"
#include "compute/depthwise/depthwise_gpu.cl.h"
#include "compute/window/columns.h"

namespace paddle_opencl::compute {

void depthwise_gpu(const Target& target, const Window& window, const View& x, const Output& filter, const View& y,
                   const Epilogue& epilogue, Spread spread, int zero) {
  Temporary repacked;
  Output weights;
  if (filter && has_channels_last(x) && filter->strides[0] != 1) {  // neighbours should read neighbouring weights too
    repacked = cloned(target, filter->moved(0, 3));
    weights = repacked.moved(3, 1);
  } else if (filter) {
    weights = filter->swapped(0, 1);
  }
  Strips strips = plan_strips(target.capabilities(), window, spread, x, weights, y, columns_at_a_time(window[1], x));
  strips.variant.kernel = filter ? "depthwise" : "max_pool";
  strips.variant.text = &source::depthwise_gpu;
  strips.params.zero = zero;
  strips.variant.maximum = !filter;
  strips.variant.members = filter ? filter->shape[1] : 1;
  strips.variant.epilogue = epilogue.variant(y.moved(1, 3));
  Arguments arguments;
  arguments.read(x.range()).read(weights.value_or(x).range()).write(y.range()).add(strips.params);
  epilogue.add_arguments(arguments, strips.variant.config.math);
  strips.launch(target, items_of(strips.params.counts), arguments);
}

}  // namespace paddle_opencl::compute
