#pragma once

// This folder has every use of what Paddle exports without a header, or does not mean for others. Such functions are
// declared weak, and so are null in a release that has changed them. docs/architecture.md lists them.

#include <initializer_list>
#include <string>

namespace paddle_opencl::plugin {

// Makes Paddle call `replacement` in place of a function that it exports. Our own calls still reach the original.
struct Redirect {
  void* original;
  void* replacement;
  const void* caller = nullptr;    // lies in the library whose calls are meant, if that is not the function's own
  void** virtual_table = nullptr;  // that has the function, if Paddle calls it through one
};

template <class Function>
Redirect redirect(Function* original, Function* replacement, const void* caller = nullptr) {
  return {reinterpret_cast<void*>(original), reinterpret_cast<void*>(replacement), caller};
}

template <class Function>
Redirect redirect_virtual(void** table, Function* original, Function* replacement) {
  return {.original = reinterpret_cast<void*>(original),
          .replacement = reinterpret_cast<void*>(replacement),
          .virtual_table = table};
}

// Whether this Paddle has all of these weak symbols.
bool exist(auto... symbols) { return (... && (symbols != nullptr)); }

// Applies all the redirects of a feature, or none. If one finds no place to take hold, or the feature lacks something
// else that it `needs`, it is off, with a warning. Returns whether it is on.
bool patch(std::string_view feature, std::initializer_list<Redirect> redirects, bool needs = true);

// A line for each feature: its name, and 1 if it is on.
const std::string& patch_table();

}  // namespace paddle_opencl::plugin
