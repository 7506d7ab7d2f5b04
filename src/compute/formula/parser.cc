#include "compute/formula/parser.h"

#include <algorithm>
#include <map>
#include <regex>

#include "compute/formula/builder.h"
#include "compute/formula/combiners.h"
#include "compute/formula/substitution.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Node::Kind;

constexpr auto kPairs = std::to_array<std::string_view>({"=>", "==", "!=", "<=", ">=", "<<", ">>", "&&", "||"});

// As in C; 0 for what is no binary operator.
int precedence(std::string_view token) {
  static const std::map<std::string_view, int> levels{{"|", 1},  {"^", 2},  {"&", 3}, {"==", 4}, {"!=", 4}, {"<", 5},
                                                      {"<=", 5}, {">=", 5}, {">", 5}, {"<<", 6}, {">>", 6}, {"+", 7},
                                                      {"-", 7},  {"*", 8},  {"/", 8}, {"%", 8}};
  const auto found = levels.find(token);
  return found != levels.end() ? found->second : 0;
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_name(std::string_view token) { return !token.empty() && is_letter(token[0]); }
bool is_number(std::string_view token) { return !token.empty() && is_digit(token[0]); }

std::optional<DType> dtype_of_number(const std::string& token) {
  static const std::regex whole(R"((0|[1-9]\d{0,17}|0x[\da-f]{1,16})l?)");
  static const std::regex fraction(R"((\d+\.\d*(e[-+]?\d+)?|\d+e[-+]?\d+|0x[\da-f]+p[-+]?\d+)f?)");
  if (std::regex_match(token, whole))
    return token.ends_with('l') || std::stoull(token, nullptr, 0) > UINT32_MAX ? DType::kInt64 : DType::kInt32;
  if (std::regex_match(token, fraction)) return token.ends_with('f') ? DType::kFloat32 : DType::kFloat64;
  return std::nullopt;
}

std::optional<Type> type_of_constant(std::string_view token) {
  if (token == "PI") return Type{};
  if (token == "INFINITY" || token == "NAN") return Type::literal(DType::kFloat32);
  if (token == "LONG_MAX") return Type::literal(DType::kInt64);
  if (token == "ONE" || token == "true" || token == "false") return Type::literal(DType::kInt32);
  const std::optional<DType> dtype = is_number(token) ? dtype_of_number(std::string(token)) : std::nullopt;
  return dtype ? std::optional(Type::literal(*dtype)) : std::nullopt;
}

// The first token of a text that starts with one. It is empty at the end.
std::string_view first_token(std::string_view text) {
  if (std::ranges::count(kPairs, text.substr(0, 2)) > 0) return text.substr(0, 2);
  if (!is_name(text) && !is_number(text)) return text.substr(0, 1);
  const char exponent = text.starts_with("0x") ? 'p' : 'e';
  const auto continues = [&](size_t i) {
    if (is_letter(text[i]) || is_digit(text[i])) return true;
    return is_number(text) && (text[i] == '.' || (text[i - 1] == exponent && (text[i] == '-' || text[i] == '+')));
  };
  size_t length = 1;
  while (length < text.size() && continues(length)) ++length;
  return text.substr(0, length);
}

// Without comments. The last is empty.
std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t at = 0; tokens.empty() || !tokens.back().empty();) {
    at = std::min(text.find_first_not_of(" \t\r\n", at), text.size());
    if (text.substr(at).starts_with("//")) {
      at = text.find('\n', at);
    } else {
      at += tokens.emplace_back(first_token(text.substr(at))).size();
    }
  }
  return tokens;
}

// The tokens of a text, and for a file the one at which the parameters of each of its formulas start.
struct Tokens {
  std::string_view text;
  std::vector<std::string_view> all = tokens_of(text);
  std::map<std::string_view, size_t> definitions;

  void find_definitions() {
    for (auto first = all.begin(); !first->empty();) {
      const auto open = std::find(first, all.end(), "("), close = std::find(open, all.end(), "}");
      const SourceLocation location{text, static_cast<size_t>(first->data() - text.data())};
      if (close == all.end()) location.fail("a formula is expected, as name(parameters) { steps }");
      const std::string_view name = text.substr(first->data() - text.data(), open->data() - first->data());
      if (!definitions.emplace(name, open + 1 - all.begin()).second)
        location.fail(fmt::format("{} is defined twice", name));
      first = close + 1;
    }
  }
};

