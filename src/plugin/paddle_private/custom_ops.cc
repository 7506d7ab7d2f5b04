#include "plugin/paddle_private/custom_ops.h"

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/pir/include/core/ir_context.h"
#include "paddle/pir/include/core/op_info.h"
#include "plugin/paddle_private/redirect.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports these, but ships no header for them.
namespace egr {
class Controller {
 public:
  [[gnu::weak]] static Controller& Instance();
  [[gnu::weak]] void MergeOpMetaInfoMap(const std::unordered_map<std::string, std::vector<paddle::OpMetaInfo>>& ops);
};
}  // namespace egr
namespace paddle::inference {
[[gnu::weak]] void RegisterAllCustomOperator(bool for_new_ir);
}
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {

namespace {
bool can_register = false;
}

bool has_custom_ops() { return can_register; }

void register_custom_ops_for_programs() {
  // Paddle warns of each that it knows already.
  if (!pir::IrContext::Instance()->GetRegisteredOpInfo("custom_op.opencl_chain"))
    paddle::inference::RegisterAllCustomOperator(true);
}

void register_custom_ops() {
  // Only the first predictor registers them, and for the new IR only if it was asked for in so many words.
  using paddle::inference::RegisterAllCustomOperator;
  can_register = patch("fusion",
                       {redirect(
                           RegisterAllCustomOperator, +[](bool /*for_new_ir*/) { RegisterAllCustomOperator(true); })},
                       exist(egr::Controller::Instance, &egr::Controller::MergeOpMetaInfoMap));
  // Paddle never tells eager mode of an operator that a predictor has met first.
  if (can_register) egr::Controller::Instance().MergeOpMetaInfoMap(paddle::OpMetaInfoMap::Instance().GetMap());
}

}  // namespace paddle_opencl::plugin
