#include "plugin/core/attempts.h"

#include "device/settings.h"
#include "plugin/capture/capture.h"
#include "plugin/core/boundary.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int64_t kSmallestGroup = 64;

}  // namespace

Context Attempts::context(const phi::CustomContext& paddle, bool takes_views) {
  const bool first = stream_ == nullptr;
  stream_ = &stream_of(paddle);
  commands_before_ = stream_->commands();
  if (const auto capture = first ? Capture::active(stream_->device()) : nullptr) capture->note_op(op_);
  return Context(paddle, takes_views, lowered_ ? &*lowered_ : nullptr);
}

void Attempts::failed() try {
  try {
    throw;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kGroupTooLarge && error.kind() != ErrorKind::kCompilerCrash) throw;
    Capabilities next = lowered_.value_or(stream_->capabilities());
    next.work_group = std::min(next.work_group, next.tuning.group) / 2;
    if (next.work_group < kSmallestGroup) throw;
    if (in_place_ && stream_->commands() != commands_before_) {
      fail(error.kind(), "{}, and the op may have changed its operands; set {}=work_group={}", error.what(),
           kOverrideVariable, kSmallestGroup);
    }
    lowered_ = next;
  }
} catch (...) {
  rethrow_for_paddle(op_.name);
}

}  // namespace paddle_opencl::plugin