// By recursive descent:
//
//   inline formula = parameters "=>" {step ";"} expression {"," expression}
//   named formula  = name "(" parameters ")" "{" {step ";"} {result ";"} "}"
//   parameters     = declaration {"," declaration}
//   step           = definition {"," definition} | "let" name "=" expression
//   definition     = declaration "=" expression | parameters "=" combiner "(" expression {"," expression} ")"
//   result         = ("out" | "row_out") name "=" expression
//   declaration    = [type] name
class Parser {
 public:
  explicit Parser(const Tokens& tokens, size_t start = 0) : tokens_(tokens), next_(start), builder_(tokens.text) {}

  Tree inline_formula() {
    parameters();
    expect("=>");
    while (at_step()) step();
    const std::vector<Expr> results = expressions();
    if (!peek().empty()) here().fail(fmt::format("'{}' is not expected", peek()));
    return builder_.finish(results);
  }

  Tree named_formula() {
    parameters();
    expect(")");
    expect("{");
    while (peek() != "out" && peek() != "row_out") step();
    std::vector<Expr> results;
    for (const std::string_view kind : {"out", "row_out"}) {
      while (accept(kind)) {
        take();
        expect("=");
        results.push_back(expression());
        expect(";");
      }
    }
    expect("}");
    return builder_.finish(results);
  }

 private:
  std::string_view peek(size_t ahead = 0) const { return tokens_.all[std::min(next_ + ahead, tokens_.all.size() - 1)]; }
  SourceLocation here() const { return {tokens_.text, static_cast<size_t>(peek().data() - tokens_.text.data())}; }

  std::string_view take() {
    const std::string_view token = peek();
    ++next_;
    return token;
  }

  bool accept(std::string_view token) { return peek() == token && !take().empty(); }

  void expect(std::string_view token) {
    if (!accept(token)) here().fail(fmt::format("'{}' is expected", token));
  }

  Type type() {
    const std::optional<Type> found = Type::named(peek());
    if (!found) here().fail(fmt::format("there is no type '{}'", peek()));
    take();
    return *found;
  }

  std::pair<std::string_view, std::optional<Type>> declaration() {
    const std::optional<Type> declared = is_name(peek(1)) ? std::optional(type()) : std::nullopt;
    if (!is_name(peek()) || type_of_constant(peek())) here().fail("a name is expected");
    if (names_.contains(peek())) here().fail(fmt::format("{} is defined twice", peek()));
    return {take(), declared};
  }

  void parameters() {
    do {
      const auto [name, type] = declaration();
      names_[name] =
          builder_.parameter(name, type.value_or(name == "faults" ? Type{.kind = Type::Kind::kFaults} : Type{}));
    } while (accept(","));
  }

  // Whether names and an equals sign come next.
  bool at_step() const {
    size_t ahead = 0;
    while (is_name(peek(ahead)) || peek(ahead) == ",") ++ahead;
    return ahead > 0 && peek(ahead) == "=";
  }

  // A name for an expression, which is then written out wherever it is used.
  void alias() {
    const std::string_view name = declaration().first;
    expect("=");
    names_[name] = expression();
    expect(";");
  }

  void step() {
    if (accept("let")) return alias();
    const int pass = builder_.tree().passes;
    std::optional<bool> combining;
    do {
      std::vector declared{declaration()};
      while (accept(",")) declared.push_back(declaration());
      expect("=");
      const SourceLocation location = here();
      const Combiner* combiner = find_combiner(peek());
      const bool combines = combiner != nullptr;
      if (combining.value_or(combines) != combines) location.fail("either all values of a step combine, or none does");
      combining = combines;
      const std::vector<Expr> values = combines ? terms(*combiner) : std::vector{expression()};
      if (declared.size() != values.size()) location.fail(fmt::format("this gives {} values", values.size()));
      for (size_t i = 0; i < values.size(); ++i) {
        const auto& [name, type] = declared[i];
        if (names_.contains(name)) location.fail(fmt::format("{} is defined twice", name));
        names_[name] = builder_.define({.name = name,
                                        .value = type ? builder_.as(*type, values[i]) : values[i],
                                        .combiner = combines ? combiner->name : "",
                                        .pass = combines ? pass : -1});
      }
    } while (accept(","));
    expect(";");
  }

