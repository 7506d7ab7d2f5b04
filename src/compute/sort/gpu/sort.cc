#include "compute/sort/gpu/sort.h"

#include <bit>

#include "compute/core/program.h"
#include "compute/core/sub_group.h"
#include "compute/formula/library/order.cl.h"
#include "compute/scan/scan.h"
#include "compute/sort/gpu/radix_tiles.cl.h"
#include "compute/sort/gpu/rank_sort.cl.h"
#include "compute/sort/gpu/select_few.cl.h"
#include "compute/sort/gpu/select_many.cl.h"
#include "compute/sort/gpu/sort_ends.cl.h"
#include "compute/sort/gpu/sort_ends_params.cl.h"
#include "compute/sort/gpu/sort_tile.cl.h"
#include "compute/sort/order.h"

namespace paddle_opencl::compute::gpu {
namespace {

constexpr int kSmallGroup = 64;
constexpr int kLargeGroup = 256;  // for 29 KiB of local memory
constexpr int64_t kGroupsPerCore = 4;
constexpr int kHalfWord = 32;

// A longer row takes more comparisons for each word than a radix sort takes instructions.
constexpr int64_t kLongestToRank = 128;
// The tiles of a group share one count of their digits.
constexpr int64_t kLongestSpan = 8;

constexpr int64_t kFew = 16;
constexpr int kSmallCluster = 8;
constexpr int64_t kWordsPerMember = WORDS_PER_MEMBER;
constexpr int64_t kLongestChunk = 1 << 16;

// The launches of one sort, which pass words on from one to the next.
class Sorter {
 public:
  Sorter(const Target& target, Temporary words, int low, int high)
      : target_(target), words_(std::move(words)), low_(low), high_(high) {}

  Sorter(const Target& target, const View& x, bool descending, const Output& sorted, const View& positions)
      : target_(target),
        words_{x, nullptr},
        low_(kHalfWord),
        high_(kHalfWord + 8 * size_of(x.dtype)),
        values_(x),
        order_(order_of(x.dtype, descending)),
        sorted_(sorted),
        positions_(positions) {}

  Temporary run() {
    const int64_t count = positions_ ? positions_->shape[1] : length();
    const int64_t tile = int64_t{tile_group()} * TILE_WORDS_PER_ITEM;
    if (count <= kFew && count * kSmallCluster <= length()) {
      while (!is_done_) select_few(count);
    } else if (length() <= std::min<int64_t>(kLongestToRank, most_group())) {
      rank();
    } else if (length() > tile && count <= tile / 2) {
      while (!is_done_) select_many(count, tile);
    } else {
      radix_sort(tile);
    }
    return words_;
  }

 private:
  int64_t rows() const { return words_.shape[0]; }
  int64_t length() const { return words_.shape[1]; }
  int most_group() const { return std::min(config_for(target_.capabilities(), DType::kUInt32).group, kLargeGroup); }
  int tile_group() const { return length() <= int64_t{kSmallGroup} * TILE_WORDS_PER_ITEM ? kSmallGroup : most_group(); }
  int64_t wanted_groups() const { return kGroupsPerCore * target_.capabilities().compute_units; }

  // A launch that takes the words, and its arguments so far.
  struct Pass {
    Program program;
    Arguments arguments;
    int64_t bytes;
    Temporary to;
  };

  // It leaves `count` words of each row, unless it is the last.
  Pass begin(std::string_view kernel, const std::string_view& text, int group, int64_t count, bool is_last) {
    const bool reads_values = values_ && words_.dtype != DType::kUInt64, writes_positions = is_last && positions_;
    const DType stored = reads_values || writes_positions ? bits_type(values_->dtype) : DType::kUInt32;
    Pass pass{
        .program = {.kernel = kernel,
                    .texts = {&source::order, &source::sort_ends_params, &source::sort_ends, &source::sort_tile, &text},
                    .config = config_for(target_.capabilities(), DType::kUInt32),
                    .input = stored,
                    .output = stored,
                    .macros = {{"READS_VALUES", reads_values}, {"WRITES_POSITIONS", writes_positions}}},
        .to = writes_positions ? Temporary{*positions_, nullptr} : target_.temporary(DType::kUInt64, {rows(), count})};
    pass.program.config.group = group;
    pass.program.config.width = 2;
    const bool wants_sorted = writes_positions && sorted_;
    const View values = values_.value_or(words_), sorted = wants_sorted ? *sorted_ : View(pass.to);
    pass.arguments.read(values.range()).read(words_.range()).write(pass.to.range()).write(sorted.range());
    pass.arguments.add(SortEnds{.values = values.element_offset(),
                                .from = words_.element_offset(),
                                .to = pass.to.element_offset(),
                                .sorted = sorted.element_offset(),
                                .value_count = values.shape[1],
                                .from_count = length(),
                                .to_count = pass.to.shape[1],
                                .sign_bit = order_.sign_bit,
                                .infinity = order_.infinity,
                                .flip = order_.flip,
                                .wants_sorted = wants_sorted ? 1 : 0});
    pass.bytes = words_.range().bytes + pass.to.range().bytes + (wants_sorted ? sorted.range().bytes : 0);
    is_done_ = is_last;
    return pass;
  }

