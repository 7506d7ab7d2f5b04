#include "plugin/core/boundary.h"

#include <typeinfo>

#include "device/error.h"
#include "paddle/common/enforce.h"

namespace paddle_opencl::plugin {
namespace {

common::ErrorCode code_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return common::ErrorCode::INVALID_ARGUMENT;
    case ErrorKind::kOutOfRange:
      return common::ErrorCode::OUT_OF_RANGE;
    case ErrorKind::kOutOfMemory:
      return common::ErrorCode::RESOURCE_EXHAUSTED;
    case ErrorKind::kUnavailable:
      return common::ErrorCode::UNAVAILABLE;
    case ErrorKind::kUnsupported:
    case ErrorKind::kGroupTooLarge:
      return common::ErrorCode::UNIMPLEMENTED;
    case ErrorKind::kCompilerCrash:
    case ErrorKind::kDriver:
      break;
  }
  return common::ErrorCode::EXTERNAL;
}

[[noreturn]] void raise(common::ErrorCode code, std::string_view op, std::string_view message) {
  // A deferred error already names the op that caused it.
  const bool named = code == common::ErrorCode::OUT_OF_RANGE && message.starts_with('[');
  const std::string text = named ? std::string(message) : fmt::format("[{}] {}", op, message);
  throw common::enforce::EnforceNotMet(common::ErrorSummary(code, text), "paddle-opencl", 0);
}

}  // namespace

void rethrow_for_paddle(std::string_view op) {
  try {
    throw;
  } catch (const common::enforce::EnforceNotMet&) {
    throw;
  } catch (const Error& error) {
    raise(code_for(error.kind()), op, error.what());
  } catch (const std::bad_alloc&) {
    raise(common::ErrorCode::RESOURCE_EXHAUSTED, op, "the host is out of memory");
  } catch (const std::exception& error) {
    // By name, because in Paddle 3.2.2 the header of the pool's exception needs one that is not shipped.
    const bool is_full = std::string_view(typeid(error).name()).ends_with("allocation8BadAllocE");
    raise(is_full ? common::ErrorCode::RESOURCE_EXHAUSTED : common::ErrorCode::EXTERNAL, op, error.what());
  }
}

}  // namespace paddle_opencl::plugin
