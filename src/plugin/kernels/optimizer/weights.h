#pragma once

#include "compute/core/batching.h"
#include "plugin/core/context.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {

// What the optimizers share.

// With master weights, an update reads and writes those, and the parameter gets a rounded copy.
struct Weights {
  View current;
  Output parameter;
  Output master;

  Weights(const Context& ctx, In given, Maybe given_master, bool multi_precision, Out out, Out master_out) {
    const bool has_master = multi_precision && given_master.is_initialized();
    current = ctx.view(has_master ? *given_master : given);
    parameter = ctx.output_like(out, given);
    if (has_master) master = ctx.output_like(master_out, *given_master);
  }
};

inline View single(const Context& ctx, In tensor) { return ctx.view(tensor).reshaped({}); }

// One of a list that may be absent.
inline paddle::optional<DenseTensor> nth(MaybeIns tensors, size_t i) {
  return tensors && i < tensors->size() && tensors->at(i) != nullptr ? paddle::make_optional(*tensors->at(i))
                                                                     : paddle::none;
}
inline Out nth(const Outs& outputs, size_t i) { return i < outputs.size() ? outputs[i] : nullptr; }
inline In rate_for(Ins rates, size_t i) { return *rates.at(rates.size() == 1 ? 0 : i); }

// With a row-sparse gradient, SGD, Adagrad and lazy Adam touch only its rows. The others' state decays in every row.
//
// The kernel for a row-sparse gradient of a dense optimizer that changes every row.
template <auto Dense, class Signature = std::remove_pointer_t<decltype(Dense)>>
struct OnEveryRow;
template <auto Dense, class... After>
struct OnEveryRow<Dense, void(const Context&, In, In, After...)> {
  static void run(const Context& ctx, In parameter, RowSparse gradient, After... after) {
    Dense(ctx, parameter, RowUpdate(ctx, gradient, parameter, false).gradient(), after...);
  }
};

}  // namespace paddle_opencl::plugin
