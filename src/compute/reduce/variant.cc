#include "compute/reduce/variant.h"

#include "compute/formula/writer.h"
#include "compute/reduce/reduce.cl.h"

namespace paddle_opencl::compute {
namespace {

// One pass over the row. `values` numbers the combined values, each of which has its own partial results.
std::string combining_step(const Writer& writer, const Step& step, int phase, int& values) {
  std::string before;
  std::string opening;
  std::string body;
  std::string closing;
  std::string after;
  for (const Definition& value : step) {
    require(!value.combiner.empty(), "'{}' must have a step of its own, as it combines nothing", value.name);
    const auto arguments = fmt::format("{}, {}, {}", info(writer.type_of(value)).opencl, value.combiner, value.name);
    before += fmt::format("DECLARE({}) ", arguments);
    opening += fmt::format("DECLARE({}_part) ", arguments);
    body += fmt::format("TAKE({}_part, {}) ", arguments, value.expression);
    closing += fmt::format("{0} = COMBINE_{1}({0}, {0}_part); ", value.name, value.combiner);
    after += fmt::format("FINISH({}, {}, {}) ", arguments, phase, values++);
  }
  return fmt::format("{}if (WALKS({})) EACH_SEGMENT {{ OPEN_SEGMENT {}EACH_STEP {{ OPEN_STEP {}}} {}}} {}", before,
                     phase, opening, writer.with_loads(body), closing, after);
}

std::string plain_step(const Writer& writer, const Step& step) {
  std::string text;
  for (const Definition& value : step) {
    text += fmt::format("{}; {}", writer.declared(value),
                        writer.with_loads(fmt::format("{} = {}; ", value.name, value.expression)));
  }
  return text;
}

}  // namespace

Source ReduceVariant::source() const {
  const Writer writer(signature);
  std::string steps;
  int phases = 0;
  int values = 0;
  for (const Step& step : writer.syntax().steps) {
    steps += step.front().combiner.empty() ? plain_step(writer, step) : combining_step(writer, step, phases++, values);
  }
  const std::string elements = writer.stores(0, per_element);
  const std::string rows = writer.stores(per_element, static_cast<int>(writer.syntax().results.size()));
  return {.kernel_name = "reduce",
          .text = fmt::format("{}#define ALONG {:d}\n#define KEPT {}\n#define LAST_PHASE {}\n#define STEPS {}\n"
                              "#define WRITES_ELEMENTS {:d}\n#define ELEMENT_RESULTS {}\n#define ROW_RESULTS {}\n{}",
                              writer.preamble(kept_rank + reduced_rank, along ? kept_rank : 0), along, kept_rank,
                              phases, steps, !elements.empty(), writer.with_loads(elements), writer.with_loads(rows),
                              source::reduce)};
}

}  // namespace paddle_opencl::compute
