#include "compute/attention/attention.h"

#include "compute/attention/attention.cl.h"
#include "compute/attention/attention_forward.cl.h"
#include "compute/attention/attention_key_grad.cl.h"
#include "compute/attention/attention_params.cl.h"
#include "compute/attention/attention_query_grad.cl.h"
#include "compute/attention/attention_weights.cl.h"
#include "compute/attention/tiles.cl.h"
#include "compute/autotune/choice.h"
#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/formula/library/philox.cl.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

enum class Mode : uint8_t { kForward, kWeights, kQueryGrad, kKeyGrad };

constexpr auto kKernels = std::to_array<std::pair<std::string_view, const std::string_view*>>({
    {"attention_forward", &source::attention_forward},
    {"attention_weights", &source::attention_weights},
    {"attention_query_grad", &source::attention_query_grad},
    {"attention_key_grad", &source::attention_key_grad},
});

// What a launch of kKeyGrad makes.
enum class Makes : uint8_t { kBoth, kKeys, kValues };

constexpr int kGpuDown = 8;

AttentionStrides strides_of(const View& view) {
  if (view.rank() == 0) return {};
  return {.offset = view.element_offset(),
          .batch = view.strides[0],
          .head = view.strides[1],
          .position = view.strides[2],
          .last = view.strides[3]};
}

struct Tiling {
  int size;     // features, padded
  int chunk;    // features that are staged at a time
  int across;   // work-items side by side
  int vectors;  // for each of them
};

Tiling choose_tiling(const Capabilities& device, KernelConfig& config, Mode mode, int64_t features, int64_t rows) {
  if (config.cpu_style()) {
    const auto size = static_cast<int>(round_up(features, 16));
    const int vectors = device.vector_width == 16 ? 4 : 2;  // wide vectors come with twice the registers
    return {.size = size, .chunk = size, .across = 1, .vectors = rows <= config.width ? 1 : vectors};
  }
  const auto size = static_cast<int>(round_up(features, 32));
  const int element = size_of(config.math);
  Tiling tiling{.size = size, .chunk = size % 64 == 0 && element == 4 ? 64 : 32, .across = 16, .vectors = 1};
  const auto fits = [&] {
    const int64_t lanes = int64_t{tiling.across} * config.width;
    const int64_t elements =
        lanes * (size * (mode < Mode::kQueryGrad ? 1 : 2) + ATTENTION_BLOCK) + ATTENTION_BLOCK * (tiling.chunk + 4L);
    return elements * element < device.local_memory && tiling.across * kGpuDown <= config.group;
  };
  if (rows <= 4L * config.width) tiling.across = 4;
  while (tiling.across > 1 && !fits()) tiling.across /= 2;
  config.group = tiling.across * kGpuDown;
  return tiling;
}

void check(const Attention& form) {
  const auto& [q, k, v] = std::tie(form.q.shape, form.k.shape, form.v.shape);
  require(form.k.dtype == form.q.dtype && form.v.dtype == form.q.dtype, "query, key and value need one dtype");
  require(q[0] == k[0] && k[0] == v[0] && k[1] == v[1] && k[2] == v[2] && q[3] == k[3] && k[1] > 0 && q[1] % k[1] == 0,
          "as [batch, heads, length, size], query {}, key {} and value {} do not fit together", q, k, v);
  if (std::max(q[3], v[3]) > kLargestHead) {
    fail(ErrorKind::kUnsupported, "heads of size {} are beyond the limit of {}", std::max(q[3], v[3]), kLargestHead);
  }
  require(std::max(form.most_queries * q[1], form.most_keys) < (1 << 30), "a sequence is too long");
  require(form.dropout >= 0 && form.dropout <= 1, "dropout must be from 0 to 1, but is {}", form.dropout);
}

// One pass of the kernel over all tiles.
struct Pass {
  Mode mode;
  const Attention& form;
  View stats;  // [batch, heads, positions, STAT_COUNT or 1]
  View dout, first_result, second_result;
  Makes makes = Makes::kBoth;
  bool narrow = false;  // a work-item owns two rows, not four

