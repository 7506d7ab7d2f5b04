// paddle.geometric's sums along the edges of a graph, and over segments.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/index/histogram.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/sparse/product.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Merge;

View as_matrix(const View& view) { return view.reshaped({view.shape[0], view.around(0).shape[2]}); }

// The features of all operands end together.
View with_features(View view, int rank) {
  while (view.rank() < rank) view = view.unsqueezed(1);
  return view;
}

// The node at one end of each edge. One that does not exist is reported, and takes no part.
class Ends {
 public:
  Ends(const Context& ctx, In index, int64_t nodes)
      : ctx_(ctx), nodes_(nodes), index_(compute::unless_ignored(ctx, ctx.view(index).flat(), INT64_MIN, nodes)) {}

  const View& index() const { return index_; }

  Temporary pick(const View& by_node) const {
    const compute::Selection from = rows(by_node);
    return compute::gathered(ctx_, from);
  }

  // A node without edges gets 0.
  void merge(const View& by_edge, Merge how, const View& by_node) const {
    compute::zero(ctx_, by_node);
    compute::scatter(ctx_, rows(by_node), by_edge, {.merge = how, .with_old = false});
  }

  // The gradient of pick(), from that of something which it was broadcast to.
  void sum_back(const View& by_edge, const View& by_node) const {
    Dims shape = with_features(by_node, by_edge.rank()).shape;
    shape[0] = by_edge.shape[0];
    Temporary terms{by_edge, nullptr};
    if (shape != by_edge.shape) compute::sum_to(ctx_, by_edge, terms = ctx_.temporary(by_edge.dtype, shape));
    const Temporary sums = ctx_.temporary(by_edge.dtype, with_features(by_node, by_edge.rank()).shape);
    merge(terms, Merge::kSum, sums);
    compute::cast(ctx_, sums.reshaped(by_node.shape), by_node);
  }

  Temporary counts(int rank) const {
    const Temporary totals = ctx_.temporary(DType::kInt64, {nodes_});
    compute::histogram(ctx_, index_, std::nullopt, totals);
    return {with_features(totals, rank), totals.owner};
  }

 private:
  compute::Selection rows(const View& by_node) const {
    return compute::select_along(ctx_, by_node, 0, with_features(index_, by_node.rank()),
                                 compute::Negative::kSelectsNothing);
  }

  const Context& ctx_;
  int64_t nodes_;
  Temporary index_;
};

// How the messages to one node become its result.
class Reduction {
 public:
  Reduction(const Context& ctx, Text name, In index, int64_t nodes)
      : ctx_(ctx), is_mean_(name == "MEAN"), targets_(ctx, index, nodes) {
    require(name == "SUM" || is_mean_ || name == "MAX" || name == "MIN", "there is no reduction '{}'", name);
    if (name == "MAX" || name == "MIN") merge_ = name == "MAX" ? Merge::kMax : Merge::kMin;
  }

  const Ends& targets() const { return targets_; }
  Merge merge() const { return merge_; }

  // `combine` writes the sums or extremes to a view of the math type.
  template <class Combine>
  void into(const View& out, Out counts_out, DataType counts_dtype, const Dims& counts_shape,
            const Combine& combine) const {
    const Temporary merged =
        out.dtype == math_type(out.dtype) ? Temporary{out, nullptr} : ctx_.temporary(math_type(out.dtype), out.shape);
    combine(merged);
    if (!is_mean_) return compute::cast(ctx_, merged, out);
    const Temporary counts = targets_.counts(out.rank());
    compute::map(ctx_,
                 is_float(out.dtype) ? "sum, n => divided(sum, larger(n, 1))" : "sum, n => quotient(sum, larger(n, 1))",
                 {merged, counts}, {out});
    if (counts_out != nullptr)
      compute::cast(ctx_, counts.flat(), ctx_.output(counts_out, counts_dtype, counts_shape).flat());
  }

  // What each of a node's messages gets of its gradient, for a sum or a mean.
  Temporary shares(const View& dout) const {
    if (!is_mean_) return compute::with_dtype(ctx_, dout, math_type(dout.dtype));
    return compute::mapped(ctx_, "d, n => d / larger(n, 1)", {dout, targets_.counts(dout.rank())},
                           math_type(dout.dtype));
  }

  // As in Paddle, each message that attains an extreme gets its whole gradient. `messages` is called only for those.
  template <class Messages>
  Temporary message_gradients(Maybe out, const View& dout, const Messages& messages) const {
    Temporary gradients = targets_.pick(shares(dout));
    if (merge_ == Merge::kSum) return gradients;
    require(static_cast<bool>(out), "the result is missing");
    const Temporary sent = messages();
    compute::map(ctx_, "d, x, y => where(x == y, d, 0)",
                 {gradients, compute::with_dtype(ctx_, sent, dout.dtype), targets_.pick(ctx_.view(*out))}, {gradients});
    return gradients;
  }

