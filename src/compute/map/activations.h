#pragma once

#include "compute/map/op_formulas.h"

namespace paddle_opencl::compute {

inline constexpr auto kActivations = std::to_array<OpFormulas>({
    {"dropout", "x, kept, scale => where(kept != 0, x * scale, 0)"},
    {"dropout_grad", "dy, kept, scale => where(kept != 0, dy * scale, 0)"},
    {"relu", "x => where(x < 0, 0, x)"},
    {"relu_grad", "y, dy => where(y > 0, dy, 0)"},
    {"relu6", "x => clip(x, C(0), C(6))"},
    {"relu6_grad", "y, dy => where((y > 0) & (y < 6), dy, 0)"},
    {"leaky_relu", "x, slope => where(x < 0, x * slope, x)"},
    {"leaky_relu_grad", "x, dy, slope => where(x > 0, dy, dy * slope)"},
    {"prelu_dy", "d, x => where(x > 0, 0, d * x)"},
    {"thresholded_relu", "x, threshold, value => where(x <= threshold, value, x)"},
    {"thresholded_relu_grad", "x, dy, threshold, value => where(x > threshold, dy, 0)"},
    {"hardtanh", "x, low, high => smaller(larger(x, low), high)"},
    {"hardtanh_grad", "x, dy, low, high => where((x > low) & (x < high), dy, 0)"},
    {"hardsigmoid", "x, slope, offset => clip(x * slope + offset, C(0), C(1))"},
    {"hardsigmoid_grad", "y, dy, slope, offset => where((y > 0) & (y < 1), dy * slope, 0)"},
    {"hardswish", "x => x * (clip(x + 3, C(0), C(6)) * (C(1) / 6))"},
    {"hardswish_grad", "x, dy => where(x <= -3, 0, where(x >= 3, dy, dy * (x / 3 + C(0.5))))"},
    {"hard_shrink", "x, threshold => where(fabs(x) < threshold, 0, x)"},
    {"hard_shrink_grad", "x, dy, threshold => where(fabs(x) < threshold, 0, dy)"},
    {"softshrink", "x, threshold => x - clip(x, -threshold, threshold)"},
    {"softshrink_grad", "x, dy, threshold => where(fabs(x) > threshold, dy, 0)"},

    {"elu", "x, alpha => where(x > 0, x, alpha * expm1(x))"},
    {"elu_grad", "x, y, dy, alpha => where(where(alpha > 0, y, x) > 0, dy, dy * (y + alpha))"},
    {"celu", "x, alpha => where(x > 0, x, alpha * expm1(x / alpha))"},
    {"celu_grad", "x, dy, alpha => where(x > 0, dy, dy * exp(x / alpha))"},
    {"selu", "x, scale, alpha => scale * where(x > 0, x, alpha * expm1(x))"},
    {"selu_grad", "y, dy, scale, alpha => dy * where(y > 0, scale, y + scale * alpha)"},
    {"sigmoid", "x => sigmoid(x)", "complex z => complex_sigmoid(z)"},
    {"sigmoid_grad", "y, dy => dy * y * (1 - y)",
     "complex y, complex dy => complex_chain(dy, complex_subtract(y, complex_square(y)))"},
    {"logsigmoid", "x => -softplus(-x)",
     "complex z => complex_where(z.re < 0, complex_subtract(z, complex_log1p(complex_exp(z))),"
     "complex_negate(complex_log1p(complex_exp(complex_negate(z)))))"},
    {"logsigmoid_grad", "x, dy => dy * sigmoid(-x)",
     "complex z, complex dy => complex_chain(dy, complex_sigmoid(complex_negate(z)))"},
    {"silu", "x => x * sigmoid(x)", "complex z => complex_multiply(z, complex_sigmoid(z))"},
    {"silu_grad", "x, y, dy => s = sigmoid(x); dy * (s + weighted(x, s * (1 - s)))",
     "complex z, complex y, complex dy =>"
     "complex_chain(dy, complex_add(complex_sigmoid(z), complex_multiply(y, complex_sigmoid(complex_negate(z)))))"},
    {"swish", "x => x * sigmoid(x)"},
    {"swish_grad", "x, dy => s = sigmoid(x); dy * (s + weighted(x, s * (1 - s)))"},
    {"gelu", "x => x * normal_cdf(x)"},
    {"gelu_grad", "x, dy => dy * (normal_cdf(x) + weighted(x, normal_density(x)))"},
    {"gelu_tanh", "x => x * sigmoid(C(1.5957691216057308) * x * (1 + C(0.044715) * x * x))"},
    {"gelu_tanh_grad",
     "x, dy => k = C(1.5957691216057308), s = sigmoid(k * x * (1 + C(0.044715) * x * x)); "
     "dy * (s + weighted(k * x * (1 + C(0.134145) * x * x), s * (1 - s)))"},
    {"softplus", "x, beta, threshold => where(beta * x > threshold, x, softplus(beta * x) / beta)",
     "complex z, beta, threshold => complex_where(beta * z.re > threshold, z,"
     "complex_scale(complex_log1p(complex_exp(complex_scale(z, beta))), 1 / beta))"},
    {"softplus_grad", "x, dy, beta, threshold => where(beta * x > threshold, dy, dy * sigmoid(beta * x))",
     "complex z, complex dy, beta, threshold => complex_where(beta * z.re > threshold, dy,"
     "complex_chain_over(dy, complex_shift(complex_exp(complex_scale(z, -beta)), 1)))"},
    {"mish", "x, threshold => x * saturating_tanh(where(x > threshold, x, softplus(x)))"},
    {"mish_grad",
     "x, dy, threshold => t = saturating_tanh(where(x > threshold, x, softplus(x))); "
     "dy * (t + weighted(x, (1 - t * t) * sigmoid(x)))"},
    {"softsign", "x => x / (1 + fabs(x))", "complex z => complex_scale(z, 1 / (1 + complex_abs(z)))"},
    {"softsign_grad", "x, dy => dy / square(1 + fabs(x))",
     "complex z, complex dy => size = complex_abs(z), complex unit = complex_sign(z);"
     "outward = dy.re * unit.re + dy.im * unit.im;"
     "complex_scale(complex_subtract(dy, complex_scale(unit, outward * size / (1 + size))), 1 / (1 + size))"},
    {"stanh", "x, a, b => b * saturating_tanh(a * x)"},
    {"stanh_grad", "x, dy, a, b => dy * a * b * (1 - square(saturating_tanh(a * x)))"},
    {"tanh_shrink", "x => x - saturating_tanh(x)"},
    {"tanh_shrink_grad", "x, dy => dy * square(saturating_tanh(x))"},
});

}  // namespace paddle_opencl::compute
