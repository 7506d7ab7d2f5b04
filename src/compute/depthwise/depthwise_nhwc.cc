#include "compute/depthwise/depthwise_nhwc.h"

#include "compute/core/claims.h"
#include "compute/core/program.h"
#include "compute/depthwise/depthwise_cpu_params.cl.h"
#include "compute/depthwise/depthwise_gpu.h"
#include "compute/depthwise/depthwise_nhwc.cl.h"
#include "compute/units/dots.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kColumns = 8;

}  // namespace

bool has_channel_vectors(const Target& target, const View& x) {
  return x.moved(1, 3).dense() && x.shape[1] >= config_for(target.capabilities(), sum_type(x.dtype)).width;
}

void depthwise_nhwc(const Target& target, const Window& window, const View& x, const Output& taps, const View& y,
                    const Epilogue& epilogue, int zero) {
  const Capabilities& device = target.capabilities();
  if (!device.cpu_style()) {
    depthwise_gpu(target, window, x.moved(3, 1), taps ? Output(taps->moved(2, 0).unsqueezed(1)) : taps, y.moved(3, 1),
                  epilogue, {1, 1}, zero);
    return;
  }
  if (y.empty()) return;
  // A maximum must stay one of the inputs.
  const KernelConfig config = taps ? config_for_layer(target, y.dtype) : config_for(device, sum_type(x.dtype));
  const int rows = device.vector_width == 16 ? 2 : 1;  // wide vectors come with twice the registers
  const View filter = taps.value_or(x);
  const DepthwiseNhwcParams params{.x = x.element_offset(),
                                   .taps = filter.element_offset(),
                                   .y = y.element_offset(),
                                   .channels = x.shape[3],
                                   .height = x.shape[1],
                                   .width = x.shape[2],
                                   .out_height = y.shape[1],
                                   .out_width = y.shape[2],
                                   .top = window[0].origin,
                                   .left = window[1].origin,
                                   .down = ceil_div(y.shape[1], rows),
                                   .across = ceil_div(y.shape[2], kColumns),
                                   .zero = zero};
  Arguments arguments;
  arguments.read(x.range()).read(filter.range()).write(y.range()).add(params);
  epilogue.add_arguments(arguments, config.math);
  const int64_t tasks = y.shape[0] * params.down * params.across;
  const Grid grid =
      add_claims(arguments, tasks, claimants(device, tasks, y.size() * window[0].taps * window[1].taps / 4));
  target.launch(ProgramWithEpilogue{{.kernel = "depthwise_nhwc",
                                     .texts = {&source::claims_params, &source::claims, &source::depthwise_cpu_params,
                                               &source::depthwise_nhwc},
                                     .config = config,
                                     .input = x.dtype,
                                     .output = y.dtype,
                                     .side = filter.dtype,
                                     .macros = {{"MAXIMUM", !taps},
                                                {"OF_LEVELS", taps && x.dtype == DType::kInt8},
                                                {"ROWS", rows},
                                                {"COLUMNS", kColumns},
                                                {"TAPS_Y", window[0].taps},
                                                {"TAPS_X", window[1].taps},
                                                {"STRIDE_Y", window[0].stride},
                                                {"STRIDE_X", window[1].stride},
                                                {"DILATION_Y", window[0].dilation},
                                                {"DILATION_X", window[1].dilation}}},
                                    epilogue.variant(y)},
                grid, arguments);
}

}  // namespace paddle_opencl::compute
