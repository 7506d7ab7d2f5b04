#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace paddle_opencl {

// Choices that change only the speed and the order of sums. `python -m paddle_opencl tune` searches and saves them.
struct Tuning {
  int64_t gemm_depth = 320;      // how much of the sum a CPU packs at a time
  int64_t gemm_block_kib = 288;  // and the size of that block, which has to stay in a core's second-level cache
  int64_t rows_kib = 128;        // of the rows that a CPU takes through all panels of packed weights
  int64_t winograd_kib = 4096;   // of a CPU's transformed tiles at a time
  int64_t group = 256;           // work-items in a GPU's groups
  int64_t matrix_units = 1;      // whether 16-bit floats may take them
  int64_t winograd = 1;          // 0: only predictors take it; 2: those do whatever their images' size
};

enum class SearchedOn : uint8_t { kCpu, kGpu, kMatrixUnits, kNothing };

struct Knob {
  std::string_view name;
  int64_t Tuning::* member;
  SearchedOn searched_on;
  std::array<int64_t, 4> choices;  // the last may repeat
};

inline constexpr auto kKnobs = std::to_array<Knob>({
    {"gemm_depth", &Tuning::gemm_depth, SearchedOn::kCpu, {128, 192, 256, 320}},
    {"gemm_block_kib", &Tuning::gemm_block_kib, SearchedOn::kCpu, {144, 192, 288, 448}},
    {"rows_kib", &Tuning::rows_kib, SearchedOn::kCpu, {32, 64, 128, 256}},
    {"winograd_kib", &Tuning::winograd_kib, SearchedOn::kCpu, {1024, 2048, 4096, 16384}},
    {"group", &Tuning::group, SearchedOn::kGpu, {64, 128, 256, 256}},
    {"matrix_units", &Tuning::matrix_units, SearchedOn::kMatrixUnits, {0, 1, 1, 1}},
    {"winograd", &Tuning::winograd, SearchedOn::kNothing, {0, 1, 2, 2}},
});

// Whether there is such a knob with such a choice.
bool set_knob(Tuning& tuning, std::string_view name, std::string_view value);

// The lines `version=1` and `name=value`. Any other line is skipped with a warning.
Tuning parse_tuning(std::string_view text);
// `model` names the hardware and its driver. The path is empty if there is no folder for it.
std::filesystem::path file_of_model(std::string_view model, std::string_view extension);
// Without a byte-order mark. A file that is missing, or larger than any that we write, is empty.
std::string read_text(const std::filesystem::path& file);

}  // namespace paddle_opencl
