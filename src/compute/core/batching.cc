#include "compute/core/batching.h"

namespace paddle_opencl::compute {
namespace {

int64_t next_scope() {
  static std::atomic<int64_t> scopes;
  return ++scopes;
}

}  // namespace

Batching::Batching(const Target& inner) : Target(inner.stream(), inner.capabilities(), next_scope()), inner_(inner) {}

}  // namespace paddle_opencl::compute
