#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "lib/ir/names.h"
#include "lib/ir/scanner.h"
#include "lib/ir/symbolic.h"
#include "lib/ir/text.h"
#include "lib/primitives/elements.h"
#include "lib/primitives/primitive.h"

namespace nopal {
namespace {

// Floats keep unit variance when used as weights. Integers cover the range of codes.
void make_up_values(const std::string& name, const Type& type, const Tensor& storage, int64_t count) {
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  const double terms = type.rank() < 2 ? 3.0 : static_cast<double>(type.shape.count(1, type.rank()).upper());
  for (int64_t i = 0; i < count; ++i) {
    const double unit = static_cast<double>(random()) / 0x1p31 - 1;
    if (is_float(type.element))
      store_real(storage, i, unit * std::sqrt(3 / terms));
    else if (type.element == ElementType::u4)
      store_real(storage, i, (unit + 1) * 8);
    else
      store_real(storage, i, type.element == ElementType::u8 ? (unit + 1) * 128 : unit * 128);
  }
}

std::optional<Function> function_named(std::string_view name) {
  const auto* found = std::ranges::find(function_names, name);
  if (found == std::end(function_names)) return std::nullopt;
  return static_cast<Function>(found - function_names);
}

struct Declaration {
  std::string name;
  std::optional<Type> type;
  std::optional<Placement> placement;
};

class Parser {
 public:
  Graph graph;

  void parse_line(std::string_view line) {
    scan_ = Scanner(line);
    if (scan_.accept("dim"))
      parse_symbol();
    else if (scan_.accept("input"))
      parse_input();
    else if (scan_.accept("const"))
      parse_constant();
    else if (scan_.accept("output"))
      parse_outputs();
    else if (scan_.accept("state"))
      graph.state_count = scan_.number<size_t>();
    else if (scan_.peek() != '\0')
      parse_node();
    if (scan_.peek() != '\0') throw scan_.unexpected("the end of the line");
  }

 private:
  void parse_symbol() {
    Symbol symbol{.name = scan_.name(is_symbol_character), .lower = scan_.number<int64_t>()};
    scan_.expect("..");
    symbol.upper = scan_.number<int64_t>();
    symbols_[symbol.name] = symbolic(symbol);
  }

  void parse_input() {
    const Declaration declared = parse_declaration();
    define(declared, graph.add_input(declared.name, type_of(declared)));
  }

  void parse_constant() {
    const Declaration declared = parse_declaration();
    const Type& type = type_of(declared);
    std::vector<std::byte> bytes(type.max_bytes());
    const Tensor storage{.data = bytes.data(), .element = type.element};
    const int64_t count = type.max_bytes() / size_of(type.element);
    if (scan_.accept("="))
      parse_values(storage, count);
    else
      make_up_values(declared.name, type, storage, count);

    Array array{.element = type.element, .bytes = Bytes::own(std::move(bytes))};
    for (const Dim dim : type.shape) array.shape.push_back(dim.upper());
    define(declared, graph.add_constant(declared.name, std::move(array), type.packing));
  }

  void parse_values(const Tensor& storage, int64_t count) {
    int64_t next = 0;
    scan_.list([&] {
      if (next == count) throw Error("there are more than {} values", count);
      if (is_float(storage.element))
        store_real(storage, next++, scan_.number<double>());
      else
        store_integer(storage, next++, scan_.number<int64_t>());
    });
    if (next < count) throw Error("there are {} values, not {}", next, count);
  }

  void parse_outputs() {
    for (Value* value : parse_arguments()) graph.add_output(scan_.accept("as") ? parse_name() : value->name, *value);
  }

  void parse_node() {
    std::vector<Declaration> results;
    do results.push_back(parse_declaration());
    while (scan_.accept(","));
    scan_.expect("=");

    Computation computation = parse_call();
    while (scan_.accept("|")) {
      const std::string name = scan_.name(is_symbol_character);
      const std::optional<Function> function = function_named(name);
      if (!function) throw Error("there is no function '{}'", name);
      computation.stages.push_back({*function, parse_arguments()});
    }
    if (results[0].type && has_epilogue(computation.op.primitive()))
      computation.stored_as = type_of(results[0]).element;

    Node& node = *graph.add(results[0].name, std::move(computation)).producer();
    if (results.size() != node.outputs().size()) throw Error("the node has {} results", node.outputs().size());
    for (size_t i = 0; i < results.size(); ++i) define(results[i], node.output(i));
    if (scan_.accept("@")) node.binding = Binding{.kernel = scan_.name(is_value_character)};
  }

  Computation parse_call() {
    const std::string name = scan_.name(is_symbol_character);
    std::vector<Value*> inputs = parse_arguments();
    if (const std::optional<Function> function = function_named(name); function && !inputs.empty()) {
      return {.op = schema::ElementwiseT{},
              .inputs = {inputs[0]},
              .stages = {{*function, {inputs.begin() + 1, inputs.end()}}}};
    }
    std::vector<Dim> dims = scan_.peek() == '[' ? parse_dims() : std::vector<Dim>();
    return {Op::parse(name, scan_.peek() == '{' ? scan_.braces() : ""), std::move(inputs), std::move(dims)};
  }

