#include "formats/config/config.h"

#include <array>
#include <span>

#include "formats/data/json_fields.h"
#include "formats/data/text_lines.h"
#include "formats/data/within.h"
#include "lib/support/files.h"

namespace nopal {
namespace {

// In the order of the enumerators.
std::span<const std::string> fusion_keys() {
  static const auto keys = std::to_array<std::string>(
      {"conv_affine", "matmul_affine", "conv_padding", "pool_padding", "gated_activation", "activation", "residual",
       "elementwise_chain", "norm", "attention", "rotary", "transposes"});
  return keys;
}

std::span<const std::string> memory_keys() {
  static const auto keys = std::to_array<std::string>({"in_place", "views"});
  return keys;
}

// The nearest spelling is no help with a right key in the wrong place.
void expect_inside(const JsonFields& top, const std::string& section, std::span<const std::string> keys) {
  for (const std::string& key : keys) {
    if (!top.has(key) && !top.has(fmt::format("{}.{}", section, key))) continue;
    throw Error(R"("{}" belongs inside "{}")", key, section).advise(R"(write {{"{}": {{"{}": false}}}})", section, key);
  }
}

std::set<Fusion> read_fusions_off(const JsonFields& top) {
  const bool is_one_switch = top.has("fusions") && !top.object["fusions"].is_object();
  if (is_one_switch && !top.object["fusions"].is_boolean()) {
    throw top.wrong("fusions", R"(true or false for all of them, or an object such as {"residual": false})");
  }
  if (!is_one_switch) top.section("fusions").expect_keys(fusion_keys());
  std::set<Fusion> off;
  for (size_t i = 0; i < fusion_keys().size(); ++i) {
    const bool is_on = is_one_switch ? top.flag("fusions", true) : top.section("fusions").flag(fusion_keys()[i], true);
    if (!is_on) off.insert(static_cast<Fusion>(i));
  }
  return off;
}

MemorySettings read_memory(const JsonFields& fields) {
  fields.expect_keys(memory_keys());
  return {.in_place = fields.flag("in_place", true), .views = fields.flag("views", true)};
}

}  // namespace

const std::string& key_of(Fusion fusion) { return fusion_keys()[static_cast<size_t>(fusion)]; }

Config load_config(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  return within(path.string(), [&] { return parse_config(decode_text(file)); });
}

Config parse_config(std::string_view json) {
  const nlohmann::json object = parse_json_object(json);
  const JsonFields top{object};
  expect_inside(top, "fusions", fusion_keys());
  expect_inside(top, "memory", memory_keys());
  top.expect_keys(std::to_array<std::string>({"fusions", "memory"}));
  return {read_fusions_off(top), read_memory(top.section("memory"))};
}

std::string to_json(const Config& config) {
  nlohmann::json object = nlohmann::json::object();
  for (const Fusion fusion : config.fusions_off) object["fusions"][key_of(fusion)] = false;
  if (!config.memory.in_place) object["memory"]["in_place"] = false;
  if (!config.memory.views) object["memory"]["views"] = false;
  return object.dump();
}

}  // namespace nopal
