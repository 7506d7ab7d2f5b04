#include "device/tuning/winners.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <span>

#include "device/settings.h"

namespace paddle_opencl {
namespace {

constexpr std::string_view kBlank = " \t";

std::optional<std::pair<Case, Winner>> parse_line(std::string_view line) {
  const auto sides = split(line, "=");
  if (sides.size() != 2) return std::nullopt;
  const auto left = split(sides[0], kBlank);
  const auto right = split(sides[1], kBlank);
  Case work;
  if (left.size() < 2 || left.size() > 2 + work.sizes.size() || right.size() != 2) return std::nullopt;
  work.kind = left[0];
  work.dtype = left[1];
  for (size_t i = 2; i < left.size(); ++i) work.sizes.at(i - 2) = to_integer(left[i]).value_or(-1);
  const Winner winner{.candidate = right[0], .splits = to_integer(right[1]).value_or(0)};
  if (winner.splits < 1 || std::ranges::min(work.sizes) < 0) return std::nullopt;
  return std::pair(work, winner);
}

}  // namespace

Winners::Winners(std::string_view text) {
  for (const std::string& line : lines_of(text)) {
    if (const auto entry = parse_line(line)) keep(entry->first, entry->second);
  }
}

std::string Winners::text() const {
  const std::shared_lock lock(mutex_);
  std::string lines = "version=1\n";
  for (const auto& [work, winner] : winners_) {
    std::span<const int64_t> sizes = work.sizes;
    while (!sizes.empty() && sizes.back() == 0) sizes = sizes.first(sizes.size() - 1);
    lines += fmt::format("{} {} {} = {} {}\n", work.kind, work.dtype, fmt::join(sizes, " "), winner.candidate,
                         winner.splits);
  }
  return lines;
}

std::optional<Winner> Winners::find(const Case& work) const {
  const std::shared_lock lock(mutex_);
  const auto found = winners_.find(work);
  return found != winners_.end() ? std::optional(found->second) : std::nullopt;
}

void Winners::keep(const Case& work, const Winner& winner) {
  const std::scoped_lock lock(mutex_);
  winners_[{.kind = owned(work.kind), .dtype = owned(work.dtype), .sizes = work.sizes}] = {
      .candidate = owned(winner.candidate), .splits = winner.splits};
}

bool Winners::claim(const Case& work) {
  if (!searching_) return false;
  const std::scoped_lock lock(mutex_);
  return claimed_.insert({.kind = owned(work.kind), .dtype = owned(work.dtype), .sizes = work.sizes}).second;
}

int64_t Winners::claimed() const {
  const std::shared_lock lock(mutex_);
  return std::ssize(claimed_);
}

}  // namespace paddle_opencl
