#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// These take every dtype on every device, emulating float64 where it is absent.

// One correctly rounded conversion. Floats truncate and saturate to 32- and 64-bit integers, and NaN gives 0;
// narrower integers take the low bits of the int32 result. Complex numbers lose their imaginary part, except to bool.
void cast(const Target& target, const View& from, const View& to);
// `from` itself if it has that dtype, or else a dense cast of it.
Temporary with_dtype(const Target& target, const View& from, DType dtype);
// `from` itself, unless it is complex.
Temporary conjugated(const Target& target, const View& from);
// Fills a tensor of floats narrower than float32, rounding as a cast does.
void fill_rounded(const Target& target, const View& to, double value);
// Integers wrap, and bools are or-ed.
void add(const Target& target, const View& x, const View& y, const View& out);
// From the first to the last, rounded to a narrow float only once. `out` may be one of them.
void add_all(const Target& target, std::span<const View> terms, const View& out);

}  // namespace paddle_opencl::compute
