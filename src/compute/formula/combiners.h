#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace paddle_opencl::compute {

// Joins the values of two stretches of a row into those of both. combiners.cl has the code.
struct Combiner {
  std::string_view name;
  int values = 1;
  bool of_floats =
      false;  // whether all its values are floats of T; else of several, the first is T and the second long
};

inline constexpr auto kCombiners = std::to_array<Combiner>({{"SUM"},
                                                            {"PRODUCT"},
                                                            {"MAX"},
                                                            {"MIN"},
                                                            {"ARGMAX", 2},
                                                            {"ARGMIN", 2},
                                                            {"SUM_EXP", 2, true},
                                                            {"MOMENTS", 3, true},
                                                            {"SCALED_PRODUCT", 2, true},
                                                            {"COMPLEX_PRODUCT", 3, true}});

// Null if there is none.
constexpr const Combiner* find_combiner(std::string_view name) {
  const auto* found = std::ranges::find(kCombiners, name, &Combiner::name);
  return found != kCombiners.end() ? found : nullptr;
}

}  // namespace paddle_opencl::compute
