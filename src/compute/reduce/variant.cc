#include "compute/reduce/variant.h"

#include "compute/formula/operand_code.h"
#include "compute/formula/pass_code.h"
#include "compute/reduce/reduce.cl.h"
#include "compute/reduce/reduce_params.cl.h"

namespace paddle_opencl::compute {
namespace {

// Of 16 registers each. Those that come later, such as a norm's scale, are the same for many rows and lie in the cache.
constexpr size_t kMostHeld = 2;

std::string all_steps(const Emitter& emitter) {
  std::string text;
  int passes = 0;
  for (const Variable& step : emitter.tree().steps()) {
    if (step.pass == passes) text += fmt::format("PASS({}) ", passes++);
    if (!step.combiner.empty()) continue;
    text += fmt::format("{}; {{ {}{} = {}; }} ", emitter.declaration(step), emitter.loads({&step.value, 1}),
                        emitter.name(step), emitter.expression(*step.value));
  }
  return text;
}

// The first inputs that vary from lane to lane and that a pass reads.
OperandSet worth_holding(const Signature& signature) {
  const Tree& tree = signature.formula.tree();
  OperandSet read;
  for (const Variable& step : tree.steps()) {
    if (step.pass < 0) continue;
    each_node(*step.value, [&](const Node& node) {
      if (node.kind == Node::Kind::kVariable && node.variable < tree.parameter_count) read.set(node.variable);
    });
  }
  OperandSet held;
  for (int i = 0; i < signature.inputs && held.count() < kMostHeld; ++i) {
    const Slot& slot = signature.slots[i];
    held[i] =
        read[i] && slot.kind == Operand::Kind::kTensor && slot.access != Access::kBroadcast && !is_complex(slot.dtype);
  }
  return held;
}

bool same(const Node& a, const Node& b) {
  return a.kind == b.kind && a.text == b.text && a.variable == b.variable &&
         std::ranges::equal(a.operands, b.operands, [](const Expr& x, const Expr& y) { return same(*x, *y); });
}

// `node`, with `name` wherever it has `known`.
Expr recalling(const Expr& node, const Node& known, std::string_view name) {
  if (same(*node, known)) return std::make_shared<Node>(Node{.text = name, .type = known.type});
  Node copy = *node;
  for (Expr& operand : copy.operands) operand = recalling(operand, known, name);
  return std::make_shared<Node>(std::move(copy));
}

// The signature of a formula whose results for each element take that sum's terms from `kept_`.
Signature with_kept_terms(Signature signature, int per_element) {
  Tree tree = signature.formula.tree();
  const Node& term = *costly_sum(tree)->value;
  for (int i = 0; i < per_element; ++i) tree.results[i] = recalling(tree.results[i], term, "KEPT_TERM");
  signature.formula = Formula(std::move(tree));
  return signature;
}

}  // namespace

const Variable* costly_sum(const Tree& tree) {
  for (const Variable& step : tree.steps()) {
    if (step.combiner != "SUM" || step.value->kind != Node::Kind::kCall || step.type != Type{}) continue;
    bool again = false;
    each_node(*tree.results[0], [&](const Node& node) { again = again || same(node, *step.value); });
    if (again) return &step;
  }
  return nullptr;
}

Source ReduceVariant::source() const {
  const OperandCode by_row(signature);
  const bool keeps_terms = held && signature.config.cpu_style();
  const Signature shortened = keeps_terms ? with_kept_terms(signature, per_element) : signature;
  const OperandCode by_element(shortened, held && !keeps_terms ? worth_holding(signature) : OperandSet{});
  const auto results = [](const OperandCode& code, int first, int last) {
    return fmt::format("{{ {}{}}}", code.emitter().loads(code.wanted(first, last)), code.stores(first, last));
  };
  std::string keeping;
  const Variable* kept = keeps_terms ? costly_sum(signature.formula.tree()) : nullptr;
  for (int pass = 0; pass < signature.formula.tree().passes; ++pass) {
    const bool keeps = kept != nullptr && kept->pass == pass;
    const std::string keep = keeps ? "KEPT_TERM = term_" + by_row.emitter().name(*kept) + ";" : "";
    keeping += fmt::format("#define AFTER_TERMS_{} {}\n", pass, writes_early ? "ELEMENT_RESULTS" : keep);
  }
  const bool walks_memory = signature.slots[0].kind == Operand::Kind::kTensor;
  keeping += fmt::format("#define LOOK_ACROSS {}\n", walks_memory ? "PREFETCH_FAR(ADDRESS(0, 0) + 4 * W);" : "");
  std::string look_ahead;
  for (int i = 0; i < signature.inputs; ++i) {
    if (worth_holding(signature)[i]) look_ahead += fmt::format("ASK_FOR_NEXT_ROW({}) ", i);
  }
  return {.kernel_name = "reduce",
          .text = fmt::format(
              "{}{}typedef ReduceParams Params;\n{}{}{}#define ALONG {:d}\n#define EXCHANGED (ALONG ? 1 : W)\n"
              "#define LOOK_AHEAD {}\n#define HELD {:d}\n#define KEPT {}\n#define LAST_PHASE {}\n#define STEPS {}\n"
              "#define WRITES_ELEMENTS {:d}\n#define ELEMENT_RESULTS {}\n#define ROW_RESULTS {}\n{}",
              by_row.preamble(kept_rank + reduced_rank, along ? kept_rank : 0, batched), source::reduce_params,
              by_row.job(batched, true), pass_code(by_element.emitter(), signature.config.math, sub_groups),
              by_element.holding() + keeping, along, look_ahead, held && !keeps_terms, kept_rank,
              signature.formula.tree().passes, all_steps(by_row.emitter()),
              !writes_early && !by_row.wanted(0, per_element).empty(), results(by_element, 0, per_element),
              results(by_row, per_element, signature.slots.size() - signature.inputs), source::reduce)};
}

}  // namespace paddle_opencl::compute