  int64_t group() const { return form.q.shape[1] / form.k.shape[1]; }
  int64_t rows() const { return mode == Mode::kKeyGrad ? form.most_keys : form.most_queries * group(); }
  View mask() const {
    return form.mask ? form.mask->broadcast_to({form.q.shape[0], form.q.shape[1], form.most_queries, form.most_keys})
                     : View{};
  }
};

std::pair<Program, Tiling> program_for(const Capabilities& device, const Pass& pass) {
  const Attention& form = pass.form;
  const View mask = pass.mask();
  const int64_t reach =
      std::max({largest_index(form.q), largest_index(form.k), largest_index(form.v), largest_index(pass.first_result),
                largest_index(pass.dout), largest_index(pass.stats), mask.highest()});
  KernelConfig config = config_for(device, math_type(form.q.dtype), reach);
  if (pass.narrow) config.width = 2;
  const Tiling tiling =
      choose_tiling(device, config, pass.mode, std::max({form.q.shape[3], form.v.shape[3], int64_t{1}}), pass.rows());
  const auto& [name, text] = kKernels.at(static_cast<size_t>(pass.mode));
  return {
      {.kernel = name,
       .texts = {&source::maths, &source::philox, &source::attention_params, &source::tiles, &source::attention, text},
       .config = config,
       .input = form.q.dtype,
       .output = pass.first_result.dtype,
       .side = mask.dtype,
       .macros = {{"OWNS_KEYS", pass.mode == Mode::kKeyGrad},
                  {"FEATURES", tiling.size},
                  {"CHUNK", tiling.chunk},
                  {"ACROSS", tiling.across},
                  {"VECTORS", tiling.vectors},
                  {"MASKED", form.mask.has_value()},
                  {"DROPOUT", form.dropout > 0},
                  {"MAKES_DK", pass.makes != Makes::kValues},
                  {"MAKES_DV", pass.makes != Makes::kKeys}}},
      tiling};
}

void run(const Target& target, const Pass& pass) {
  const Attention& form = pass.form;
  const View mask = pass.mask();
  const auto [program, tiling] = program_for(target.capabilities(), pass);
  const AttentionParams params{
      .q = strides_of(form.q),
      .k = strides_of(form.k),
      .v = strides_of(form.v),
      .dout = strides_of(pass.dout),
      .mask = strides_of(mask),
      .stats = strides_of(pass.stats),
      .first_result = strides_of(pass.first_result),
      .second_result = strides_of(pass.second_result),
      .heads = form.k.shape[1],
      .group = pass.group(),
      .tiles = ceil_div(pass.rows(), int64_t{tiling.across} * tiling.vectors * program.config.width),
      .queries = form.most_queries,
      .keys = form.most_keys,
      .key_size = form.q.shape[3],
      .value_size = form.v.shape[3],
      .causal = form.causal ? 1 : 0,
      .spans = form.spans ? form.spans->element_offset() : -1,
      .random_state = form.random_state.element_offset()};
  Arguments arguments;
  for (const View& each : {form.q, form.k, form.v, pass.dout, mask}) arguments.read(each.range());
  const bool writes_stats = pass.mode == Mode::kForward || pass.mode == Mode::kQueryGrad;
  writes_stats ? arguments.write(pass.stats.range()) : arguments.read(pass.stats.range());
  arguments.write(pass.first_result.range()).write(pass.second_result.range());
  arguments.read(form.spans.value_or(View{}).range()).read(form.random_state.range()).add(params);
  add_number(arguments, program.config.math, form.scale);
  add_number(arguments, program.config.math, form.dropout);
  const int64_t pairs = form.q.shape[0] * form.q.shape[1] * params.queries * params.keys;
  target.launch(program,
                {.groups = form.q.shape[0] * params.heads * params.tiles,
                 .group_size = program.config.group,
                 .work = pairs * 2 * (params.key_size + form.v.shape[3])},
                arguments);
}

