#pragma once

#include "compute/core/host_tensor.h"
#include "compute/epilogue/epilogue.h"
#include "compute/units/dots.h"

namespace paddle_opencl::compute {
namespace gemm {
struct Padding;
}

// Constant weights are laid out once, on the host, as [batch, panels, depth, width]: the columns of each matrix, cut
// into panels that suit the device's registers, with zeros after the last.

// Of matrices [batch, columns, depth].
HostTensor in_panels(const Capabilities& device, const HostTensor& transposed);
int64_t panel_width(const Capabilities& device, int64_t columns);
// The ROWS of panel_tile.cl for panels of this width, or 0 if they were packed for another kind of device.
int panel_tile_rows(const Capabilities& device, int64_t width);
// Whether bfloat16 panels are to be in_pairs(), if their depth is so many runs of so many elements.
bool takes_pairs(const Capabilities& device, int64_t runs, int64_t run);
// As [batch, panels, depth / 2, width, 2], for dot products. An odd depth gets a row of zeros.
HostTensor in_pairs(const HostTensor& panels);

// The variant of a CPU's kernel that multiplies by panels.
struct LayerProgram : Program {
  DotForm form;
  Epilogue::Variant epilogue;

  Source source() const { return Program::source(form.source() + epilogue.source(config)); }
  friend auto operator<=>(const LayerProgram&, const LayerProgram&) = default;
};

// c [rows..., columns] = a [rows..., depth...] times the panels. A batch of panels goes with the first
// axis of both. c is dense but for gaps along that axis.
void multiply_packed(const Target& target, const View& a, const View& panels, const View& c,
                     const Epilogue& epilogue = {});
// The same by the general kernels, which is the GPU's way. There, a may have padding.
void multiply_unpacked(const Target& target, const View& a, const View& panels, const View& c, const Epilogue& epilogue,
                       const gemm::Padding* padding = nullptr);

}  // namespace paddle_opencl::compute
