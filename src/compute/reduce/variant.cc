#include "compute/reduce/variant.h"

#include "compute/core/sub_group.h"
#include "compute/formula/operand_code.h"
#include "compute/reduce/reduce.cl.h"
#include "compute/reduce/reduce_params.cl.h"

namespace paddle_opencl::compute {
namespace {

// One pass over the row. `values` numbers the combined values, each of which has its own partial results.
std::string combining_pass(const Emitter& emitter, int pass, int& values) {
  std::string before;
  std::string opening;
  std::string body;
  std::string closing;
  std::string after;
  std::vector<Expr> terms;
  for (const Variable& step : emitter.tree().steps()) {
    if (step.pass != pass) continue;
    const std::string name = emitter.name(step);
    const auto arguments = fmt::format("{}, {}, {}", info(emitter.lanes_of(step.type)).opencl, step.combiner, name);
    before += fmt::format("DECLARE({}) ", arguments);
    opening += fmt::format("DECLARE({}_part) ", arguments);
    body += fmt::format("TAKE({}_part, {}) ", arguments, emitter.expression(*step.value));
    closing += fmt::format("{0} = COMBINE_{1}({0}, {0}_part); ", name, step.combiner);
    after += fmt::format("FINISH({}, {}, {}) ", arguments, pass, values++);
    terms.push_back(step.value);
  }
  return fmt::format("{}if (WALKS({})) EACH_SEGMENT {{ OPEN_SEGMENT {}EACH_STEP {{ OPEN_STEP {{ {}{}}} }} {}}} {}",
                     before, pass, opening, emitter.loads(terms), body, closing, after);
}

std::string all_steps(const Emitter& emitter) {
  std::string text;
  int passes = 0;
  int values = 0;
  for (const Variable& step : emitter.tree().steps()) {
    if (step.pass == passes) text += combining_pass(emitter, passes++, values);
    if (!step.combiner.empty()) continue;
    text += fmt::format("{}; {{ {}{} = {}; }} ", emitter.declaration(step), emitter.loads({&step.value, 1}),
                        emitter.name(step), emitter.expression(*step.value));
  }
  return text;
}

}  // namespace

Source ReduceVariant::source() const {
  const OperandCode code(signature);
  const auto results = [&](int first, int last) {
    return fmt::format("{{ {}{}}}", code.emitter().loads(code.wanted(first, last)), code.stores(first, last));
  };
  return {.kernel_name = "reduce",
          .text = fmt::format(
              "{}#define ALONG {:d}\n#define KEPT {}\n#define LAST_PHASE {}\n#define STEPS {}\n"
              "#define WRITES_ELEMENTS {:d}\n#define ELEMENT_RESULTS {}\n#define ROW_RESULTS {}\n{}{}{}",
              code.preamble(kept_rank + reduced_rank, along ? kept_rank : 0), along, kept_rank,
              signature.formula.tree().passes, all_steps(code.emitter()), !code.wanted(0, per_element).empty(),
              results(0, per_element), results(per_element, signature.slots.size() - signature.inputs),
              sub_group_source(sub_groups), source::reduce_params, source::reduce)};
}

}  // namespace paddle_opencl::compute
