#pragma once

#include "compute/sparse/product.h"

namespace paddle_opencl::compute {

// A softmax over very many classes, as binary choices in a tree. Each node has a row of weights and a bias.
class HierarchicalSigmoid {
 public:
  // A tree of the user's: the nodes on each sample's way and the branch that it takes at each, as [samples, depth].
  HierarchicalSigmoid(const Target& target, const View& nodes, const View& branches, const View& weight);
  // A complete tree.
  HierarchicalSigmoid(const Target& target, const View& labels, int classes, const View& weight);

  // [samples, depth]
  const Dims& shape() const { return nodes_.shape; }

  // The gradient needs `softplus`, which has that shape. As in Paddle, a way that is shorter than the deepest adds log
  // 2 for each choice that it lacks.
  void forward(const View& x, const Output& bias, const View& softplus, const View& loss) const;
  void backward(const View& x, const View& softplus, const View& dloss, const Output& dx, const Output& dweight,
                const Output& dbias) const;

 private:
  HierarchicalSigmoid(const Target& target, const Dims& shape, const View& weight);
  // The choices as the entries of a sparse matrix [samples, nodes].
  Entries entries(const View& values) const {
    return {.rows = samples_.flat(), .columns = nodes_.flat(), .values = values.flat()};
  }

  const Target& target_;
  View weight_;
  Temporary samples_, nodes_, branches_;  // a node of -1 is no choice
};

}  // namespace paddle_opencl::compute
