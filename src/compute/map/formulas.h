#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "compute/formula/syntax.h"

namespace paddle_opencl::compute {

// Elementwise ops by Paddle's names, with parameters in the order of Paddle's kernels. A gradient with several
// results has one for each input.
inline constexpr auto kFormulas = std::to_array<std::pair<std::string_view, Formula>>({
    {"add", "x, y => x + y"},
    {"subtract", "x, y => x - y"},
    {"multiply", "x, y => x * y"},
    {"divide", "x, y => x / y"},
    {"maximum", "x, y => larger(x, y)"},
    {"minimum", "x, y => smaller(x, y)"},

    {"equal", "x, y => x == y"},
    {"not_equal", "x, y => x != y"},
    {"less_than", "x, y => x < y"},
    {"less_equal", "x, y => x <= y"},
    {"greater_than", "x, y => x > y"},
    {"greater_equal", "x, y => x >= y"},
    {"logical_and", "x, y => (x != 0) & (y != 0)"},
    {"logical_or", "x, y => (x != 0) | (y != 0)"},
    {"logical_xor", "x, y => (x != 0) ^ (y != 0)"},
    {"logical_not", "x => x == 0"},

    {"exp", "x => exp(x)"},
    {"exp_grad", "y, dy => dy * y"},
    {"sqrt", "x => sqrt(x)"},
    {"sqrt_grad", "y, dy => C(0.5) * dy / y"},
    {"rsqrt", "x => 1 / sqrt(x)"},
    {"rsqrt_grad", "y, dy => C(-0.5) * dy * y * y * y"},
    {"log", "x => log(x)"},
    {"log_grad", "x, dy => dy / x"},
    {"square", "x => x * x"},
    {"square_grad", "x, dy => 2 * dy * x"},
    {"sin", "x => sine(x)"},
    {"sin_grad", "x, dy => dy * cosine(x)"},
    {"cos", "x => cosine(x)"},
    {"cos_grad", "x, dy => -dy * sine(x)"},

    {"relu", "x => where(x < 0, 0, x)"},
    {"relu_grad", "y, dy => where(y > 0, dy, 0)"},
    {"relu6", "x => clip(x, C(0), C(6))"},
    {"relu6_grad", "y, dy => where((y > 0) & (y < 6), dy, 0)"},
    {"leaky_relu", "x, slope => where(x < 0, x * slope, x)"},
    {"leaky_relu_grad", "x, dy, slope => where(x > 0, dy, dy * slope)"},
    {"tanh", "x => tanh(x)"},
    {"tanh_grad", "y, dy => dy * (1 - y * y)"},
    {"sigmoid", "x => sigmoid(x)"},
    {"sigmoid_grad", "y, dy => dy * y * (1 - y)"},
    {"silu", "x => x * sigmoid(x)"},
    {"silu_grad", "x, y, dy => s = sigmoid(x); dy * s * (1 + x * (1 - s))"},
    {"swish", "x => x * sigmoid(x)"},
    {"swish_grad", "x, dy => s = sigmoid(x); dy * s * (1 + x * (1 - s))"},
    {"hardsigmoid", "x, slope, offset => clip(x * slope + offset, C(0), C(1))"},
    {"hardsigmoid_grad", "y, dy, slope, offset => where((y > 0) & (y < 1), dy * slope, 0)"},
    {"hardswish", "x => x * (clip(x + 3, C(0), C(6)) / 6)"},
    {"hardswish_grad", "x, dy => where(x <= -3, 0, where(x >= 3, dy, dy * (x / 3 + C(0.5))))"},
});

// A name that is not in the table does not compile.
consteval Formula formula_of(std::string_view op) {
  return kFormulas
      .at(std::ranges::find(kFormulas, op, [](const auto& entry) { return entry.first; }) - kFormulas.begin())
      .second;
}

}  // namespace paddle_opencl::compute