 private:
  const Context& ctx_;
  bool is_mean_;
  Merge merge_ = Merge::kSum;
  Ends targets_;
};

void require_edges(In sources, In targets) {
  require(sources.numel() == targets.numel(), "there are {} sources for {} targets", sources.numel(), targets.numel());
}

Dims result_shape(Dims features, In x, const IntArray& size) {
  features[0] = size.size() > 0 && size[0] > 0 ? size[0] : x.dims()[0];
  return features;
}

// No message is stored.
void send_u_recv(const Context& ctx, In x, In sources, In targets, Text name, const IntArray& size, Out out,
                 Out counts) {
  require_edges(sources, targets);
  const View from = ctx.view(x), to = ctx.output(out, x.dtype(), result_shape(from.shape, x, size));
  const Reduction reduction(ctx, name, targets, to.shape[0]);
  reduction.into(to, counts, DataType::INT32, {to.shape[0]}, [&](const View& merged) {
    compute::multiply_sparse(
        ctx, {.rows = reduction.targets().index(), .columns = Ends(ctx, sources, from.shape[0]).index()},
        as_matrix(from), as_matrix(merged), reduction.merge());
  });
}

void send_u_recv_grad(const Context& ctx, In x, In sources, In targets, Maybe out, Maybe /*counts*/, In dout, Text name,
                      Out dx) {
  const View gradient = ctx.view(dout), to = *ctx.output_like(dx, x);
  const Reduction reduction(ctx, name, targets, gradient.shape[0]);
  const Ends origins(ctx, sources, to.shape[0]);
  if (reduction.merge() == Merge::kSum) {
    compute::multiply_sparse(ctx, {.rows = origins.index(), .columns = reduction.targets().index()},
                             as_matrix(reduction.shares(gradient)), as_matrix(to));
  } else {
    origins.sum_back(reduction.message_gradients(out, gradient, [&] { return origins.pick(ctx.view(x)); }), to);
  }
}

// Two values for each edge, added or multiplied.
struct Messages {
  const Context& ctx;
  bool multiplies;
  Temporary a, b;

  Messages(const Context& context, Text name, const Temporary& left, const Temporary& right)
      : ctx(context),
        multiplies(name == "MUL"),
        a{with_features(left, right.rank()), left.owner},
        b{with_features(right, left.rank()), right.owner} {
    require(multiplies || name == "ADD", "there is no message_op '{}'", name);
    require(a.shape[0] == b.shape[0], "there are {} edges, but features for {}", a.shape[0], b.shape[0]);
  }

  Dims shape() const { return compute::broadcast_shapes(a.shape, b.shape); }
  void into(const View& out) const {
    compute::map(ctx, multiplies ? compute::elementwise("multiply").formula() : compute::elementwise("add").formula(),
                 {a, b}, {out});
  }
  Temporary values() const {
    Temporary result = ctx.temporary(math_type(a.dtype), shape());
    into(result);
    return result;
  }
  // The gradient for one side, before its broadcasting is undone.
  Temporary through(const Temporary& gradients, const View& other) const {
    if (!multiplies) return gradients;
    return compute::mapped(ctx, compute::elementwise("multiply").formula(), {gradients, other}, gradients.dtype);
  }
};

// One factor for each edge makes the messages a sparse product.
bool is_weighted_sum(In x, In weights, In sources, Text message, const Reduction& reduction) {
  return message == "MUL" && reduction.merge() == Merge::kSum && weights.numel() == sources.numel() &&
         weights.dims()[0] == sources.numel() && weights.dims().size() <= x.dims().size();
}

void send_ue_recv(const Context& ctx, In x, In y, In sources, In targets, Text message, Text name, const IntArray& size,
                  Out out, Out counts) {
  require_edges(sources, targets);
  const View from = ctx.view(x);
  const int64_t nodes = result_shape(from.shape, x, size)[0];
  const Reduction reduction(ctx, name, targets, nodes);
  const Ends origins(ctx, sources, from.shape[0]);
  if (is_weighted_sum(x, y, sources, message, reduction)) {
    const Temporary weights = compute::with_dtype(ctx, ctx.view(y).flat(), math_type(from.dtype));
    return reduction.into(ctx.output(out, x.dtype(), result_shape(from.shape, x, size)), counts, DataType::INT32,
                          {nodes}, [&](const View& merged) {
                            compute::multiply_sparse(ctx, {reduction.targets().index(), origins.index(), weights},
                                                     as_matrix(from), as_matrix(merged));
                          });
  }
  const Temporary values = Messages(ctx, message, origins.pick(from), {ctx.view(y), nullptr}).values();
  reduction.into(ctx.output(out, x.dtype(), result_shape(values.shape, x, size)), counts, DataType::INT32, {nodes},
                 [&](const View& merged) { reduction.targets().merge(values, reduction.merge(), merged); });
}

