#include "compute/index/scatter.h"

#include <bit>

#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/formula/operands.cl.h"
#include "compute/index/scatter.cl.h"
#include "compute/index/scatter_params.cl.h"
#include "compute/map/map.h"
#include "compute/sort/sort.h"

namespace paddle_opencl::compute {
namespace {

// The host also steps through the keys.
constexpr int kKeys = SCATTER_OPERANDS;

constexpr int64_t kCpuChunk = 256;
constexpr int64_t kGpuChunk = 32;
constexpr int64_t kCpuPiece = 1024;

int bits_for(int64_t number) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(number))); }

// Merges the runs of equal keys within each chunk of `words`, and then, by the same means, those that chunks cut.
void merge_runs(const Target& target, const View& to, const View& values, const Scatter& how, const View& words,
                Axes rows, const Axes& entries, ScatterParams plan) {
  const Capabilities& device = target.capabilities();
  KernelConfig config = config_for(device, math_type(to.dtype));
  config.width = rows[0].size <= 4 ? 4 : std::max(config.width, 16 / size_of(to.dtype));
  plan.entries = words.size();
  plan.piece = config.cpu_style() ? kCpuPiece : config.width;
  plan.pieces = ceil_div(rows[0].size, plan.piece);
  plan.partial_pitch = count(rows);

  const bool merges = how.merge != Merge::kLast && !how.distinct;
  plan.chunk = config.cpu_style() ? kCpuChunk : kGpuChunk;
  if (!merges) plan.chunk = std::clamp<int64_t>(plan.piece * 4 / rows[0].size, 1, config.cpu_style() ? kCpuChunk : 1);
  const int64_t chunks = ceil_div(plan.entries, plan.chunk);
  const Temporary next_words = target.temporary(DType::kUInt64, {merges && chunks > 1 ? 2 * chunks : 0});
  const Temporary partials = target.temporary(config.math, {next_words.size(), plan.partial_pitch});
  plan.words = words.element_offset();
  plan.next_words = next_words.empty() ? -1 : next_words.element_offset();

  const int row_rank = std::max(rows.size(), 2);
  const int entry_rank = std::max(entries.size(), 2);
  const Program program{
      .kernel = "scatter",
      .texts = {&source::operands, &source::scatter_params, &source::scatter},
      .config = config,
      .input = values.dtype,
      .output = to.dtype,
      .macros = {{"OPERANDS", SCATTER_OPERANDS},
                 {"AXES", row_rank + entry_rank},
                 {"ROW_AXES", row_rank},
                 {"ONLY_LAST", how.merge == Merge::kLast},
                 {"MERGE_SUM", how.merge == Merge::kSum},
                 {"MERGE_PRODUCT", how.merge == Merge::kProduct},
                 {"MERGE_MAX", how.merge == Merge::kMax},
                 {"CONTIGUOUS", rows[0].strides[SCATTER_TO] == 1 && rows[0].strides[SCATTER_VALUES] == 1},
                 {"WEIGHTED", how.weights.has_value()}}};
  const View weights = how.weights.value_or(View{});
  Arguments arguments;
  const BufferRange destination = to.range((plan.no_key - 1) << plan.zero_bits);
  arguments.write(destination).read(values.range()).read(weights.range()).write(partials.range());
  add_geometry(arguments,
               {to.element_offset(), values.element_offset(), weights.element_offset(), partials.element_offset()},
               {{rows, row_rank}, {entries, entry_rank}});
  arguments.read(words.range()).write(next_words.range()).add(plan);
  const int64_t touched = std::min(plan.entries * count(rows) * size_of(to.dtype), destination.bytes);
  run_tasks(target, program, arguments, chunks * plan.pieces * (count(rows) / rows[0].size),
            plan.entries * (2 * count(rows) + 16),
            arguments.bytes_in_ranges() - destination.bytes + (1 + plan.with_old) * touched);
  if (next_words.empty()) return;

  for (Axis& axis : rows) axis.strides[SCATTER_VALUES] = axis.strides[SCATTER_PARTIALS];
  merge_runs(target, to, partials, {.merge = how.merge}, next_words, rows,
             {{.size = next_words.size(), .strides = {0, plan.partial_pitch}}}, plan);
}

}  // namespace

void scatter(const Target& target, const Selection& to, const View& values, const Scatter& how) {
  Dims shape = to.shape();
  require(values.dtype == to.base.dtype || how.weights, "cannot write {} into {}", info(values.dtype).name,
          info(to.base.dtype).name);
  require(broadcast_shapes(shape, values.shape) == shape, "values of shape {} do not fit a selection of shape {}",
          values.shape, shape);
  if (product(shape) == 0) return;
  if (overlap(to.span(), values)) {
    scatter(target, to, cloned(target, values), how);
    return;
  }
  if (is_complex(values.dtype) && how.merge != Merge::kLast && how.merge != Merge::kSum) {
    fail(ErrorKind::kUnsupported, "complex numbers can only be assigned or added");
  }
  const bool moves = how.merge == Merge::kLast;
  const View base = moves ? to.base.bits() : to.base.parts();
  const View from = moves ? values.bits() : values.parts();
  const View keys = base.rank() > to.keys.rank() ? to.keys.unsqueezed(to.keys.rank()) : View(to.keys);
  shape = broadcast_shapes(base.shape, keys.shape);

  const Dims partial_strides = dense_strides_like(base, base.shape);
  Axes rows;
  Axes entries;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const auto stride = [&](const View& view) { return broadcast_stride(view, axis, shape.size()); };
    const bool is_row = keys.shape[axis] == 1;
    (is_row ? rows : entries)
        .push_back({.size = shape[axis],
                    .strides = {stride(base), stride(from), how.weights ? stride(*how.weights) : 0,
                                is_row ? partial_strides[axis] : 0, stride(keys)}});
  }
  rows = simplified(rows, SCATTER_TO);
  if (rows.empty()) rows.push_back({});

  // A word is a key above the number of its entry. What selects nothing sorts last.
  const ScatterParams plan{.entry_bits = bits_for(keys.size()),
                           .zero_bits = to.zero_bits,
                           .no_key = (to.largest_key >> to.zero_bits) + 1,
                           .with_old = how.with_old ? 1 : 0,
                           .past_cache = moves && outgrows_cache(from.broadcast_to(shape)) ? 1 : 0};
  const int word_bits = static_cast<int>(plan.entry_bits) + bits_for(plan.no_key);
  if (word_bits > 64) fail(ErrorKind::kUnsupported, "{} indices are too many for so large a tensor", keys.size());
  Temporary words = target.temporary(DType::kUInt64, {1, keys.size()});
  map(target, "key, entry, zeros, none, shift => where(key < 0, none, key >> zeros) << shift | entry",
      {keys.flat(), Operand::index_along(words.shape, 1), plan.zero_bits, plan.no_key, plan.entry_bits}, {words});
  if (!how.distinct) sort_words(target, words, static_cast<int>(plan.entry_bits), word_bits);
  merge_runs(target, base, from, how, words, rows, simplified(entries, kKeys), plan);
}

}  // namespace paddle_opencl::compute
