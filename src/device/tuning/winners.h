#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>

namespace paddle_opencl {

// One piece of work, as far as it decides which candidate is the fastest.
struct Case {
  std::string_view kind;
  std::string_view dtype;
  std::array<int64_t, 10> sizes{};  // and codes of layouts

  friend auto operator<=>(const Case&, const Case&) = default;
};

struct Winner {
  std::string_view candidate;
  int64_t splits = 1;  // of a product's sum
};

// The candidates that `python -m paddle_opencl tune PROGRAM` found fastest on a device. Any thread may use it.
class Winners {
 public:
  // The line `version=1`, then lines `kind dtype sizes... = candidate splits`. Other lines are skipped.
  explicit Winners(std::string_view text);
  std::string text() const;

  std::optional<Winner> find(const Case& work) const;
  void keep(const Case& work, const Winner& winner);

  // From now on, candidates are timed the first time that a case is met, even if it has a winner.
  void start_search() { searching_ = true; }
  // Whether the caller should time this case. True only once for each.
  bool claim(const Case& work);
  int64_t claimed() const;

 private:
  std::string_view owned(std::string_view word) { return *words_.emplace(word).first; }

  mutable std::shared_mutex mutex_;
  std::set<std::string> words_;
  std::map<Case, Winner> winners_;
  std::atomic<bool> searching_ = false;
  std::set<Case> claimed_;
};

}  // namespace paddle_opencl
