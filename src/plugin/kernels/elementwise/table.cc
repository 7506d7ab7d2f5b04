// Registers the kernels of each row of the table of elementwise ops, with the signatures that the row implies.

#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/apply.h"

namespace paddle_opencl::plugin {
namespace {

using compute::kElementwiseOps;

// Argument `Position` after the first, in a kernel of `Tensors` tensors. The list is in the order of
// ElementwiseOp::Attribute.
template <size_t Row, int Tensors, int Position>
using Argument = std::tuple_element_t<
    Position + 1 < Tensors ? 0 : static_cast<size_t>(kElementwiseOps[Row].attributes[Position + 1 - Tensors]),
    std::tuple<In, int, float, double, const Scalar&>>;

template <size_t Row>
constexpr auto kOpName = Name<kElementwiseOps[Row].name.size() + 1>::of(kElementwiseOps[Row].name);

constexpr DTypes dtypes_of(ElementwiseOp::Inputs inputs) {
  return std::array{kFloats, kNumbers, kReals, kBool | kIntegers}.at(static_cast<size_t>(inputs));
}

template <Name Op>
void binary_grad(const Context& ctx, In a, In b, In dout, Out da, Out db) {
  BinaryGradients(ctx, dout).write_both(elementwise(Op.view()), a, b, da, db);
}

template <size_t Row, int... Positions>
void add_value_kernel(Registry& registry, std::integer_sequence<int, Positions...> /*positions*/) {
  constexpr const ElementwiseOp& kOp = kElementwiseOps[Row];
  constexpr auto kKernel = apply<kOpName<Row>, Argument<Row, kOp.tensors(), Positions>...>;
  const DTypes dtypes = with_complex(kOp.value, dtypes_of(kOp.inputs));
  // A view that is changed in place cannot take another dtype.
  if constexpr (kOp.result == ElementwiseOp::Result::kSame) {
    registry.add_for_views<kOpName<Row>, kKernel>(dtypes);
  } else {
    registry.add<kOpName<Row>, kKernel>(dtypes);
  }
}

template <size_t Row, int Tensors, int... Positions>
void add_unary_grad_kernel(Registry& registry, DTypes dtypes, std::integer_sequence<int, Positions...> /*positions*/) {
  registry.add_for_views<kOpName<Row> + Name("_grad"), apply_grad<kOpName<Row>, Argument<Row, Tensors, Positions>...>>(
      dtypes);
}

template <size_t Row>
void add_row(Registry& registry) {
  constexpr const ElementwiseOp& kOp = kElementwiseOps[Row];
  if constexpr (!kOp.own_kernel)
    add_value_kernel<Row>(registry, std::make_integer_sequence<int, kOp.tensors() + kOp.attribute_count() - 1>());
  if constexpr (!kOp.own_grad_kernel && !kOp.grad.real.empty()) {
    constexpr DTypes kDTypes =
        with_complex(kOp.grad, kOp.result == ElementwiseOp::Result::kToFloat ? kFloats : dtypes_of(kOp.inputs));
    if constexpr (kOp.tensors() == 2) {
      registry.add<kOpName<Row> + Name("_grad"), binary_grad<kOpName<Row>>>(kDTypes);
    } else {
      constexpr int kTensors = kOp.grad.real == compute::kDerived ? 2 : kOp.tensors_of(kOp.grad.real);
      add_unary_grad_kernel<Row, kTensors>(registry, kDTypes,
                                           std::make_integer_sequence<int, kTensors + kOp.attribute_count() - 1>());
    }
  }
}

const KernelGroup kTableKernels([](Registry& registry) {
  [&]<size_t... Rows>(std::index_sequence<Rows...>) {
    (add_row<Rows>(registry), ...);
  }(std::make_index_sequence<kElementwiseOps.size()>());
});

}  // namespace
}  // namespace paddle_opencl::plugin
