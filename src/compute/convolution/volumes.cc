#include "compute/convolution/volumes.h"

#include "compute/copy/copy.h"
#include "compute/units/units.h"

namespace paddle_opencl::compute::volumes {
namespace {

using winograd::Pass;

// Of the direct method's time, leaving room for the copies.
constexpr double kMostCost = 0.85;

Convolution planar(const Convolution& form) { return {.window = {form.window[1], form.window[2]}}; }

// The depth of the padded input.
int64_t pitch_for(const WindowAxis& depth, const View& y) { return y.shape[2] + depth.taps - 1; }

// The images of all volumes, and the unused ones between them.
Dims images_shape(const WindowAxis& depth, const View& y, int64_t channels, const View& plane) {
  return {y.shape[0] * pitch_for(depth, y) - (depth.taps - 1), channels, plane.shape[3], plane.shape[4]};
}

// Volumes of `pitch` slices, with the depth outside the channels.
Temporary by_slice(const Target& target, const View& like, int64_t pitch) {
  const Temporary slices =
      target.temporary(like.dtype, {like.shape[0], pitch, like.shape[1], like.shape[3], like.shape[4]});
  return {slices.swapped(1, 2), slices.owner};
}

Temporary padded(const Target& target, const View& volumes, int64_t before, int64_t pitch) {
  Temporary result = by_slice(target, volumes, pitch);
  const int64_t after = before + volumes.shape[2];
  zero(target, result.sliced(2, 0, before));
  zero(target, result.sliced(2, after, pitch - after));
  copy(target, volumes, result.sliced(2, before, volumes.shape[2]));
  return result;
}

View as_images(View slices, const Dims& shape) {
  slices.strides = {slices.strides[2], slices.strides[1], slices.strides[3], slices.strides[4]};
  slices.shape = shape;
  return slices;
}

// Of a dense filter [out, depth, in, rows, columns].
View as_planar(const View& filter) {
  return filter.reshaped({filter.shape[0], filter.shape[1] * filter.shape[2], filter.shape[3], filter.shape[4]});
}

}  // namespace

bool pays(const Target& target, Pass pass, const Convolution& form, const View& x, const View& filter, const View& y) {
  if (form.window.size() != 3 || form.groups != 1 || target.capabilities().tuning.winograd == 0) return false;
  const WindowAxis& depth = form.window[0];
  const int64_t pitch = pitch_for(depth, y);
  // The padding on either side is less than a window, so that the mirrored convolution has some too.
  const auto is_padding = [&](int64_t slices) { return slices >= 0 && slices < depth.taps; };
  if (depth.stride != 1 || depth.dilation != 1 || !is_padding(-depth.origin) ||
      !is_padding(pitch - x.shape[2] + depth.origin) || !winograd::applies(pass, planar(form), x, filter, y) ||
      usable_matrix_units(target, x.dtype) != MatrixUnits::kNone) {
    return false;
  }
  const auto [from, to] = pass == Pass::kTransposed ? std::pair(y, x) : std::pair(x, y);
  View inputs = from;
  View outputs = to;
  inputs.shape = images_shape(depth, to, depth.taps * from.shape[1], from);
  outputs.shape = images_shape(depth, to, to.shape[1], to);
  const double spread = static_cast<double>(outputs.shape[0]) / static_cast<double>(to.shape[0] * to.shape[2]);
  const Pass planar_pass = pass == Pass::kTransposed ? Pass::kForward : pass;
  return spread * winograd::relative_cost(target.capabilities(), planar_pass, inputs, outputs) < kMostCost;
}

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y) {
  const WindowAxis& depth = form.window[0];
  const Temporary inputs = padded(target, x, -depth.origin, pitch_for(depth, y));
  const Temporary outputs = by_slice(target, y, pitch_for(depth, y));
  const Temporary taps = cloned(target, filter.swapped(1, 2));
  winograd::convolve(target, planar(form), as_images(inputs, images_shape(depth, y, depth.taps * x.shape[1], x)),
                     as_planar(taps), as_images(outputs, images_shape(depth, y, y.shape[1], y)));
  copy(target, outputs.sliced(2, 0, y.shape[2]), y);
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  Convolution mirrored = form;
  for (WindowAxis& each : mirrored.window) each.origin = 1 - each.taps - each.origin;
  volumes::convolve(target, mirrored, y, filter.swapped(0, 1).flipped(2).flipped(3).flipped(4), x);
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  const WindowAxis& depth = form.window[0];
  const Temporary inputs = padded(target, x, -depth.origin, pitch_for(depth, dy));
  const Temporary gradients = padded(target, dy, 0, pitch_for(depth, dy));
  const Temporary sums = target.temporary(dfilter.dtype, dfilter.swapped(1, 2).shape);
  winograd::convolve_filter_grad(target, planar(form),
                                 as_images(inputs, images_shape(depth, dy, depth.taps * x.shape[1], x)),
                                 as_images(gradients, images_shape(depth, dy, dy.shape[1], dy)), as_planar(sums));
  copy(target, sums, dfilter.swapped(1, 2));
}

}  // namespace paddle_opencl::compute::volumes
