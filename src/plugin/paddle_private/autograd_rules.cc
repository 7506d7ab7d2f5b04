#include "plugin/paddle_private/autograd_rules.h"

#include <numeric>
#include <tuple>
#include <utility>

#include "paddle/phi/api/include/api.h"
#include "paddle/utils/small_vector.h"
#include "plugin/core/paddle_releases.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/runtime/current.h"

// NOLINTBEGIN(readability-identifier-naming, modernize-avoid-c-arrays): Paddle ships no header for these.
using Given = const paddle::Tensor&;
using MaybeGiven = const paddle::optional<paddle::Tensor>&;
using Wanted = paddle::Tensor*;
using Gradients = paddle::small_vector<std::vector<paddle::Tensor>, 15>;

// Eager mode's ops, which autograd records, as it does the operators of tensors.
[[gnu::weak]] paddle::Tensor conj_ad_func(Given, paddle::optional<Wanted> = {});
[[gnu::weak]] paddle::Tensor sigmoid_ad_func(Given, paddle::optional<Wanted> = {});
[[gnu::weak]] paddle::Tensor cast_ad_func(Given, phi::DataType, paddle::optional<Wanted> = {});
[[gnu::weak]] paddle::Tensor sum_ad_func(Given, paddle::IntArray, phi::DataType, bool, paddle::optional<Wanted> = {});
[[gnu::weak]] paddle::Tensor matmul_ad_func(Given, Given, bool, bool, paddle::optional<Wanted> = {});
[[gnu::weak]] std::tuple<paddle::Tensor, paddle::Tensor> matmul_grad_ad_func(Given, Given, Given, bool, bool);

namespace paddle::prim {
#define RULE              \
  template <class Tensor> \
  [[gnu::weak]] void
RULE acos_double_grad(Given x, Given dy, Given ddx, Wanted dx, Wanted ddy);
RULE log_double_grad(Given x, Given dy, Given ddx, Wanted dx, Wanted ddy);
RULE silu_double_grad(Given x, Given y, Given dy, Given ddx, Wanted dx, Wanted ddy);
RULE bmm_double_grad(Given a, Given b, Given dy, MaybeGiven dda, MaybeGiven ddb, Wanted da, Wanted db, Wanted ddy);
RULE matmul_double_grad(Given a, Given b, Given dy, MaybeGiven dda, MaybeGiven ddb, bool, bool, Wanted da, Wanted db,
                        Wanted ddy);
RULE multiply_double_grad(Given a, Given b, Given dy, MaybeGiven dda, MaybeGiven ddb, int, Wanted da, Wanted db,
                          Wanted ddy);
RULE tanh_triple_grad(Given y, Given dy, Given ddx, MaybeGiven of_new_dy, MaybeGiven of_ddy, Wanted to_y, Wanted to_dy,
                      Wanted to_ddx);
}  // namespace paddle::prim

namespace paddle::experimental {
[[gnu::weak]] void abs_grad(Given x, Given dy, Wanted dx);
[[gnu::weak]] void exp_grad(Given y, Given dy, Wanted dx);
[[gnu::weak]] void linear_v2_grad(Given x, Given weight, Given bias, Given dy, bool, Wanted dx, Wanted dw, Wanted db);
}  // namespace paddle::experimental

// The call operators of autograd's nodes, as the functions that they are, and the nodes' virtual tables.
#define CALL_OF(node) asm("_ZN" node "clERN6paddle12small_vectorISt6vectorINS0_6TensorESaIS3_EELj15EEEbb")
[[gnu::weak]] Gradients run_abs_node(void*, Gradients&, bool, bool) CALL_OF("11AbsGradNode");
[[gnu::weak]] Gradients run_exp_node(void*, Gradients&, bool, bool) CALL_OF("11ExpGradNode");
[[gnu::weak]] Gradients run_linear_node(void*, Gradients&, bool, bool) CALL_OF("16LinearV2GradNode");
[[gnu::weak]] extern void* linear_node_table[] asm("_ZTV16LinearV2GradNode");
[[gnu::weak]] extern void* abs_node_table[] asm("_ZTV11AbsGradNode");
[[gnu::weak]] extern void* exp_node_table[] asm("_ZTV11ExpGradNode");
// NOLINTEND(readability-identifier-naming, modernize-avoid-c-arrays)