  void launch(const Pass& pass, int64_t groups) const {
    constexpr int64_t kStepsPerWord = 32;
    target_.launch(pass.program,
                   {.groups = groups,
                    .group_size = pass.program.config.group,
                    .work = words_.size() * kStepsPerWord * kWorkPerElement,
                    .bytes = pass.bytes},
                   pass.arguments);
  }

  void finish(const Pass& pass, int64_t groups) {
    launch(pass, groups);
    words_ = pass.to;
  }

  void rank() {
    Pass pass = begin("rank_sort", source::rank_sort, most_group(), length(), true);
    pass.arguments.add(rows());
    finish(pass, ceil_div(rows(), most_group() / length()));
  }

  void radix_sort(int64_t tile) {
    const int64_t tiles = ceil_div(length(), tile), bits = tiles > 1 ? 8 : high_ - low_;
    const int64_t span = std::clamp<int64_t>(rows() * tiles / (4 * wanted_groups()), 1, kLongestSpan);
    const int64_t parts = ceil_div(tiles, span);
    const Temporary places = target_.temporary(DType::kInt32, {tiles > 1 ? rows() : 0, 256 * parts, 1});
    for (int64_t shift = low_; shift < high_; shift += bits) {
      const auto begin_with = [&](bool counts) {
        Pass pass = begin("radix_tiles", source::radix_tiles, tile_group(), counts ? 0 : length(),
                          !counts && shift + bits >= high_);
        pass.program.macros.push_back({"COUNTS", counts});
        pass.arguments.write(places.range()).add(places.element_offset()).add(span).add(shift).add(bits);
        pass.bytes += places.range().bytes;
        return pass;
      };
      if (tiles > 1) {
        launch(begin_with(true), rows() * parts);
        running_sum(target_, {.exclusive = true}, places, places);
      }
      finish(begin_with(false), rows() * parts);
    }
  }

  void select_few(int64_t count) {
    const int64_t cluster = length() <= kSmallCluster * kWordsPerMember ? kSmallCluster : kSmallGroup;
    const int64_t chunks = ceil_div(length(), cluster * kWordsPerMember), members = rows() * chunks * cluster;
    Pass pass = begin("select_few", source::select_few, kSmallGroup, chunks * count, chunks == 1);
    pass.program.macros.push_back({"CLUSTER", cluster});
    pass.program.sub_groups = usable_sub_groups(target_);
    pass.arguments.add(chunks).add(count).add(Tasks{.count = members, .share = 1});
    finish(pass, ceil_div(members, kSmallGroup));
  }

  void select_many(int64_t count, int64_t tile) {
    const int64_t shortest = std::max(8 * count, 2 * tile);
    const int64_t pieces = std::min(length() / shortest, ceil_div(wanted_groups(), rows()));
    const int64_t chunk = share_of_row(std::max(pieces, ceil_div(length(), kLongestChunk)));
    const int64_t chunks = ceil_div(length(), chunk), position_bits = std::bit_width<uint64_t>(values_->shape[1]);
    Pass pass = begin("select_many", source::select_many, most_group(), chunks * count, chunks == 1);
    pass.arguments.add(chunks).add(count).add(chunk).add(position_bits).add(high_);
    finish(pass, rows() * chunks);
  }

  int64_t share_of_row(int64_t pieces) const { return round_up(ceil_div(length(), pieces), most_group()); }

  const Target& target_;
  Temporary words_;  // or at first the values
  int64_t low_, high_;
  bool is_done_ = false;
  // Of a sort of values.
  Output values_;
  Order order_;
  Output sorted_, positions_;
};

}  // namespace

bool can_sort(const Capabilities& device) {
  return !device.cpu_style() && std::min(device.work_group, device.tuning.group) >= kSmallGroup;
}

void sort_words(const Target& target, Temporary& words, int low, int high) {
  if (words.shape[1] >> kHalfWord != 0) fail(ErrorKind::kUnsupported, "cannot sort 2^32 elements or more");
  words = Sorter(target, std::move(words), low, high).run();
}

void sort_values(const Target& target, const View& x, bool descending, const Output& sorted, const View& positions) {
  Sorter(target, x, descending, sorted, positions).run();
}

}  // namespace paddle_opencl::compute::gpu
