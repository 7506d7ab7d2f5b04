#include "compute/convolution/winograd_transform.h"

#include "compute/convolution/winograd.cl.h"
#include "compute/convolution/winograd_cpu.cl.h"
#include "compute/convolution/winograd_cpu_channels.cl.h"
#include "compute/convolution/winograd_cpu_filter.cl.h"
#include "compute/convolution/winograd_cpu_rows.cl.h"
#include "compute/convolution/winograd_cpu_whole.cl.h"
#include "compute/convolution/winograd_gpu.cl.h"
#include "compute/convolution/winograd_params.cl.h"
#include "compute/core/claims.h"
#include "compute/core/program.h"
#include "compute/gemm/cpu/panel_step.cl.h"
#include "compute/gemm/cpu/panel_tile.cl.h"
#include "compute/gemm/packed.h"

namespace paddle_opencl::compute::winograd {
namespace {

constexpr int64_t kCacheLine = 16;  // in floats
constexpr int64_t kBlockBytes = 400 << 10;

// An odd number of cache lines, so that the planes do not evict each other.
int64_t spacing_of(int64_t plane) { return (ceil_div(plane, kCacheLine) | 1) * kCacheLine; }

WinogradImages images_of(const View& images) {
  return {images.element_offset(), images.highest() + 1, images.shape[0],   images.shape[1],   images.shape[2],
          images.shape[3],         images.strides[0],    images.strides[1], images.strides[2], images.strides[3]};
}

WinogradPlanes planes_of(const View& panels) {
  return {.offset = panels.element_offset(),
          .point = panels.strides[0],
          .tile = panels.strides[2],
          .channel = panels.strides[3],
          .piece = panels.strides[1]};
}

WinogradTerms terms_of(const Definition& definition) {
  const auto factor = [](const View& view) {
    const auto stride = [&](int axis) { return view.shape[axis] > 1 ? view.strides[axis] : 0; };
    return WinogradFactor{view.element_offset(), stride(0), stride(1), stride(2), stride(3), stride(4)};
  };
  const auto& [x, weights, window, packed] = definition;
  WinogradTerms terms{.x = factor(x),
                      .depth = x.shape[2],
                      .top = window[0].origin,
                      .left = window[1].origin,
                      .height = x.shape[3],
                      .width = x.shape[4]};
  if (packed) {
    const Tile tile = tile_of(weights);
    terms.weights = factor(weights.at(1, 0).split(0, side_of(tile) + 2).permuted({3, 2, 0, 1}).unsqueezed(0));
    terms.rows = terms.columns = kTaps;
    terms.panel_width = weights.shape[3];
    terms.panel = weights.strides[1];
  } else {
    terms.weights = factor(weights);
    terms.rows = weights.shape[3];
    terms.columns = weights.shape[4];
    terms.panel_width = std::max(x.shape[1], weights.shape[1]);
  }
  return terms;
}

struct Transform {
  bool inwards = false;
  int64_t box = 0;  // the side of the square of pixels that a tile reads or writes
  Tiling tiling;
  int64_t top = 0, left = 0;
  Band band;
  const Definition* definition = nullptr;
  Epilogue epilogue;
};

const std::string_view& cpu_kernels(const Transform& transform, const View& images, const View& planes, int width) {
  if (transform.box == kTaps) return source::winograd_cpu_filter;
  // In panels, the last vector of channels cannot overlap the one before.
  const bool in_vectors = planes.rank() == 4 ? images.shape[1] % width == 0 : images.shape[1] >= width;
  return images.strides[1] == 1 && in_vectors ? source::winograd_cpu_channels : source::winograd_cpu_rows;
}

bool has_aligned_rows(const Transform& transform, const View& images) {
  const int64_t side = side_of(transform.tiling.tile);
  const int64_t sizes =
      images.element_offset() | images.shape[3] | images.strides[0] | images.strides[1] | images.strides[2];
  return transform.box != kTaps && transform.left == (side - transform.box) / 2 && images.strides[3] == 1 &&
         sizes % side == 0 && transform.tiling.across * side == images.shape[3] && transform.epilogue.formula.empty();
}

ProgramWithEpilogue program_for(const Capabilities& device, const Transform& transform, const View& images,
                                const View& planes) {
  const Definition* definition = transform.definition;
  int64_t reach = std::max(largest_index(images), largest_index(planes));
  if (definition != nullptr)
    reach = std::max({reach, largest_index(definition->x), largest_index(definition->weights)});
  const KernelConfig config = config_for(device, DType::kFloat32, reach);
  ProgramWithEpilogue program{{.kernel = transform.inwards ? "winograd_in" : "winograd_out",
                               .texts = {&source::winograd_params, &source::winograd},
                               .config = config,
                               .input = transform.inwards ? images.dtype : planes.dtype,
                               .output = transform.inwards ? planes.dtype : images.dtype,
                               .macros = {{"INWARDS", transform.inwards},
                                          {"OUTWARDS", !transform.inwards},
                                          {"TILE", side_of(transform.tiling.tile)},
                                          {"BOX", transform.box},
                                          {"PACKED", definition != nullptr && definition->packed}}}};
  if (config.cpu_style()) {
    program.texts.push_back(&source::winograd_cpu);
    program.texts.push_back(&cpu_kernels(transform, images, planes, config.width));
  } else {
    program.texts.push_back(&source::winograd_gpu);
    const bool is_aligned = has_aligned_rows(transform, images);
    program.macros.push_back({"ALIGNED_ROWS", is_aligned});
    if (is_aligned) program.config.width = static_cast<int>(side_of(transform.tiling.tile));
  }
  if (definition != nullptr) program.side = definition->x.dtype;
  if (!transform.inwards) program.epilogue = transform.epilogue.variant(images.moved(1, 3));
  return program;
}

void launch(const Target& target, const Transform& transform, const View& images, const View& planes) {
  const ProgramWithEpilogue program = program_for(target.capabilities(), transform, images, planes);
  // Plain planes are a single panel.
  const View panels = planes.rank() == 4 ? planes : planes.unsqueezed(1);
  const int64_t tiles = panels.shape[2];
  Arguments arguments;
  // A CPU fills the last vector of channels.
  const int64_t spare =
      program.config.cpu_style()
          ? (round_up(panels.shape[3], program.config.width) - panels.shape[3]) * size_of(planes.dtype)
          : 0;
  if (transform.inwards) {
    arguments.read(images.range()).write(planes.range(spare));
  } else {
    arguments.write(images.range()).read(planes.range(spare));
  }
  arguments.add(images_of(images)).add(planes_of(panels));
  arguments.add(WinogradTiles{.top = transform.top,
                              .left = transform.left,
                              .down = transform.tiling.down,
                              .across = transform.tiling.across,
                              .first = transform.tiling.first,
                              .count = tiles,
                              .piece = panels.shape[3],
                              .adds = transform.band.is_first ? 0 : 1,
                              .repairs = transform.band.is_last ? 1 : 0});
  if (const Definition* definition = transform.definition) {
    arguments.read(definition->x.range()).read(definition->weights.range()).add(terms_of(*definition));
  }
  transform.epilogue.add_arguments(arguments, DType::kFloat32);
  const int64_t pieces = program.config.cpu_style() ? panels.shape[1] : images.shape[1];
  run_tasks(target, program, arguments, tiles * pieces, 4 * planes.size(), images.range().bytes + planes.range().bytes);
}

}  // namespace

Tiling tiling_of(Tile tile, const Dims& result) {
  return {.tile = tile, .down = ceil_div(result[2], side_of(tile)), .across = ceil_div(result[3], side_of(tile))};
}

Temporary planes(const Target& target, Tile tile, const Dims& plane) {
  const int64_t spacing = spacing_of(product(plane));
  Temporary result = target.temporary(DType::kFloat32, {points_of(tile), spacing});
  result.shape = plane;
  result.strides = dense_strides(plane);
  result.shape.insert(0, points_of(tile));
  result.strides.insert(0, spacing);
  return result;
}

Temporary planes_for(const Target& target, Tile tile, int64_t tiles, const View& images) {
  const Capabilities& device = target.capabilities();
  const bool cpu_style = device.cpu_style();
  const int64_t channels = images.shape[1];
  const int64_t between_tiles = images.strides[images.shape[3] > kTaps ? 3 : 0];
  if (cpu_style || std::abs(images.strides[1]) < std::abs(between_tiles)) {
    const Temporary wide =
        planes(target, tile, {tiles, round_up(channels, cpu_style ? device.vector_width : kGpuVector)});
    return {wide.sliced(2, 0, channels), wide.owner};
  }
  const Temporary wide = planes(target, tile, {channels, round_up(tiles, kGpuVector)});
  return {wide.sliced(2, 0, tiles).swapped(1, 2), wide.owner};
}

void transform_input(const Target& target, const Tiling& tiling, const Window& window, const View& x,
                     const View& planes) {
  launch(target,
         {.inwards = true,
          .box = side_of(tiling.tile) + 2,
          .tiling = tiling,
          .top = window[0].origin,
          .left = window[1].origin},
         x, planes);
}

void transform_gradient(const Target& target, const Tiling& tiling, const View& dy, const View& planes) {
  launch(target, {.inwards = true, .box = side_of(tiling.tile), .tiling = tiling}, dy, planes);
}

void transform_filter(const Target& target, Tile tile, const View& filter, const View& planes) {
  launch(target, {.inwards = true, .box = kTaps, .tiling = {.tile = tile}}, filter, planes);
}

void transform_output(const Target& target, const Tiling& tiling, const View& planes, const View& y,
                      const Definition& definition, const Epilogue& epilogue) {
  launch(target, {.box = side_of(tiling.tile), .tiling = tiling, .definition = &definition, .epilogue = epilogue}, y,
         planes);
}

Tile tile_of(const View& panels) { return panels.shape[0] == points_of(Tile::kSmall) ? Tile::kSmall : Tile::kLarge; }

void convolve_whole(const Target& target, const View& y, const Definition& definition, const Epilogue& epilogue,
                    int zero) {
  const Capabilities& device = target.capabilities();
  const DotForm form = DotForm::for_weights(target, definition.weights.dtype);
  const View x = definition.x.at(1, 0),
             panels = form.terms == 2 ? as_words(definition.weights).at(4, 0) : definition.weights;
  const Tile tile = tile_of(panels);
  const Tiling tiling = tiling_of(tile, y.shape);
  const int64_t tiles = y.shape[0] * tiling.down * tiling.across, words = panels.shape[2], width = panels.shape[3];
  // A panel can be a task of its own if its last vector of channels does not reach into the one before.
  const int64_t parts = y.shape[1] % device.vector_width == 0 ? panels.shape[1] : 1,
                columns = panels.shape[1] / parts * width;
  const int64_t rows = panel_tile_rows(device, width),
                items = claimants(device, tiles * parts, tiles * panels.size() / 16);
  // Each block reads all of the weights, and stays in the cache as they pass.
  const int64_t most = round_up(std::max<int64_t>(kBlockBytes / (points_of(tile) * (words + columns) * 4), 1), rows);
  const int64_t block = round_up(ceil_div(tiles, round_up(ceil_div(tiles, most), ceil_div(items, parts))), rows);
  const int64_t plane = spacing_of(block * (words + columns));
  const Temporary points = target.temporary(DType::kFloat32, {items, points_of(tile), plane});
  KernelConfig config = config_for_layer(target, y.dtype);
  config.flushes_bfloat16 = config.flushes_bfloat16 || (form.bfloat16 && form.dots != Dots::kNone);
  const LayerProgram program{{.kernel = "winograd",
                              .texts = {&source::claims_params, &source::claims, &source::winograd_params,
                                        &source::winograd, &source::winograd_cpu, &source::winograd_cpu_channels,
                                        &source::panel_tile, &source::panel_step, &source::winograd_cpu_whole},
                              .config = config,
                              .input = DType::kFloat32,
                              .output = y.dtype,
                              .side = x.dtype,
                              .macros = {{"INWARDS", 1},
                                         {"OUTWARDS", 1},
                                         {"TILE", side_of(tile)},
                                         {"BOX", side_of(tile)},
                                         {"PACKED", 1},
                                         {"OF_LEVELS", x.dtype == DType::kInt8},
                                         {"ROWS", rows},
                                         {"VECTORS", width / config.width},
                                         {"NARROW", 0}}},
                             form,
                             epilogue.variant(y.moved(1, 3))};
  Arguments arguments;
  arguments.write(y.range()).write(points.range());
  arguments.add(WinogradWhole{.x = images_of(x),
                              .y = images_of(y),
                              .tiles = {.top = definition.window[0].origin,
                                        .left = definition.window[1].origin,
                                        .down = tiling.down,
                                        .across = tiling.across,
                                        .count = tiles,
                                        .piece = block},
                              .points = points.element_offset(),
                              .plane = plane,
                              .columns = columns,
                              .words = words,
                              .zero = zero});
  arguments.read(x.range()).read(panels.range());
  arguments.add(terms_of({.x = definition.x, .weights = panels, .window = definition.window, .packed = true}));
  epilogue.add_arguments(arguments, DType::kFloat32);
  const Grid grid = add_claims(arguments, ceil_div(tiles, block) * parts, items);
  target.launch(program, grid, arguments);
}

void transform_filter_grad(const Target& target, Tile tile, Band band, const View& planes, const View& dfilter,
                           const Definition& definition) {
  launch(target, {.box = kTaps, .tiling = {.tile = tile}, .band = band, .definition = &definition}, dfilter, planes);
}

}  // namespace paddle_opencl::compute::winograd
