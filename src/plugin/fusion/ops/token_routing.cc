// The operators with which ERNIE-4.5-VL sends text and image tokens to their own experts, named as in FastDeploy.

#include "compute/moe/routing.h"
#include "plugin/fusion/ops/custom_op.h"

namespace paddle_opencl::plugin {
namespace {

using paddle::Tensor;

phi::Place place_of(const Tensor& tensor) { return tensor.is_custom_device() ? tensor.place() : current_place(); }

View view_of(const Context& ctx, const Tensor& tensor, std::string_view name) {
  require(tensor.is_dense_tensor() && (tensor.numel() == 0 || on_device(dense(tensor))), "{} must be on the device",
          name);
  return ctx.view(dense(tensor));
}

View per_token(const Context& ctx, const Tensor& tensor, std::string_view name, int64_t tokens) {
  const View view = view_of(ctx, tensor, name);
  require(view.dtype == DType::kInt32, "{} must be int32, but is {}", name, info(view.dtype).name);
  require(view.size() == tokens, "{} needs one entry for each of the {} tokens, but has shape {}", name, tokens,
          view.shape);
  return view.flat();
}

View rows_like(const Context& ctx, const Tensor& tensor, std::string_view name, const View& tokens) {
  const View view = view_of(ctx, tensor, name);
  require(view.dtype == tokens.dtype, "{} must be {} as input is, but is {}", name, info(tokens.dtype).name,
          info(view.dtype).name);
  require(view.rank() == 2 && view.shape[1] == tokens.shape[1], "{} must be [rows, {}] as input is, but is {}", name,
          tokens.shape[1], view.shape);
  require(!overlap(view, tokens), "{} must not share memory with input", name);
  return view;
}

void index_out(const Tensor& types, Tensor& text_index, Tensor& image_index) {
  run_custom_op<"text_image_index_out">(place_of(types), true, [&](const Context& ctx) {
    const int64_t tokens = types.numel();
    const View kinds = per_token(ctx, types, "token_type_ids", tokens);
    const View text = per_token(ctx, text_index, "text_index", tokens);
    compute::rank_tokens(ctx, kinds, text, per_token(ctx, image_index, "image_index", tokens));
  });
}

void gather_scatter(Tensor& input, Tensor& text_input, Tensor& image_input, const Tensor& types,
                    const Tensor& text_index, const Tensor& image_index, bool is_scatter) {
  static const int text_name = operation("text_image_gather_scatter: text_index into text_input").id;
  static const int image_name = operation("text_image_gather_scatter: image_index into image_input").id;
  run_custom_op<"text_image_gather_scatter">(place_of(input), true, [&](const Context& ctx) {
    const View tokens = view_of(ctx, input, "input");
    require(tokens.rank() == 2, "input must be [tokens, width], but is {}", tokens.shape);
    const int64_t count = tokens.shape[0];
    const View kinds = per_token(ctx, types, "token_type_ids", count);
    const compute::Route text{per_token(ctx, text_index, "text_index", count),
                              rows_like(ctx, text_input, "text_input", tokens), text_name};
    const compute::Route image{per_token(ctx, image_index, "image_index", count),
                               rows_like(ctx, image_input, "image_input", tokens), image_name};
    compute::route_tokens(ctx, kinds, tokens, text, image, is_scatter);
  });
}

}  // namespace
}  // namespace paddle_opencl::plugin

// NOLINTBEGIN: Paddle's macros
PD_BUILD_OP(text_image_index_out)
    .Inputs({"token_type_ids", "text_index", "image_index"})
    .Outputs({"text_index_out", "image_index_out"})
    .SetInplaceMap({{"text_index", "text_index_out"}, {"image_index", "image_index_out"}})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::index_out));

PD_BUILD_OP(text_image_gather_scatter)
    .Inputs({"input", "text_input", "image_input", "token_type_ids", "text_index", "image_index"})
    .Outputs({"input_out", "text_input_out", "image_input_out"})
    .Attrs({"is_scatter: bool"})
    .SetInplaceMap({{"input", "input_out"}, {"text_input", "text_input_out"}, {"image_input", "image_input_out"}})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::gather_scatter));
// NOLINTEND
