#include "plugin/custom_ops/registration.h"

#include "paddle/fluid/pir/dialect/operator/ir/op_dialect.h"
#include "paddle/phi/api/ext/op_meta_info.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports this, but ships no header for it.
namespace egr {
class Controller {
 public:
  static Controller& Instance();
  void MergeOpMetaInfoMap(const std::unordered_map<std::string, std::vector<paddle::OpMetaInfo>>& ops);
};
}  // namespace egr
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {

void register_custom_ops() {
  const auto& ops = paddle::OpMetaInfoMap::Instance().GetMap();
  // Paddle never tells eager mode of an operator that a predictor has met first.
  egr::Controller::Instance().MergeOpMetaInfoMap(ops);
  // A saved optimised model needs the fused ones before any pass runs.
  auto* dialect = pir::IrContext::Instance()->GetOrRegisterDialect<paddle::dialect::CustomOpDialect>();
  for (const auto& [name, forms] : ops) {
    if (name.starts_with("opencl_")) dialect->RegisterCustomOp(forms.front());
  }
}

}  // namespace paddle_opencl::plugin