// Each option needs half the registers of the one before. Apart, the gradients of k and v each compute the scores.
void run_key_gradient(const Target& target, const Pass& whole) {
  static constexpr std::array kOptions{Option{.candidate = "together", .cost = 4},
                                       Option{.candidate = "apart", .cost = 5},
                                       Option{.candidate = "narrow", .cost = 7}};
  const auto part = [&](int option, Makes makes) {
    Pass pass = whole;
    if (option > 0) pass.makes = makes;
    pass.narrow = option == 2;
    return pass;
  };
  const auto make = [&](int option) {
    run(target, part(option, Makes::kKeys));
    if (option > 0) run(target, part(option, Makes::kValues));
  };
  const auto fit = [&](int option) {
    return target.kernel(program_for(target.capabilities(), part(option, Makes::kKeys)).first).fit();
  };
  const Attention& form = whole.form;
  run_best(target, {.work = {.kind = "key_gradient",
                             .dtype = info(form.q.dtype).name,
                             .sizes = {form.k.shape[0] * form.k.shape[1], whole.group() * form.most_queries,
                                       form.most_keys, std::max(form.q.shape[3], form.v.shape[3])}},
                    .options = kOptions,
                    .results = {&whole.first_result, &whole.second_result},
                    .run = std::cref(make),
                    .fit = std::cref(fit)});
}

void launch(const Target& target, Mode mode, const Attention& form, const View& stats, const View& dout,
            const View& first_result, const View& second_result = {}) {
  if (first_result.empty() && second_result.buffer == nullptr) return;
  check(form);
  const Pass pass{mode, form, stats, dout, first_result, second_result};
  if (pass.rows() == 0) return;
  mode == Mode::kKeyGrad && !target.capabilities().cpu_style() ? run_key_gradient(target, pass) : run(target, pass);
}

}  // namespace

Temporary make_spans(const Target& target, const Attention& form, const Spans& spans) {
  Temporary table = target.temporary(DType::kInt64, {form.q.shape[0], SPAN_FIELDS});
  if (table.empty()) return table;
  map(target,
      "q, n, k, m, shift, most_n, most_m, q_size, k_size, faults =>"
      "fit = check_index(faults, n, most_n + 1, check_index(faults, m, most_m + 1, C(-1)));"
      "starts = check_index(faults, q, q_size + 1, check_index(faults, k, k_size + 1, fit));"
      "ends = check_index(faults, q + n - 1, q_size, starts & (n > 0)) | (n == 0);"
      "good = starts & ends & (check_index(faults, k + m - 1, k_size, starts & (m > 0)) | (m == 0));"
      "q & good, n & good, k & good, m & good, clip(shift, -most_n, most_m)",
      {spans.first_query, spans.queries, spans.first_key, spans.keys, spans.causal_shift, form.most_queries,
       form.most_keys, form.q.shape[2], form.k.shape[2], Operand::faults()},
      {table.at(1, SPAN_FIRST_QUERY), table.at(1, SPAN_QUERIES), table.at(1, SPAN_FIRST_KEY), table.at(1, SPAN_KEYS),
       table.at(1, SPAN_SHIFT)},
      DType::kInt64);
  return table;
}

void attend(const Target& target, const Attention& form, const View& out, const View& log_sums) {
  launch(target, Mode::kForward, form, log_sums.unsqueezed(3), {}, out);
}

void attention_weights(const Target& target, const Attention& form, const View& log_sums, const View& weights) {
  zero(target, weights);
  launch(target, Mode::kWeights, form, log_sums.unsqueezed(3), {}, weights);
}

void attend_grad(const Target& target, const Attention& form, const View& out, const View& log_sums,
                 const AttentionGradients& gradients) {
  // Packed sequences all lie in the first entry.
  const auto stored = [&](const View& view) { return view.sliced(0, 0, out.strides[0] == 0 ? 1 : out.shape[0]); };
  const View dout = stored(gradients.dout);
  const Temporary stats = target.temporary(log_sums.dtype, {dout.shape[0], out.shape[1], out.shape[2], STAT_COUNT});
  reduce(target, "dout, out => total = SUM(dout * out); total", {dout, stored(out)}, only_axis(3),
         {.per_row = {stats.sliced(3, STAT_DOT, 1)}});
  copy(target, stored(log_sums), stats.at(3, STAT_LOG_SUM));
  const View all_stats = stats.broadcast_to({out.shape[0], out.shape[1], out.shape[2], STAT_COUNT});
  launch(target, Mode::kQueryGrad, form, all_stats, gradients.dout, gradients.dq);
  launch(target, Mode::kKeyGrad, form, all_stats, gradients.dout, gradients.dk, gradients.dv);
}

}  // namespace paddle_opencl::compute
