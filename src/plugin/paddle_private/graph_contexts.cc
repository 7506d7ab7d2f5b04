#include "plugin/paddle_private/graph_contexts.h"

#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/core/distributed/collective/process_group.h"
#include "paddle/phi/core/distributed/xccl_comm_context.h"
#pragma GCC visibility push(default)  // or its inline singleton would be a copy of our own
#include "paddle/phi/core/distributed/comm_context_manager.h"
#pragma GCC visibility pop
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {

void complete_graph_contexts() {
  const auto& manager = phi::distributed::CommContextManager::GetInstance();
  for (const auto& [id, group] : phi::distributed::ProcessGroupIdMap::GetInstance()) {
    if (group->GetBackendName() != "XCCL" || !manager.Has(std::to_string(id))) continue;
    auto* connection = static_cast<phi::distributed::XCCLCommContext*>(manager.Get(std::to_string(id)));
    if (connection->GetDevContext() != nullptr) continue;
    const phi::CustomContext& usual = context_at(connection->GetStream()->GetPlace());
    auto own = std::make_unique<phi::CustomContext>(usual.GetPlace());
    own->SetStream(usual.GetStream());
    own->SetAllocator(&usual.GetAllocator());
    own->SetHostAllocator(&usual.GetHostAllocator());
    own->SetZeroAllocator(&usual.GetZeroAllocator());
    own->SetHostZeroAllocator(&usual.GetHostZeroAllocator());
    connection->SetDevContext(std::move(own));
  }
}

}  // namespace paddle_opencl::plugin
