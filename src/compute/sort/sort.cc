#include "compute/sort/sort.h"

#include "compute/core/program.h"
#include "compute/sort/gpu/sort.h"
#include "compute/sort/merge.cl.h"
#include "compute/sort/radix.cl.h"
#include "compute/sort/smallest.cl.h"
#include "compute/sort/sort_params.cl.h"

namespace paddle_opencl::compute {
namespace {

// A shorter row would spend its time on the table of digits.
constexpr int64_t kLeastForRadix = 128;
constexpr int64_t kLeastForWideDigits = 8192;
constexpr int64_t kLeastChunk = 16384;
constexpr int64_t kCostPerWord = 16;

Program program_for(const Target& target, std::string_view kernel, const std::string_view& text) {
  const KernelConfig config = config_for(target.capabilities(), DType::kUInt64);
  return {.kernel = kernel,
          .texts = {&source::sort_params, &text},
          .config = config,
          .input = DType::kUInt64,
          .output = DType::kUInt64};
}

void add_views(Arguments& arguments, const View& from, std::initializer_list<View> written) {
  arguments.read(from.range()).add(from.element_offset());
  for (const View& view : written) arguments.write(view.range()).add(view.element_offset());
}

void merge_sort(const Target& target, Temporary& words, Temporary& spare) {
  const int64_t length = words.shape[1];
  const int64_t piece = target.capabilities().cpu_style() ? FIRST_RUN : 4;
  for (int64_t run = 1; run < length; run = std::max<int64_t>(2 * run, FIRST_RUN)) {
    Arguments arguments;
    add_views(arguments, words, {spare});
    arguments.add(length).add(run).add(piece);
    run_tasks(target, program_for(target, "merge", source::merge), arguments, words.shape[0] * ceil_div(length, piece),
              words.size() * kCostPerWord);
    std::swap(words, spare);
  }
}

void radix_sort(const Target& target, Temporary& words, Temporary& spare, int low, int high) {
  const int64_t rows = words.shape[0];
  const int64_t length = words.shape[1];
  const int64_t chunks =
      std::clamp<int64_t>(length / kLeastChunk, 1, ceil_div(target.capabilities().compute_units, rows));
  const int64_t digit = ceil_div(high - low, ceil_div(high - low, length < kLeastForWideDigits ? 7 : MOST_DIGIT_BITS));
  const Temporary counts = target.temporary(DType::kInt64, {chunks > 1 ? rows : 0, chunks, int64_t{1} << digit});
  for (int64_t shift = low; shift < high; shift += digit) {
    for (int64_t moves = chunks > 1 ? 0 : 1; moves <= 1; ++moves) {
      Arguments arguments;
      add_views(arguments, words, {spare, counts});
      arguments.add(length).add(chunks).add(shift).add(digit).add(moves);
      run_tasks(target, program_for(target, "radix", source::radix), arguments, rows * chunks,
                words.size() * kCostPerWord);
    }
    std::swap(words, spare);
  }
}

}  // namespace

Temporary smallest_words(const Target& target, Temporary words, int64_t count) {
  for (int64_t chunks = 0; chunks != 1;) {
    chunks = ceil_div(words.shape[1], SELECTION_CHUNK);
    Temporary kept = target.temporary(words.dtype, {words.shape[0], chunks * count});
    Arguments arguments;
    add_views(arguments, words, {kept});
    arguments.add(words.shape[1]).add(chunks).add(count);
    run_tasks(target, program_for(target, "smallest", source::smallest), arguments, words.shape[0] * chunks,
              words.size() * 4);
    words = std::move(kept);
  }
  return words;
}

void sort_words(const Target& target, Temporary& words, int low, int high) {
  if (words.empty() || words.shape[1] == 1) return;
  if (gpu::can_sort(target.capabilities())) return gpu::sort_words(target, words, low, high);
  Temporary spare = target.temporary(words.dtype, words.shape);
  if (words.shape[1] >= kLeastForRadix && target.capabilities().cpu_style()) {
    radix_sort(target, words, spare, low, high);
  } else {
    merge_sort(target, words, spare);
  }
}

}  // namespace paddle_opencl::compute