void send_ue_recv_grad(const Context& ctx, In x, In y, In sources, In targets, Maybe out, Maybe /*counts*/, In dout,
                       Text message, Text name, Out dx, Out dy) {
  const View from = ctx.view(x), gradient = ctx.view(dout);
  const Reduction reduction(ctx, name, targets, gradient.shape[0]);
  const Ends origins(ctx, sources, from.shape[0]);
  if (is_weighted_sum(x, y, sources, message, reduction)) {
    const Temporary shares = reduction.shares(gradient), weights = ctx.temporary(shares.dtype, {y.numel()});
    const compute::Entries entries{origins.index(), reduction.targets().index(), weights};
    compute::cast(ctx, ctx.view(y).flat(), weights);
    if (const Output to = ctx.output_like(dx, x))
      compute::multiply_sparse(ctx, entries, as_matrix(shares), as_matrix(*to));
    if (dy == nullptr) return;
    compute::multiply_sampled(ctx, as_matrix(from), as_matrix(shares), entries);
    return compute::cast(ctx, weights, ctx.output_like(dy, y)->flat());
  }
  const Messages messages(ctx, message, origins.pick(from), {ctx.view(y), nullptr});
  const Temporary gradients = reduction.message_gradients(out, gradient, [&] { return messages.values(); });
  if (const Output to = ctx.output_like(dx, x)) origins.sum_back(messages.through(gradients, messages.b), *to);
  if (const Output to = ctx.output_like(dy, y))
    compute::sum_to(ctx, messages.through(gradients, messages.a), with_features(*to, gradients.rank()));
}

void send_uv(const Context& ctx, In x, In y, In sources, In targets, Text message, Out out) {
  const Messages messages(ctx, message, Ends(ctx, sources, x.dims()[0]).pick(ctx.view(x)),
                          Ends(ctx, targets, y.dims()[0]).pick(ctx.view(y)));
  messages.into(ctx.output(out, x.dtype(), messages.shape()));
}

void send_uv_grad(const Context& ctx, In x, In y, In sources, In targets, In dout, Text message, Out dx, Out dy) {
  const Ends origins(ctx, sources, x.dims()[0]), goals(ctx, targets, y.dims()[0]);
  const Messages messages(ctx, message, origins.pick(ctx.view(x)), goals.pick(ctx.view(y)));
  const Temporary gradients = compute::with_dtype(ctx, ctx.view(dout), math_type(messages.a.dtype));
  if (const Output to = ctx.output_like(dx, x)) origins.sum_back(messages.through(gradients, messages.b), *to);
  if (const Output to = ctx.output_like(dy, y)) goals.sum_back(messages.through(gradients, messages.a), *to);
}

// Waits for the number of segments.
void segment_pool(const Context& ctx, In x, In segments, Text name, Out out, Out counts) {
  const View from = ctx.view(x);
  require(segments.numel() == from.shape[0], "there are {} segment_ids for {} rows", segments.numel(), from.shape[0]);

  Dims shape = from.shape;
  shape[0] = compute::read_largest(ctx, ctx.view(segments), -1) + 1;
  const Reduction reduction(ctx, name, segments, shape[0]);
  reduction.into(ctx.output(out, x.dtype(), shape), counts, x.dtype(), {shape[0], 1}, [&](const View& merged) {
    reduction.targets().merge(compute::with_dtype(ctx, from, merged.dtype), reduction.merge(), merged);
  });
}

void segment_pool_grad(const Context& ctx, In x, In segments, In out, Maybe /*counts*/, In dout, Text name, Out dx) {
  const Reduction reduction(ctx, name, segments, dout.dims()[0]);
  compute::cast(ctx, reduction.message_gradients(out, ctx.view(dout), [&] { return Temporary{ctx.view(x), nullptr}; }),
                *ctx.output_like(dx, x));
}

const KernelGroup kMessagePassingKernels([](Registry& registry) {
  constexpr DTypes kAll = kFloats | kIndices;
  registry.add<"send_u_recv", send_u_recv>(kAll);
  registry.add<"send_u_recv_grad", send_u_recv_grad>(kAll);
  registry.add<"send_ue_recv", send_ue_recv>(kAll);
  registry.add<"send_ue_recv_grad", send_ue_recv_grad>(kAll);
  registry.add<"send_uv", send_uv>(kAll);
  registry.add<"send_uv_grad", send_uv_grad>(kAll);
  registry.add<"segment_pool", segment_pool>(kAll);
  registry.add<"segment_pool_grad", segment_pool_grad>(kAll);
});

}  // namespace
}  // namespace paddle_opencl::plugin
