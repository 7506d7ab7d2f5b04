#pragma once

#include <vector>

#include "plugin/core/registry.h"
#include "plugin/core/scalars.h"

namespace paddle_opencl::plugin {

// Each file of kernels has one of these as a constant, and so needs no entry anywhere else.
class KernelGroup {
 public:
  using Add = void (*)(Registry&);

  explicit KernelGroup(Add add) { all().push_back(add); }

  static void add_all(Registry& registry) {
    for (const Add add : all()) add(registry);
  }

 private:
  static std::vector<Add>& all() {
    static std::vector<Add> groups;
    return groups;
  }
};

}  // namespace paddle_opencl::plugin
