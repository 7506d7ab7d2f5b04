#pragma once

#include "paddle/phi/core/sparse_coo_tensor.h"
#include "paddle/phi/core/sparse_csr_tensor.h"
#include "plugin/core/registry.h"

namespace paddle_opencl::plugin {

using Coo = phi::SparseCooTensor;
using Csr = phi::SparseCsrTensor;

// The end of a kernel's name.
template <class Sparse>
inline constexpr Name kFormat = std::is_same_v<Sparse, Coo> ? Name("_coo") : Name("_csr");

// Where a sparse tensor's entries lie, in either format.
struct Pattern {
  Dims shape;           // of the sparse axes, which come first
  Temporary positions;  // int64, in row-major order over those. A bad index is reported, and gives -1.
  DataType index_dtype = DataType::INT64;

  int64_t count() const { return positions.size(); }
};
Pattern pattern_of(const Context& ctx, const Coo& x);
Pattern pattern_of(const Context& ctx, const Csr& x);

inline Dims whole_shape(const phi::TensorBase& x) { return to_dims(common::vectorize(x.dims())); }
// As [entries, features].
View values_of(const Context& ctx, In values);

// The entries with the same position summed, in order.
struct Entries {
  Pattern pattern;
  Temporary values;
};
Entries coalesced(const Context& ctx, const Entries& entries);
template <class Sparse>
Entries entries_of(const Context& ctx, const Sparse& x) {
  return {pattern_of(ctx, x), {values_of(ctx, x.values()), nullptr}};
}
// The values of coalesced entries at other positions, with 0 where there is none.
Temporary values_at(const Context& ctx, const Entries& entries, const View& positions);

// These give `out` its indices, and return its values, which the caller then makes.
Out with_pattern(const Context& ctx, const Pattern& sorted, const Dims& shape, Coo* out);
Out with_pattern(const Context& ctx, const Pattern& sorted, const Dims& shape, Csr* out);
Out with_pattern_of(const Coo& x, Coo* out);
Out with_pattern_of(const Csr& x, Csr* out);

// The values for such an output, as [entries, features].
View new_values(const Context& ctx, Out values, DataType dtype, const Pattern& pattern, const Dims& shape);

}  // namespace paddle_opencl::plugin
