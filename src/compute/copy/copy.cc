#include "compute/copy/copy.h"

#include <cstring>

#include "compute/map/map.h"

namespace paddle_opencl::compute {

void copy(const Target& target, const View& from, const View& to) {
  require(from.dtype == to.dtype, "cannot copy {} into {}", info(from.dtype).name, info(to.dtype).name);
  const View source = from.broadcast_to(to.shape).bits();
  const View destination = to.bits();
  if (!to.empty() && source != destination) move_bits(target, source, destination);
}

void copy_bytes(const Target& target, Location to, Location from, int64_t bytes) {
  constexpr int64_t kWorthAllCores = 1 << 20;
  const auto words = [&](Location at) {
    return View{
        .buffer = at.buffer, .offset = at.offset, .dtype = DType::kUInt32, .shape = {bytes / 4}, .strides = {1}};
  };
  if (target.capabilities().cpu_style() && bytes >= kWorthAllCores && (to.offset | from.offset | bytes) % 4 == 0 &&
      to.device == from.device && !overlap(words(to), words(from))) {
    copy(target, words(from), words(to));
  } else {
    target.stream().copy(to, from, bytes);
  }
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
  map(target, "value => value", {value}, {to.bits()});
}

void zero(const Target& target, const View& to) { map(target, "value => value", {0}, {to.bits()}); }

Temporary zeros(const Target& target, DType dtype, const Dims& shape) {
  Temporary result = target.temporary(dtype, shape);
  zero(target, result);
  return result;
}

void choose(const Target& target, const View& mask, const View& chosen, const View& otherwise, const View& to) {
  require(chosen.dtype == to.dtype && otherwise.dtype == to.dtype, "cannot choose between {} and {}",
          info(chosen.dtype).name, info(otherwise.dtype).name);
  map(target, "a, b, is_a => where(is_a != 0, a, b)",
      {chosen.bits(), otherwise.bits(), is_complex(to.dtype) ? mask.unsqueezed(mask.rank()) : mask}, {to.bits()});
}

void keep_triangle(const Target& target, const View& from, const View& to, Triangle side, int64_t diagonal) {
  require(from.rank() >= 2, "needs at least 2 axes, but got shape {}", from.shape);
  const int rows = from.rank() - 2;
  const View source = from.bits();
  // How far an element lies on the side that goes.
  const int64_t sign = side == Triangle::kLower ? 1 : -1;
  Dims steps = Dims::filled(source.rank(), 0);
  steps[rows] = -sign;
  steps[rows + 1] = sign;
  const int64_t sides = from.shape[rows] + from.shape[rows + 1];
  map(target,
      sides < INT32_MAX / 4 ? "x, int beyond => where(mask(beyond > 0), 0, x)"
                            : "x, long beyond => where(mask(beyond > 0), 0, x)",
      {source, Operand::position(source.shape, steps, -sign * std::clamp(diagonal, -sides, sides))}, {to.bits()});
}

}  // namespace paddle_opencl::compute
