#pragma once

#include <functional>
#include <span>

#include "compute/core/target.h"
#include "device/tuning/winners.h"

namespace paddle_opencl::compute {

// One way to do a piece of work.
struct Option {
  std::string_view candidate;
  int64_t splits = 1;
  double cost = 0;  // an estimate, in any unit that the options share
};

// Options are given to the callbacks by their number.
struct Choice {
  Case work;
  std::span<const Option> options;      // at least one
  FixedVector<const View*, 2> results;  // all that an option may add to, or that shows a wrong one
  std::function<void(int)> run;
  std::function<Fit(int)> fit;  // may be empty, if every option is sure to fit the device
};

// Runs the winner that the tuner saved, or else the cheapest option that fits. While the tuner searches, it first times
// the options.
void run_best(const Target& target, const Choice& choice);

// For tests. While it lasts, this thread takes the candidate wherever it applies, with the nearest number of splits.
class Preference {
 public:
  explicit Preference(Winner wanted);
  Preference(const Preference&) = delete;
  Preference& operator=(const Preference&) = delete;
  ~Preference();

  int64_t times_taken() const { return times_taken_; }

 private:
  friend void run_best(const Target& target, const Choice& choice);
  Winner wanted_;
  int64_t times_taken_ = 0;
};

}  // namespace paddle_opencl::compute