namespace paddle_opencl::plugin {
namespace {

using paddle::Tensor;

constexpr std::string_view kFeature = "the correction of a higher derivative";

bool is_on_device(Given x) { return x.has_allocation() && is_ours(x.place()); }
bool is_complex(Given x) { return phi::IsComplexType(x.dtype()); }

// Paddle's rule conjugates x alone.
void log_rule(Given x, Given dy, Given ddx, Wanted dx, Wanted ddy) {
  if (dx != nullptr) *dx = -dy / (x * x) * ddx;
  if (ddy != nullptr) *ddy = ddx / x;
}

// Paddle's rule reads y, through which autograd sends no gradient. That spoils the third derivative of real numbers
// too.
void silu_rule(Given x, Given /*y*/, Given dy, Given ddx, Wanted dx, Wanted ddy) {
  const Tensor rising = sigmoid_ad_func(x), falling = 1 - rising, common = ddx * rising;
  if (dx != nullptr) *dx = common * dy * falling * (x * (falling - rising) + 2);
  if (ddy != nullptr) *ddy = common * (x * falling + 1);
}

// A rule's argument, whose conjugate it gets or whose result is conjugated.
void conjugate_input(Tensor& x) { x = conj_ad_func(x); }
void conjugate_input(paddle::optional<Tensor>& x) {
  if (x) conjugate_input(*x);
}
void conjugate_input(Wanted /*result*/) {}
void conjugate_result(const auto& /*input*/) {}
void conjugate_result(Wanted result) {
  if (result != nullptr && result->has_allocation()) *result = conj_ad_func(*result);
}

// The gradient of a holomorphic f is conj(f'(x)) dy. So that gradient's own, with respect to x, is the conjugate of
// what the rule for real numbers makes of conj(dy). `Dy` and `Others` are the places of the arguments to conjugate.
template <auto Original, auto Rule, size_t Dy, size_t... Others>
Redirect replaced_rule() {
  return []<class... Arguments>(void (*original)(Arguments...)) {
    const auto replacement = [](Arguments... arguments) {
      const Tensor& dy = std::get<Dy>(std::tie(arguments...));
      if (!is_on_device(dy)) return Original(arguments...);
      if (!is_complex(dy)) return Rule(arguments...);
      std::tuple<std::decay_t<Arguments>...> changed(arguments...);
      conjugate_input(std::get<Dy>(changed));
      (conjugate_input(std::get<Others>(changed)), ...);
      std::apply(Rule, changed);
      (conjugate_result(std::get<Others>(changed)), ...);
    };
    return redirect(original, +replacement);
  }(Original);
}

template <auto Rule, size_t... Places>
Redirect conjugated_rule() {
  return replaced_rule<Rule, Rule, Places...>();
}

// The second derivative of exp cannot be redirected, and that of abs has no term for x. So for complex numbers their
// first gradients are made of other ops, if they are to be differentiated.
Tensor exp_gradient(Given y, Given dy) { return conj_ad_func(y) * dy; }

Tensor abs_gradient(Given x, Given dy) {
  const Tensor size = x.abs(), nonzero = size + paddle::experimental::logical_not(size).cast(size.dtype());
  return x / cast_ad_func(nonzero, x.dtype()) * cast_ad_func(dy, x.dtype());
}

// Only a node knows whether its gradient is to be differentiated, and only its kernel's call sees the saved tensor.
thread_local std::vector<Tensor>* differentiable = nullptr;

template <auto Node>
Gradients run_node(void* node, Gradients& incoming, bool create_graph, bool is_new) {
  std::vector<Tensor> made;
  const auto restore = [outer = differentiable](auto* /*made*/) { differentiable = outer; };
  const std::unique_ptr<std::vector<Tensor>, decltype(restore)> guard(&made, restore);
  differentiable = create_graph ? &made : nullptr;
  Gradients outgoing = Node(node, incoming, create_graph, is_new);
  for (size_t i = 0; i < made.size(); ++i) {
    if (made[i].defined()) outgoing[i][0] = made[i];
  }
  return outgoing;
}

template <auto Kernel, auto Gradient>
void run_kernel(Given saved, Given dy, Wanted dx) {
  if (differentiable != nullptr && dx != nullptr && is_complex(saved) && is_on_device(saved))
    *differentiable = {Gradient(saved, dy)};
  Kernel(saved, dy, dx);
}

// The second derivative of linear_v2 fails on every device, so a gradient that needs one is made as for two ops.
void linear_gradients(Given x, Given weight, Given bias, Given dy, bool transposed, Wanted dx, Wanted dw, Wanted db) {
  if (differentiable == nullptr || !is_on_device(dy))
    return paddle::experimental::linear_v2_grad(x, weight, bias, dy, transposed, dx, dw, db);
  std::vector<Tensor> made(3);
  if (dw != nullptr) {
    std::tie(made[0], made[1]) = matmul_grad_ad_func(x, weight, dy, false, transposed);
  } else if (dx != nullptr) {  // as in a physics-informed network, where an unused dw would cost a third more
    made[0] = matmul_ad_func(dy, weight, false, !transposed);
    if (made[0].dtype() != x.dtype()) made[0] = cast_ad_func(made[0], x.dtype());  // under auto_cast
  }
  if (db != nullptr) {
    std::vector<int64_t> rows(dy.dims().size() - 1);
    std::iota(rows.begin(), rows.end(), 0);
    const Tensor terms = dy.dtype() == bias.dtype() ? dy : cast_ad_func(dy, bias.dtype());
    made[2] = rows.empty() ? terms * 1 : sum_ad_func(terms, rows, bias.dtype(), false);
  }
  for (size_t i = 0; const Wanted result : {dx, dw, db}) {
    Tensor& gradient = made[i++];
    if (result != nullptr) {
      result->set_impl(gradient.impl());
    } else {
      gradient = {};
    }
  }
  *differentiable = std::move(made);
}

}  // namespace

void correct_higher_derivatives() {
  namespace prim = paddle::prim;
  using paddle::experimental::abs_grad;
  using paddle::experimental::exp_grad;
  patch(kFeature,
        {replaced_rule<prim::log_double_grad<Tensor>, log_rule, 1, 3>(),
         replaced_rule<prim::silu_double_grad<Tensor>, silu_rule, 2, 4>(),
         conjugated_rule<prim::acos_double_grad<Tensor>, 1, 3>(),
         conjugated_rule<prim::bmm_double_grad<Tensor>, 2, 5, 6>(),
         conjugated_rule<prim::matmul_double_grad<Tensor>, 2, 7, 8>(),
         conjugated_rule<prim::multiply_double_grad<Tensor>, 2, 6, 7>(),
         conjugated_rule<prim::tanh_triple_grad<Tensor>, 1, 4, 5, 7>(),
         redirect_virtual(abs_node_table, run_abs_node, run_node<run_abs_node>),
         redirect(abs_grad, run_kernel<abs_grad, abs_gradient>, static_cast<const void*>(abs_node_table)),
         redirect_virtual(exp_node_table, run_exp_node, run_node<run_exp_node>),
         redirect(exp_grad, run_kernel<exp_grad, exp_gradient>, static_cast<const void*>(exp_node_table))},
        exist(conj_ad_func, sigmoid_ad_func, cast_ad_func, abs_node_table, exp_node_table));
  if (form_of("linear_v2").unserved) return;
  patch("the second derivative of linear",
        {redirect_virtual(linear_node_table, run_linear_node, run_node<run_linear_node>),
         redirect(paddle::experimental::linear_v2_grad, linear_gradients, static_cast<const void*>(linear_node_table))},
        exist(matmul_ad_func, matmul_grad_ad_func, sum_ad_func, cast_ad_func, linear_node_table));
}

}  // namespace paddle_opencl::plugin
