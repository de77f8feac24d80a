#include "lib/ir/op.h"

#include <flatbuffers/idl.h>
#include <flatbuffers/minireflect.h>
#include <fmt/format.h>

#include <cctype>

#include "lib/support/error.h"
#include "lib/support/suggest.h"

namespace nopal {
namespace embedded {
std::string_view primitives_schema();  // NOLINT(misc-use-internal-linkage): nopal_embed() defines it
}

namespace {

std::string snake_case(std::string_view camel_case) {
  std::string name;
  for (const unsigned char c : camel_case) {
    if (std::isupper(c) != 0 && !name.empty()) name += '_';
    name += static_cast<char>(std::tolower(c));
  }
  return name;
}

// Writes a table by the schema's reflection, leaving out the fields that have their defaults.
class ParamsPrinter : public flatbuffers::IterationVisitor {
 public:
  std::string text;

  void Field(size_t /*field*/, size_t /*set*/, flatbuffers::ElementaryType /*type*/, bool /*is_vector*/,
             const flatbuffers::TypeTable* /*table*/, const char* name, const uint8_t* value) override {
    if (value != nullptr) text += fmt::format("{}{}: ", text.ends_with('{') ? "" : ", ", name);
  }
  void StartSequence() override { text += '{'; }
  void EndSequence() override { text += '}'; }
  void StartVector() override { text += '['; }
  void EndVector() override { text += ']'; }
  void Element(size_t index, flatbuffers::ElementaryType /*type*/, const flatbuffers::TypeTable* /*table*/,
               const uint8_t* /*value*/) override {
    if (index > 0) text += ", ";
  }
  void Bool(bool value) override { text += value ? "true" : "false"; }
  void UChar(uint8_t value, const char* name) override { text += name != nullptr ? name : std::to_string(value); }
  void Int(int32_t value, const char* name) override { text += name != nullptr ? name : std::to_string(value); }
  void Long(int64_t value) override { text += std::to_string(value); }
  void Float(float value) override { text += fmt::format("{}", value); }
  void String(const flatbuffers::String* value) override {
    flatbuffers::EscapeString(value->c_str(), value->size(), &text, true, false);
  }
};

}  // namespace

Op::Op(const schema::PrimitiveUnion& primitive) {
  flatbuffers::FlatBufferBuilder builder(128);
  builder.Finish(schema::CreateOp(builder, primitive.type, primitive.Pack(builder)));
  buffer_ = std::make_shared<const std::vector<uint8_t>>(builder.GetBufferPointer(),
                                                         builder.GetBufferPointer() + builder.GetSize());
}

Op Op::parse(std::string_view name, std::string_view params) {
  std::vector<std::string> names;
  for (const schema::Primitive primitive : std::span(schema::EnumValuesPrimitive()).subspan(1)) {
    const char* table_name = schema::EnumNamePrimitive(primitive);
    if (names.emplace_back(snake_case(table_name)) != name) continue;

    flatbuffers::Parser parser;
    const std::string json =
        fmt::format("{{primitive_type: {}, primitive: {}}}", table_name, params.empty() ? "{}" : params);
    if (!parser.Parse(std::string(embedded::primitives_schema()).c_str()) || !parser.Parse(json.c_str())) {
      throw Error("{} can't take the parameters {}: {}", name, params, parser.error_);
    }
    return Op(schema::UnPackOp(parser.builder_.GetBufferPointer())->primitive);
  }
  throw Error("there is no primitive or function '{}'", name).advise("{}", suggest(name, names));
}

std::string Op::name() const { return snake_case(schema::EnumNamePrimitive(primitive())); }

std::string Op::params_text() const {
  const flatbuffers::TypeTable* fields = schema::PrimitiveTypeTable()->type_refs[static_cast<int>(primitive()) - 1]();
  ParamsPrinter printer;
  flatbuffers::IterateObject(static_cast<const uint8_t*>(table().primitive()), fields, &printer);
  return printer.text == "{}" ? "" : printer.text;
}

}  // namespace nopal
