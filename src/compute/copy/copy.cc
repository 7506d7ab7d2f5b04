#include "compute/copy/copy.h"

#include <cstring>

#include "compute/copy/transpose.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

View bits(const View& view) {
  const View parts = view.parts();
  return parts.retyped(bits_type(parts.dtype));
}

}  // namespace

void copy(const Target& target, const View& from, const View& to) {
  require(from.dtype == to.dtype, "cannot copy {} into {}", info(from.dtype).name, info(to.dtype).name);
  const View source = bits(from.broadcast_to(to.shape));
  const View destination = bits(to);
  if (to.empty() || source == destination || copy_in_tiles(target, source, destination)) return;
  map(target, "x => x", {source}, {destination});
}

Temporary cloned(const Target& target, const View& from) {
  Temporary result = target.temporary(from.dtype, from.shape);
  copy(target, from, result);
  return result;
}

void fill(const Target& target, const View& to, std::span<const std::byte> element) {
  require(std::ssize(element) == size_of(to.dtype), "{} bytes are no {}", element.size(), info(to.dtype).name);
  if (is_complex(to.dtype)) {
    fill(target, to.real(), element.first(element.size() / 2));
    fill(target, to.imaginary(), element.last(element.size() / 2));
    return;
  }
  uint64_t value = 0;
  std::memcpy(&value, element.data(), element.size());
  map(target, "value => value", {value}, {bits(to)});
}

void zero(const Target& target, const View& to) { map(target, "value => value", {0}, {bits(to)}); }

void keep_triangle(const Target& target, const View& from, const View& to, Triangle side, int64_t diagonal) {
  require(from.rank() >= 2, "needs at least 2 axes, but got shape {}", from.shape);
  const int rows = from.rank() - 2;
  const View source = bits(from);
  // How far an element lies on the side that goes.
  const int64_t sign = side == Triangle::kLower ? 1 : -1;
  Dims steps = Dims::filled(source.rank(), 0);
  steps[rows] = -sign;
  steps[rows + 1] = sign;
  map(target, "x, long beyond => where(mask(beyond > 0), 0, x)",
      {source, Operand::position(source.shape, steps, -sign * diagonal)}, {bits(to)});
}

}  // namespace paddle_opencl::compute
