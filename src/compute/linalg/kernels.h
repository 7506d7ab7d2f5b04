#pragma once

#include "compute/core/program.h"
#include "compute/core/sub_group.h"
#include "compute/formula/library/complex.cl.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/formula/library/pairs.cl.h"
#include "compute/linalg/elements.cl.h"
#include "compute/linalg/matrices.h"
#include "compute/linalg/matrix_params.cl.h"

namespace paddle_opencl::compute {

// What this folder's kernels share.

inline Placement placement(const View& matrices) {
  return {.offset = matrices.element_offset(),
          .batch = matrices.strides[0],
          .row = matrices.strides[1],
          .column = matrices.strides.back()};
}

inline Program matrix_program(const Matrices& matrices, std::string_view kernel, const std::string_view& text) {
  const DType math = math_type(matrices.dtype);
  return {.kernel = kernel,
          .texts = {&source::maths, &source::complex, &source::pairs, &source::matrix_params, &source::elements, &text},
          .config = config_for(matrices.target().capabilities(), math),
          .input = math,
          .output = math,
          .macros = {{"COMPLEX", is_complex(matrices.dtype)}},
          .sub_groups = usable_sub_groups(matrices.target())};
}

// Where to split so many rows or columns, in whole panels.
inline int64_t split_point(int64_t size, int64_t panel = PANEL) { return round_up(size / 2, panel); }

}  // namespace paddle_opencl::compute
