#include "compute/convolution/packed.h"

#include "compute/convolution/gathered.h"
#include "compute/convolution/int8.h"
#include "compute/convolution/padding.h"
#include "compute/convolution/winograd.h"
#include "compute/copy/copy.h"
#include "compute/depthwise/depthwise.h"
#include "compute/depthwise/depthwise_nhwc.h"
#include "compute/window/patches.h"

namespace paddle_opencl::compute {

namespace {

// Each row of a block is a product of its own, whose columns are the block's pixels with their channels.
void spread_in_blocks(const Target& target, const Window& window, const View& x, const View& panels, const View& y,
                      const Epilogue& epilogue) {
  const int64_t columns = window[1].taps * y.shape[3];
  const int64_t lines = x.shape[0] * x.shape[1];
  Epilogue repeated = epilogue;
  std::vector<Temporary> owners;
  bool fuses = columns >= 16 && epilogue.fuses_into(y);
  for (Operand& operand : repeated.operands) {
    if (!fuses || !operand.is_tensor() || operand.view.size() == 1) continue;
    fuses = operand.view.size() == y.shape[3];
    if (fuses)
      operand =
          owners.emplace_back(cloned(target, operand.view.flat().broadcast_to({window[1].taps, y.shape[3]}))).flat();
  }
  with_epilogue(target, epilogue, y, fuses, [&](const View& to, const Epilogue& /*fused*/) {
    const View rows = to.reshaped({lines, window[0].taps, x.shape[2], columns});
    for (int64_t row = 0; row < window[0].taps; ++row) {
      multiply_packed(target, x.reshaped({lines, x.shape[2], x.shape[3]}), panels.sliced(0, row, 1), rows.at(1, row),
                      fuses ? repeated : Epilogue{});
    }
  });
}

// Whether the patches cannot be read as words where they lie, but convolve_gathered() can take them.
bool is_gathered(const Capabilities& device, const Window& window, const View& image, const View& panels,
                 const View& y) {
  const bool of_pairs = panels.rank() == 5;
  if (panel_tile_rows(device, panels.shape[3]) == 0 || panels.shape[2] > kMostGatheredWords) return false;
  if (!of_pairs && (panels.dtype != DType::kFloat32 || image.dtype != DType::kFloat32)) return false;
  if (of_pairs && (image.dtype == DType::kFloat32 || image.shape[1] % 2 != 0)) return true;
  return MaskedPatches(image, y.moved(3, 1), window).padded();
}

void multiply_patches(const Target& target, const Window& window, const View& image, const View& panels, const View& y,
                      const Epilogue& epilogue) {
  if (is_gathered(target.capabilities(), window, image, panels, y)) {
    const View words = (panels.rank() == 5 ? panels : panels.unsqueezed(4)).at(0, 0);
    require(words.shape[0] == ceil_div(y.shape[3], words.shape[2]) &&
                words.shape[1] == ceil_div(window[0].taps * window[1].taps * image.shape[1], words.shape[3]),
            "x {} does not fit the packed weights {}", image.moved(1, 3).shape, panels.shape);
    convolve_gathered(target, window, image.moved(1, 3), 0, words, y, epilogue);
    return;
  }
  const auto channels_last = [](const View& boxes) { return boxes.moved(1, 5); };
  if (target.capabilities().cpu_style()) {
    multiply_packed(target, channels_last(patches(target, image, y.moved(3, 1), window)), panels, y, epilogue);
    return;
  }
  MaskedPatches masked(image, y.moved(3, 1), window);
  masked.reshape(channels_last);
  multiply_unpacked(target, masked.view, panels, y, epilogue, masked.padded() ? &masked.padding : nullptr);
}

}  // namespace

FilterLayout transposed_layout(const Convolution& form) {
  const auto abuts = [](const WindowAxis& each) { return each.taps == each.stride && each.dilation == 1; };
  return form.groups == 1 && std::ranges::all_of(form.window, abuts) ? FilterLayout::kBlocks : FilterLayout::kPlain;
}

FilterLayout packed_layout(const Convolution& form, const Dims& filter) {
  if (product(filter) == 0) return FilterLayout::kPlain;
  if (form.groups == 1) return FilterLayout::kPanels;
  const bool is_depthwise = form.groups == filter[0] && filter[1] == 1;
  return is_depthwise && depthwise::is_small(form.window) ? FilterLayout::kTaps : FilterLayout::kPlain;
}

bool gathers_pairs(const Capabilities& device, int64_t depth) {
  constexpr int64_t kLeastDepth = 64;  // below which the products are too few to gain
  return device.has_bfloat16_dots() && depth >= kLeastDepth && depth <= 2 * kMostGatheredWords;
}

HostTensor pack_filter(const Capabilities& device, FilterLayout layout, const HostTensor& filter) {
  const Dims& shape = filter.shape;
  if (layout == FilterLayout::kWinograd) return winograd_panels(device, winograd::Tile::kLarge, filter);
  if (layout == FilterLayout::kSmallWinograd) return winograd_panels(device, winograd::Tile::kSmall, filter);
  if (layout == FilterLayout::kTaps) return permuted(filter, {2, 3, 0, 1});
  const bool blocks = layout == FilterLayout::kBlocks;
  HostTensor rows = permuted(filter, blocks ? Dims{2, 3, 1, 0} : Dims{0, 2, 3, 1});
  rows.shape =
      blocks ? Dims{shape[2], shape[3] * shape[1], shape[0]} : Dims{1, shape[0], shape[1] * shape[2] * shape[3]};
  return in_panels(device, rows);
}

void convolve_packed(const Target& target, const Window& window, const View& x, FilterLayout layout, const View& filter,
                     const View& y, const Epilogue& epilogue, int zero) {
  if (y.empty()) return;
  if (x.empty()) {
    require(x.dtype != DType::kInt8, "an image of int8 levels must have pixels, but has the shape {}", x.shape);
    with_epilogue(target, epilogue, y, false,
                  [&](const View& to, const Epilogue& /*none*/) { compute::zero(target, to); });
    return;
  }
  if (layout == FilterLayout::kBlocks) {
    spread_in_blocks(target, window, x, filter, y, epilogue);
    return;
  }
  const View image = x.moved(3, 1);
  const bool few_channels = layout == FilterLayout::kTaps && !has_channel_vectors(target, image);
  with_epilogue(target, epilogue, y, !few_channels, [&](const View& to, const Epilogue& fused) {
    if (layout == FilterLayout::kWinograd || layout == FilterLayout::kSmallWinograd) {
      convolve_winograd(target, window, x, filter, to, fused);
    } else if (layout == FilterLayout::kInt8) {
      int8::convolve(target, window, x, zero, filter, to, fused);
    } else if (layout == FilterLayout::kPanels) {
      multiply_patches(target, window, image, filter, to, fused);
    } else {
      require(filter.shape == Dims{window[0].taps, window[1].taps, x.shape[3], 1} && y.shape[3] == x.shape[3],
              "x {} does not fit the packed filter {}", x.shape, filter.shape);
      if (few_channels) {
        depthwise::convolve(target, window, image, filter.permuted({2, 3, 0, 1}), to.moved(3, 1));
      } else {
        depthwise_nhwc(target, window, x, filter.at(3, 0), to, fused, zero);
      }
    }
  });
}

}  // namespace paddle_opencl::compute
