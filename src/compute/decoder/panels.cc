#include "compute/decoder/panels.h"

#include "compute/copy/cast.h"
#include "compute/core/claims.h"
#include "compute/core/outline.cl.h"
#include "compute/decoder/project.cl.h"
#include "compute/decoder/project_params.cl.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/gemm/packed.h"
#include "compute/gemm/quantized.h"
#include "compute/map/map.h"
#include "compute/quantization/levels.formula.h"

namespace paddle_opencl::compute {
namespace {

// Twice as many sums, and as many totals, fill the registers.
constexpr int64_t kMostTileRows = 6;

int64_t tile_rows_for(int64_t rows) {
  return rows == 1 ? 1 : rows <= kMostTileRows / 2 ? kMostTileRows / 2 : kMostTileRows;
}

// The same memory, with a last axis of the terms in each word.
View in_terms(View words, DType term) {
  const int64_t terms = 4 / size_of(term);
  words.dtype = term;
  for (int64_t& stride : words.strides) stride *= terms;
  words.shape.push_back(terms);
  words.strides.push_back(1);
  return words;
}

DotForm form_for(const Target& target, int bits) {
  return DotForm::for_weights(target, bits == 32 ? DType::kFloat32 : bits == 16 ? DType::kBFloat16 : DType::kInt8);
}

}  // namespace

int64_t Panels::columns() const { return words.shape[0] * PANEL_SIDE; }

std::optional<Dims> panels_shape(const Capabilities& device, const Dims& weights, int bits) {
  const bool has_dots = bits == 16 ? device.has_bfloat16_dots() : device.has_vnni();
  if (!has_dots || weights[0] % PANEL_SIDE != 0 || weights[1] % PANEL_SIDE != 0) return std::nullopt;
  return Dims{weights[0] / PANEL_SIDE, weights[1] / PANEL_SIDE, 2 * bits + (bits <= 8 ? 1 : 0), PANEL_LANES};
}

void pack_panels(const Target& target, const View& weights, bool gated, const Panels& to) {
  const int64_t panels = to.words.shape[0], blocks = to.words.shape[1], bits = to.bits();
  // [panels, blocks, depth, the two vectors, lanes]
  const View columns =
      gated ? weights.split(0, 2).split(1, panels).swapped(0, 1) : weights.split(0, panels).split(1, 2);
  const View from = columns.split(3, blocks).permuted({0, 3, 4, 1, 2});
  const auto by_word = [&](int64_t words) { return from.split(2, words).moved(3, 5); };
  const View vectors = to.words.sliced(2, 0, 2 * bits).split(2, bits);
  if (bits > 8) return cast(target, by_word(bits), in_terms(vectors, bits == 32 ? DType::kFloat32 : DType::kBFloat16));

  const View scales = in_terms(to.words.sliced(2, 2 * bits, 1), DType::kBFloat16).swapped(3, 4);
  choose_scales(target, from, 2, static_cast<int>(bits), scales);
  const View bytes = in_terms(vectors, DType::kUInt8), terms = by_word(bits), scale = scales.unsqueezed(5);
  if (bits == 8) {
    map(target, formulas::lifted_int8{.weight = terms, .scale = scale}, {.byte = bytes});
  } else {
    map(target, formulas::lifted_int4{.low = terms.sliced(5, 0, 4), .high = terms.sliced(5, 4, 4), .scale = scale},
        {.byte = bytes});
  }
}

void project_by_panels(const Target& target, const Projection& form, const Panels& weights, const Output& bias,
                       const View& y) {
  const Capabilities& device = target.capabilities();
  const int64_t rows = form.x.shape[0], depth = form.x.shape[1], panels = weights.words.shape[0];
  require(depth == weights.words.shape[1] * PANEL_SIDE, "x {} does not fit the panels {}", form.x.shape,
          weights.words.shape);
  const auto wide = [&](const Output& view) { return view ? with_dtype(target, *view, DType::kFloat32) : Temporary{}; };
  const Temporary x = wide(form.x), gains = wide(form.gains), terms = wide(bias);
  const DotForm dots = form_for(target, weights.bits());
  const int64_t tile = tile_rows_for(rows), tile_count = ceil_div(rows, tile);
  const int64_t items = claimants(device, panels, weights.words.size() * tile_count * 2);
  const int64_t pitch = PANEL_SIDE / dots.terms + (weights.bits() <= 8 ? 2 : 0);
  const Temporary tiles =
      target.temporary(DType::kUInt32, {tile_count > 1 ? tile_count : items, depth / PANEL_SIDE, tile, pitch});
  const LayerProgram program{{.kernel = "project_by_panels",
                              .texts = {&source::maths, &source::claims_params, &source::claims, &source::outline,
                                        &source::project_params, &source::project},
                              .config = config_for(device, DType::kFloat32),
                              .input = DType::kFloat32,
                              .output = DType::kFloat32,
                              .macros = {{"ROWS", tile}, {"WEIGHT_BITS", weights.bits()}}},
                             dots};
  const auto launch = [&](int64_t work, int64_t tasks, int64_t workers) {
    Arguments arguments;
    arguments.read(x.range()).read(gains.range()).read(weights.words.range()).read(terms.range());
    arguments.write(y.range()).write(tiles.range());
    arguments.add(ProjectParams{.x = x.element_offset(),
                                .gains = form.gains ? gains.element_offset() : -1,
                                .weights = weights.words.element_offset(),
                                .bias = bias ? terms.element_offset() : -1,
                                .y = y.element_offset(),
                                .tiles = tiles.element_offset(),
                                .rows = rows,
                                .depth = depth,
                                .panels = panels,
                                .work = work,
                                .gated = form.gated ? 1 : 0,
                                .adds = form.adds ? 1 : 0,
                                .epsilon = static_cast<float>(form.epsilon)});
    const Grid grid = add_claims(arguments, tasks, workers);
    target.launch(program, grid, arguments);
  };
  if (tile_count > 1) launch(PACKS, tile_count, claimants(device, tile_count, 2 * x.size()));
  launch(tile_count > 1 ? MULTIPLIES : PACKS | MULTIPLIES, panels, items);
}

}  // namespace paddle_opencl::compute
