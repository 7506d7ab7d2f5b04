#include "plugin/paddle_private/dequantize_kernel.h"

#include "paddle/fluid/pir/dialect/operator/interface/op_yaml_info.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/core/registry.h"
#include "plugin/paddle_private/redirect.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle's names. The header of its ops is very large.
namespace paddle::dialect {
struct DequantizeLinearOp {
  [[gnu::weak]] static OpInfoTuple GetOpInfo();
};
struct DequantizeLinear_Op {  // in place
  [[gnu::weak]] static OpInfoTuple GetOpInfo();
};
// Chooses the kernels of a block's ops.
[[gnu::weak]] void ProcessBlock(const phi::Place& place, pir::Block* block, pir::Block* lowered,
                                pir::IrContext* context, std::unordered_map<pir::Operation*, pir::Operation*>* ops,
                                std::unordered_map<pir::Value, pir::Value>* values, bool for_if);
}  // namespace paddle::dialect
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

using paddle::dialect::DequantizeLinear_Op;
using paddle::dialect::DequantizeLinearOp;

thread_local bool lowering_for_us = false;

template <class... Rest>
void lower_block(const phi::Place& place, Rest... rest) {
  const bool ours = place.GetType() == phi::AllocationType::CUSTOM && place.GetDeviceType() == kDeviceType;
  const struct Restore {
    bool before;
    ~Restore() { lowering_for_us = before; }
  } restore{std::exchange(lowering_for_us, ours)};
  paddle::dialect::ProcessBlock(place, rest...);
}

template <class Dequantize>
OpInfoTuple corrected_info() {
  OpInfoTuple info = Dequantize::GetOpInfo();
  if (lowering_for_us) std::get<paddle::dialect::OpRunTimeInfo>(info).kernel_func = "dequantize_linear";
  return info;
}

}  // namespace

void correct_dequantize_kernel() {
  patch("the correction of dequantize_linear",
        {redirect<decltype(paddle::dialect::ProcessBlock)>(paddle::dialect::ProcessBlock, lower_block),
         redirect(DequantizeLinearOp::GetOpInfo, corrected_info<DequantizeLinearOp>),
         redirect(DequantizeLinear_Op::GetOpInfo, corrected_info<DequantizeLinear_Op>)});
}

}  // namespace paddle_opencl::plugin
