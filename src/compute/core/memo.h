#pragma once

#include <map>
#include <mutex>

namespace paddle_opencl::compute {

// Calls `make` once for each key, and keeps its result as long as the process. Each place of call has a table of its
// own. A `Stored` type lets a key of references be looked up without being copied.
template <class Stored = void, class Key, class Make>
const auto& memoized(const Key& key, const Make& make) {
  static auto& mutex = *new std::recursive_mutex;
  static auto& known =
      *new std::map<std::conditional_t<std::is_void_v<Stored>, Key, Stored>, decltype(make()), std::less<>>;
  const std::scoped_lock lock(mutex);
  const auto found = known.find(key);
  return (found != known.end() ? found : known.emplace(key, make()).first)->second;
}

}  // namespace paddle_opencl::compute
