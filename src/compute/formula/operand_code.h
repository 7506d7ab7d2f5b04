#pragma once

#include <bitset>

#include "compute/formula/binding.h"
#include "compute/formula/emitter.h"

namespace paddle_opencl::compute {

using OperandSet = std::bitset<kMaxOperands>;

// The loads and stores of a map, reduce or scan program, on the macros of operands.cl.
class OperandCode {
 public:
  // Inputs that are `held` come from registers: each has an array of four vectors, with the index `slot_`.
  explicit OperandCode(const Signature& signature, OperandSet held = {});

  const Emitter& emitter() const { return emitter_; }

  // The prelude, the formula's libraries and operands.cl.
  std::string preamble(int axes, int lane_axis, bool batched = false) const;
  // job.cl, to follow the kernel's Params. The scratch is one more buffer, after the geometry.
  std::string job(bool batched, bool with_scratch) const;
  // DECLARE_HELD, and HOLD_OPERANDS, which fills a slot.
  std::string holding() const;
  // Of the results from `first` up to `last`, those that have an output.
  std::vector<Expr> wanted(int first, int last) const;
  // Computes and stores those.
  std::string stores(int first, int last) const;

 private:
  const Signature& signature_;
  OperandSet held_;
  Emitter emitter_;
};

}  // namespace paddle_opencl::compute
