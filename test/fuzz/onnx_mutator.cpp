// Changes a model field by field. Changing its bytes rarely makes a number large or a list longer, and still parses.
#include <onnx/onnx_pb.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <utility>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_bytes);

namespace nopal::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Random = std::minstd_rand;
using Field = std::pair<Message*, const FieldDescriptor*>;

void collect_fields(Message& message, std::vector<Field>& found) {
  const auto& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    found.emplace_back(&message, field);
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated()) collect_fields(*access.MutableMessage(&message, field), found);
    for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i) {
      collect_fields(*access.MutableRepeatedMessage(&message, field, i), found);
    }
  }
}

int64_t awkward_number(Random& random) {
  constexpr std::array<int64_t, 6> large = {1 << 16, 1 << 24, INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX};
  const int64_t magnitude = random() % 3 == 0 ? large[random() % large.size()] : static_cast<int64_t>(random() % 6);
  return random() % 4 == 0 ? -magnitude - 1 : magnitude;
}

void mutate_field(Message* message, const FieldDescriptor* field, Random& random) {
  const auto& access = *message->GetReflection();
  const bool is_long = field->cpp_type() == FieldDescriptor::CPPTYPE_INT64;
  if (field->is_repeated()) {
    if (!is_long || random() % 2 == 0) access.RemoveLast(message, field);
    if (is_long && random() % 4 != 0) access.AddInt64(message, field, awkward_number(random));
    const int count = access.FieldSize(*message, field);
    if (count > 1) access.SwapElements(message, field, static_cast<int>(random() % count), count - 1);
  } else if (is_long) {
    access.SetInt64(message, field, awkward_number(random));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {  // an element type
    access.SetInt32(message, field, static_cast<int32_t>(random() % 24));
  } else if (field->name() == "raw_data") {
    std::string bytes = access.GetString(*message, field);
    const int64_t number = awkward_number(random);
    if (const size_t count = bytes.size() / 8; count > 0) std::memcpy(&bytes[random() % count * 8], &number, 8);
    access.SetString(message, field, bytes);
  }
}

}  // namespace
}  // namespace nopal::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_bytes, unsigned seed) {
  nopal::test::Random random(seed);
  onnx::ModelProto model;
  std::vector<nopal::test::Field> fields;
  if (random() % 4 != 0 && model.ParseFromArray(data, static_cast<int>(size)))
    nopal::test::collect_fields(model, fields);
  if (fields.empty()) return LLVMFuzzerMutate(data, size, most_bytes);
  const auto [message, field] = fields[random() % fields.size()];
  nopal::test::mutate_field(message, field, random);
  return model.SerializeToArray(data, static_cast<int>(most_bytes)) ? model.ByteSizeLong() : size;
}
