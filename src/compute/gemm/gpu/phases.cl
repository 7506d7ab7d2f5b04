// The input gradient of a strided convolution, in one launch. Pixels that lie a stride apart meet the same taps, so
// each such phase is a product of its own, as in window/phases.h. A work-group works its phase out here.

// Takes this axis's phase from `group`, and moves the work tile's start there. `image` has the strides of the padded
// operand and of the place, as in a range of lines. Returns how many pixels and taps the phase has.
INLINE Offsets enter_axis(WorkTile* work, Offset* group, const PhaseAxis* axis, Offsets image) {
  const Index pixel = take_digit(group, min(axis->stride, axis->size)), tries = min(axis->taps, axis->tap_step);
  Index tap = 0, reach = pixel - axis->origin;
  ROLLED
  for (; tap < tries && reach % axis->stride != 0; ++tap) reach -= axis->dilation;
  const Offset position = reach / axis->stride, in_image = position * image.x, in_filter = tap * axis->filter_stride;
  work->first += (Offsets)(A_PADDED ? in_image : in_filter, A_PADDED ? in_filter : in_image, pixel * axis->c_stride,
                           position * image.z);
  return (Offsets)(parts_of(axis->size - pixel, axis->stride),
                   tap < tries ? parts_of(axis->taps - tap, axis->tap_step) : 0, 0, 0);
}

// Narrows the work tile to a phase that it takes from `group`.
INLINE void enter_phase(WorkTile* work, Offset* group, const Problem* p, const Phases* phases) {
#if A_PADDED
#define PIXELS(of_m, of_n) of_m
#else
#define PIXELS(of_m, of_n) of_n
#endif
  const Range* pixels = &p->PIXELS(m, n);
  const Offsets x = enter_axis(work, group, &phases->axes[0], strides_of(&pixels->axes[1]));
  const Offsets y = enter_axis(work, group, &phases->axes[1], strides_of(&pixels->axes[2]));
  const Offsets z = enter_axis(work, group, &phases->axes[2], strides_of(&pixels->axes[3])), all = x * y * z;
  work->PIXELS(m_sizes, n_sizes) = (Offsets)(1, x.s0, y.s0, z.s0);
  work->PIXELS(rows, columns) = all.s0 * pixels->axes[4].size;
  work->k_sizes = max((Offsets)(work->k_sizes.s0, x.s1, y.s1, z.s1), (Offsets)(1));
  work->depth = all.s1 * p->k.axes[0].size * p->k.axes[4].size;
}
