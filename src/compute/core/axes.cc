#include "compute/core/axes.h"

#include <limits>

namespace paddle_opencl::compute {
namespace {

bool continues(const Axis& inner, const Axis& outer) {
  return std::ranges::equal(inner.strides, outer.strides, [&](int64_t a, int64_t b) { return a * inner.size == b; });
}

}  // namespace

int64_t broadcast_stride(const View& view, int axis, int rank) {
  const int own = axis - (rank - view.rank());
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

int64_t spacing(const Axis& axis, int operand) {
  return axis.strides[operand] == 0 ? std::numeric_limits<int64_t>::max() : std::abs(axis.strides[operand]);
}

Axes simplified(const Axes& axes, int lead) {
  FixedVector<int, kMaxRank> order;
  for (int i = 0; i < axes.size(); ++i) {
    if (axes[i].size != 1) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int i) { return std::pair(spacing(axes[i], lead), -i); });
  Axes merged;
  for (const int i : order) {
    if (!merged.empty() && continues(merged.back(), axes[i])) {
      merged.back().size *= axes[i].size;
    } else {
      merged.push_back(axes[i]);
    }
  }
  return merged;
}

void add_geometry(Arguments& arguments, const Offsets& offsets, AxisGroups groups) {
  FixedVector<int64_t, 128> geometry(offsets.begin(), offsets.end());
  for (const auto& [axes, rank] : groups) {
    for (int i = 0; i < rank; ++i) {
      const Axis axis = i < axes.size() ? axes[i] : Axis{};
      geometry.push_back(axis.size);
      std::copy_n(axis.strides.begin(), offsets.size(), std::back_inserter(geometry));
    }
  }
  arguments.add_bytes(std::as_bytes(std::span(geometry.begin(), geometry.end())));
}

int64_t count(const Axes& axes) {
  int64_t total = 1;
  for (const Axis& axis : axes) total *= axis.size;
  return total;
}

}  // namespace paddle_opencl::compute
