#pragma once

#include <string>

#include "compute/formula/binding.h"

namespace paddle_opencl::compute {

// Turns the pieces of a formula into OpenCL C, on the macros of operands.cl.
class Writer {
 public:
  explicit Writer(const Signature& signature);

  const Syntax& syntax() const { return syntax_; }
  DType type_of(const Declaration& declaration) const { return declaration.type.value_or(signature_.config.math); }

  // The name's type and the name, as OpenCL C.
  std::string declared(const Declaration& declaration) const;

  // The prelude, the libraries that the formula calls, and operands.cl.
  std::string preamble(int axes, int lane_axis) const;
  // `code`, after the loads of the parameters that it names.
  std::string with_loads(std::string_view code) const;
  // Computes and stores the wanted results from `first` up to `last`.
  std::string stores(int first, int last) const;

 private:
  std::string lane_step(int operand) const;
  std::string load(int operand) const;
  std::string value_of(int operand) const;
  DType result_type(std::string_view result) const;

  const Signature& signature_;
  Syntax syntax_;
};

}  // namespace paddle_opencl::compute