  std::vector<Expr> terms(const Combiner& combiner) {
    const SourceLocation location = here();
    take();
    expect("(");
    std::vector<Expr> values = expressions();
    expect(")");
    if (std::ssize(values) != combiner.values) {
      location.fail(fmt::format("{} takes {} arguments, not {}", combiner.name, combiner.values, values.size()));
    }
    if (combiner.values == 1) return values;
    if (combiner.of_floats) builder_.require_floats({}, location);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = builder_.as(i == 0 || combiner.of_floats ? Type{} : Type::vector(DType::kInt64), values[i]);
    }
    return values;
  }

  std::vector<Expr> expressions() {
    std::vector<Expr> list{expression()};
    while (accept(",")) list.push_back(expression());
    return list;
  }

  Expr bracketed() {
    expect("(");
    Expr inside = expression();
    expect(")");
    return inside;
  }

  Expr expression() {
    Expr first = binary(1);
    const SourceLocation location = here();
    if (!accept("?")) return first;
    const Expr chosen = expression();
    expect(":");
    return builder_.make({.kind = Kind::kSelect, .operands = {first, chosen, expression()}, .location = location});
  }

  Expr binary(int least) {
    Expr left = unary();
    while (precedence(peek()) >= least) {
      const SourceLocation location = here();
      const std::string_view sign = take();
      left = builder_.make({.kind = Kind::kOperator,
                            .text = sign,
                            .operands = {left, binary(precedence(sign) + 1)},
                            .location = location});
    }
    return left;
  }

  Expr unary() {
    const SourceLocation location = here();
    if (peek() == "-" || peek() == "~") {
      return builder_.make({.kind = Kind::kOperator, .text = take(), .operands = {unary()}, .location = location});
    }
    Expr value = primary();
    if (!accept(".")) return value;
    if (peek() != "re" && peek() != "im") here().fail("re or im is expected");
    return builder_.make({.kind = Kind::kPart, .text = take(), .operands = {value}, .location = location});
  }

  Expr primary() {
    const SourceLocation location = here();
    if (peek() == "(") return bracketed();
    if (is_name(peek()) && peek(1) == "(") return call();
    if (const auto constant = type_of_constant(peek())) {
      const Expr value =
          builder_.make({.kind = Kind::kConstant, .text = take(), .type = *constant, .location = location});
      // A fraction becomes T at once, as a device may lack float64.
      return *constant == Type::literal(DType::kFloat64) ? builder_.as({}, value) : value;
    }
    if (is_number(peek())) location.fail("a number is written like 12, 12l, 0xff, 1.5e-3 or 0x1p-24f");
    const auto named = names_.find(peek());
    if (named == names_.end())
      location.fail(is_name(peek()) ? fmt::format("{} is not defined", peek()) : "a value is expected");
    take();
    Node use = *named->second;
    use.location = location;
    return builder_.make(use);
  }

  Expr call() {
    Node node{.kind = Kind::kCall, .text = peek(), .location = here()};
    if (find_combiner(node.text) != nullptr)
      node.location.fail(fmt::format("{} must be all of a step's value", node.text));
    take();
    expect("(");
    if (node.text == "CONVERT") {
      node.kind = Kind::kConversion;
      if (peek() == "complex") here().fail("a real type is needed");
      node.type = type();
      expect(",");
    }
    node.operands = node.kind == Kind::kCall ? expressions() : std::vector{expression()};
    expect(")");
    return tokens_.definitions.contains(node.text) ? helper(node) : builder_.make(node);
  }

  // A call of an earlier formula of the file, which is written out in its place.
  Expr helper(const Node& call) {
    const size_t start = tokens_.definitions.at(call.text);
    if (start >= start_) call.location.fail(fmt::format("{} must be defined before its use", call.text));
    const Tree callee = Parser(tokens_, start).named_formula();
    if (callee.results.size() != 1 || callee.parameter_count != std::ssize(call.operands))
      call.location.fail(fmt::format("{} needs {} arguments and one result", call.text, callee.parameter_count));
    return Substitution(builder_, callee, call.operands, Substitution::Steps::kInlined)(callee.results[0]);
  }

  const Tokens& tokens_;
  size_t next_, start_ = next_;
  TreeBuilder builder_;
  std::map<std::string_view, Expr> names_;
};

}  // namespace

Tree parse(std::string_view text) { return Parser(Tokens{text}).inline_formula(); }

Tree parse(std::string_view file, std::string_view name) {
  Tokens tokens{file};
  tokens.find_definitions();
  Tree tree = Parser(tokens, tokens.definitions.at(name)).named_formula();
  tree.name = name;
  return tree;
}

}  // namespace paddle_opencl::compute