  std::vector<Value*> parse_arguments() {
    std::vector<Value*> arguments;
    if (scan_.peek() == '\0' || scan_.peek() == '|' || scan_.peek() == '@') return arguments;
    do
      arguments.push_back(scan_.peek() == '%' ? &look_up(values_, parse_name()).get()
                                              : &graph.add_constant("", Array::scalar(scan_.number<float>())));
    while (scan_.accept(","));
    return arguments;
  }

  std::string parse_name() {
    scan_.expect("%");
    return scan_.name(is_value_character);
  }

  Declaration parse_declaration() {
    Declaration declared{.name = parse_name()};
    if (scan_.accept(":")) declared.type = parse_type();
    if (scan_.accept("at")) {
      const auto [offset, pitch] = parse_tuple<int64_t, 2>();
      declared.placement = {offset, pitch};
    }
    return declared;
  }

  Type parse_type() {
    const std::string element = scan_.name(is_symbol_character);
    const auto* traits =
        std::ranges::find_if(element_traits, [&](const ElementTraits& row) { return row.name == element; });
    if (traits == std::end(element_traits)) throw Error("there is no element type '{}'", element);
    const std::vector<Dim> dims = parse_dims();
    if (dims.size() > max_rank) throw Error("a tensor may have at most {} axes", max_rank);

    Type type{static_cast<ElementType>(traits - element_traits), {dims.begin(), dims.end()}};
    if (scan_.accept("quantized")) type.quantization = std::make_shared<Quantization>(parse_quantization(dims));
    if (scan_.accept("packed")) {
      const auto [block, depth, groups, width] = parse_tuple<int32_t, 4>();
      if (std::min({block, depth, groups, width}) < 1 || dims.empty()) throw Error("the packing is impossible");
      type.packing = {block, depth, groups, width};
    }
    return type;
  }

  Quantization parse_quantization(const std::vector<Dim>& dims) {
    scan_.expect("(");
    Quantization quantization{.axis = scan_.number<int>()};
    if (scan_.accept(",")) {
      scan_.list([&] { quantization.scales.push_back(scan_.number<float>()); });
      scan_.expect(",");
      scan_.list([&] { quantization.zeros.push_back(scan_.number<int32_t>()); });
    } else if (quantization.axis >= 0 && quantization.axis < std::ssize(dims)) {
      quantization.scales.resize(dims[quantization.axis].upper(), 1);
      quantization.zeros.resize(quantization.scales.size());
    }
    scan_.expect(")");
    return quantization;
  }

  template <class T, size_t Count>
  std::array<T, Count> parse_tuple() {
    std::array<T, Count> numbers{};
    for (size_t i = 0; i < Count; ++i) {
      scan_.expect(i == 0 ? "(" : ",");
      numbers[i] = scan_.number<T>();
    }
    scan_.expect(")");
    return numbers;
  }

  std::vector<Dim> parse_dims() {
    std::vector<Dim> dims;
    scan_.list([&] { dims.push_back(parse_sum()); });
    return dims;
  }

  Dim parse_sum() {
    for (Dim sum = parse_product();;) {
      if (scan_.accept("+"))
        sum = sum + parse_product();
      else if (scan_.accept("-"))
        sum = sum - parse_product();
      else
        return sum;
    }
  }

  Dim parse_product() {
    for (Dim product = parse_factor();;) {
      if (scan_.accept("*"))
        product = product * parse_factor();
      else if (scan_.accept("/"))
        product = product / parse_factor();
      else
        return product;
    }
  }

  Dim parse_factor() {
    if (scan_.accept("-")) return parse_factor() * -1;
    if (scan_.peek() >= '0' && scan_.peek() <= '9') return scan_.number<int64_t>();
    const std::string name = scan_.peek() == '(' ? "" : scan_.name(is_symbol_character);
    if (!scan_.accept("(")) return look_up(symbols_, name);
    Dim inner = parse_sum();
    if (name == "min" || name == "max") {
      scan_.expect(",");
      inner = Dim::combine(name == "min" ? DimOp::min : DimOp::max, inner, parse_sum());
    }
    scan_.expect(")");
    return inner;
  }

  void define(const Declaration& declared, Value& value) {
    if (declared.type) {
      if (declared.type->element != value.type.element || declared.type->shape != value.shape()) {
        throw Error("%{} is {}, not {}", declared.name, to_string(value.type), to_string(*declared.type));
      }
      value.type = *declared.type;
    }
    value.name = declared.name;
    value.placement = declared.placement;
    if (!values_.emplace(declared.name, value).second) throw Error("%{} is defined twice", declared.name);
  }

  static const Type& type_of(const Declaration& declared) {
    if (!declared.type) throw Error("%{} needs a type", declared.name);
    return *declared.type;
  }

  template <class T>
  static T look_up(const std::map<std::string, T>& known, const std::string& name) {
    const auto found = known.find(name);
    if (found == known.end()) throw Error("'{}' is not defined", name);
    return found->second;
  }

  Scanner scan_{""};
  std::map<std::string, Dim> symbols_;
  std::map<std::string, std::reference_wrapper<Value>> values_;
};

}  // namespace

Graph parse_graph(std::string_view text) {
  Parser parser;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    try {
      parser.parse_line(line);
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", number));
    }
  }
  return std::move(parser.graph);
}

}  // namespace nopal
