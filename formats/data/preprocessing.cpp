#include "formats/data/preprocessing.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <span>
#include <vector>

#include "formats/data/text_lines.h"
#include "formats/data/within.h"
#include "lib/support/files.h"
#include "lib/support/suggest.h"

namespace nopal {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

// In the order of the enumerators.
Names spellings(Resize /*unused*/) { return {"shorter_side", "stretch", "letterbox", "none"}; }
Names spellings(Interpolation /*unused*/) { return {"bilinear", "bicubic", "nearest"}; }
Names spellings(Rounding /*unused*/) { return {"nearest", "down"}; }
Names spellings(Anchor /*unused*/) { return {"center", "top_left"}; }
Names spellings(Color /*unused*/) { return {"rgb", "bgr", "gray"}; }
Names spellings(PictureLayout /*unused*/) { return {"nchw", "nhwc"}; }

template <class Enum>
std::string spelling(Enum value) {
  return spellings(value)[static_cast<size_t>(value)];
}

Names preprocessing_keys() {
  return {"resize", "interpolation", "crop_fraction", "resize_to", "rounding", "anchor",
          "fill",   "color",         "layout",        "scale",     "mean",     "std"};
}

Json parse_json_object(std::string_view text) {
  constexpr int deepest = 16;
  std::set<std::string> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > deepest) throw Error("the JSON is nested more than {} deep", deepest);
    if (depth == 1 && event == Json::parse_event_t::key && !keys.insert(value.get<std::string>()).second) {
      throw Error("the key {} is given twice", excerpt(value.dump())).advise("give it once");
    }
    return true;
  };
  try {
    Json object = Json::parse(text, check, true, /*ignore_comments=*/true);
    if (!object.is_object())
      throw Error("it is not a JSON object").advise(R"(write it as {{"resize": "stretch", ...}})");
    return object;
  } catch (const Json::exception& failure) {
    const std::string_view message = failure.what();
    throw Error("it is not valid JSON: {}", excerpt(message.substr(message.find("] ") + 2))).advise("correct it");
  }
}

// The members of an object, where null counts as absent. Each getter gives its last argument for an absent key.
struct JsonFields {
  const Json& object;

  bool has(const std::string& key) const { return object.contains(key) && !object[key].is_null(); }

  Error wrong(const std::string& key, std::string_view wanted) const {
    return Error("\"{}\" is {}", key, excerpt(object[key].dump())).advise("give {}", wanted);
  }

  bool flag(const std::string& key, bool absent) const {
    if (has(key) && !object[key].is_boolean()) throw wrong(key, "true or false");
    return has(key) ? object[key].get<bool>() : absent;
  }

  double number(const std::string& key, double lowest, double highest, double absent) const {
    if (!has(key)) return absent;
    const double value = object[key].is_number() ? object[key].get<double>() : NAN;
    if (value >= lowest && value <= highest) return value;
    throw wrong(key, fmt::format("a number from {} to {}, without quotes", lowest, highest));
  }

  int whole(const std::string& key, int lowest, int highest, int absent) const {
    const double value = number(key, lowest, highest, absent);
    if (value != std::floor(value)) throw wrong(key, "a whole number");
    return static_cast<int>(value);
  }

  std::array<double, 3> per_channel(const std::string& key, double absent) const {
    if (!has(key)) return {absent, absent, absent};
    const Json& value = object[key];  // a number iterates as a list of one
    if (value.is_object() || (value.size() != 1 && value.size() != 3) ||
        !std::ranges::all_of(value, &Json::is_number)) {
      throw wrong(key, "a number, or a list of three");
    }
    return {value.front().get<double>(), (value.size() == 3 ? value[1] : value.front()).get<double>(),
            value.back().get<double>()};
  }

  template <class Enum>
  Enum choice(const std::string& key, Enum absent) const {
    if (!has(key)) return absent;
    const Names names = spellings(absent);
    const std::string given = object[key].is_string() ? lower_case(object[key].get<std::string>()) : "";
    const auto found = std::ranges::find(names, given);
    if (found == names.end()) throw wrong(key, "").advise("{}", suggest(given, names));
    return static_cast<Enum>(found - names.begin());
  }
};

constexpr int longest_side = 1 << 16;
constexpr double least_crop_fraction = 0.01;

Preprocessing from_own_json(const JsonFields& fields) {
  const Names keys = preprocessing_keys();
  for (const auto& [key, value] : fields.object.items()) {
    if (value.is_null()) throw fields.wrong(key, "a value, or leave the key out");
    if (key == "$schema" || std::ranges::count(keys, key) > 0) continue;
    const Error error("there is no setting \"{}\"", excerpt(key));
    if (key == "size" || key == "width" || key == "height") throw error.advise("leave it out: the size is the model's");
    throw error.advise("{}", suggest(key, keys));
  }
  if (fields.has("crop_fraction") && fields.has("resize_to")) {
    throw Error(R"("crop_fraction" and "resize_to" both set the size before the crop)").advise("give one of them");
  }
  Preprocessing settings;
  settings.resize = fields.choice("resize", settings.resize);
  settings.interpolation = fields.choice("interpolation", settings.interpolation);
  settings.crop_fraction = fields.number("crop_fraction", least_crop_fraction, 1, settings.crop_fraction);
  settings.resize_to = fields.whole("resize_to", 1, longest_side, settings.resize_to);
  settings.rounding = fields.choice("rounding", settings.rounding);
  settings.anchor = fields.choice("anchor", settings.anchor);
  settings.fill = fields.whole("fill", 0, 255, settings.fill);
  settings.color = fields.choice("color", settings.color);
  if (fields.has("layout")) settings.layout = fields.choice("layout", PictureLayout::nchw);
  settings.scale = fields.number("scale", 1e-9, 1e9, settings.scale);
  settings.mean = fields.per_channel("mean", 0);
  settings.std = fields.per_channel("std", 1);
  return settings;
}

bool is_hugging_face(const JsonFields& fields) {
  const auto has = [&](const std::string& key) { return fields.has(key); };
  return std::ranges::none_of(preprocessing_keys(), has) &&
         std::ranges::any_of(Names{"image_processor_type", "feature_extractor_type", "do_resize", "do_normalize"}, has);
}

// "size" and "crop_size" are a number, {"shortest_edge"} or {"height", "width"}. This is the shorter side, or 0.
int hugging_face_side(const JsonFields& fields, const std::string& key) {
  if (!fields.has(key) || !fields.object[key].is_object()) return fields.whole(key, 1, longest_side, 0);
  const JsonFields size{fields.object[key]};
  const int side = std::min(size.whole("height", 1, longest_side, 0), size.whole("width", 1, longest_side, 0));
  return size.whole("shortest_edge", 1, longest_side, side);
}

bool keeps_proportions(const JsonFields& fields) {
  if (fields.has("size") && fields.object["size"].is_object()) return fields.object["size"].contains("shortest_edge");
  // In older files the size is a bare number, whose meaning depends on the class.
  const std::string type =
      fields.object.value("image_processor_type", fields.object.value("feature_extractor_type", Json())).dump();
  return std::ranges::any_of(Names{"Bit", "CLIP", "ConvNext", "Detr", "MobileNet", "MobileViT", "PoolFormer", "Yolos"},
                             [&](const std::string& family) { return type.find(family) != std::string::npos; });
}

void read_hugging_face_geometry(const JsonFields& fields, Preprocessing& settings) {
  const int size = hugging_face_side(fields, "size"), crop = hugging_face_side(fields, "crop_size");
  settings.resize = keeps_proportions(fields) ? Resize::shorter_side : Resize::stretch;
  settings.rounding = Rounding::down;
  if (!fields.flag("do_resize", true)) {
    settings.resize = Resize::none;
  } else if (fields.has("crop_pct")) {
    // ConvNeXt's processor, which ResNets use too, crops only below this size.
    constexpr int stretched_from = 384;
    settings.resize = size < stretched_from ? Resize::shorter_side : Resize::stretch;
    if (size < stretched_from) settings.crop_fraction = fields.number("crop_pct", least_crop_fraction, 1, 1);
  } else if (fields.flag("do_center_crop", true) && crop > 0 && size > 0) {
    if (crop > size) throw fields.wrong("crop_size", R"(one that is no larger than "size")");
    settings.crop_fraction = std::max(static_cast<double>(crop) / size, least_crop_fraction);
  }
}

Preprocessing from_hugging_face(const JsonFields& fields) {
  for (const char* key : {"do_pad", "do_thumbnail", "include_top", "keep_aspect_ratio", "rescale_offset"}) {
    if (fields.flag(key, false)) {
      throw Error("Nopal can't follow \"{}\" in a Hugging Face file", key)
          .advise("write the settings in Nopal's own form");
    }
  }
  Preprocessing settings;
  read_hugging_face_geometry(fields, settings);
  switch (fields.whole("resample", 0, 5, 2)) {  // Pillow's numbers
    case 0: settings.interpolation = Interpolation::nearest; break;
    case 2: settings.interpolation = Interpolation::bilinear; break;
    case 3: settings.interpolation = Interpolation::bicubic; break;
    default: throw fields.wrong("resample", "0 (nearest), 2 (bilinear) or 3 (bicubic)");
  }
  settings.scale = fields.flag("do_rescale", true) ? fields.number("rescale_factor", 1e-9, 1e9, settings.scale) : 1;
  if (fields.flag("do_normalize", fields.has("image_mean"))) {
    if (!fields.has("image_mean") || !fields.has("image_std")) {
      throw Error(R"(it normalizes, but lacks "image_mean" or "image_std")").advise("add them");
    }
    settings.mean = fields.per_channel("image_mean", 0);
    settings.std = fields.per_channel("image_std", 1);
  }
  if (fields.flag("do_flip_channel_order", false) || fields.flag("do_flip_channels", false)) {
    settings.color = Color::bgr;
    std::ranges::reverse(settings.mean);
    std::ranges::reverse(settings.std);
  }
  return settings;
}

}  // namespace

Preprocessing load_preprocessing(const std::string& argument) {
  if (lower_case(argument) == "imagenet") {
    return {.resize = Resize::shorter_side,
            .crop_fraction = 0.875,
            .mean = {0.485, 0.456, 0.406},
            .std = {0.229, 0.224, 0.225}};
  }
  std::error_code ignored;
  if (!std::filesystem::exists(argument, ignored)) {
    throw Error("--preprocess {}: there is no such file", argument).advise("give 'imagenet', or a JSON file");
  }
  const Bytes file = read_file(argument);
  return within(argument, [&] { return parse_preprocessing(decode_text(file)); });
}

Preprocessing parse_preprocessing(std::string_view json) {
  constexpr size_t most_bytes = 1 << 20;
  if (json.size() > most_bytes) throw Error("it is over 1 MB, the limit for preprocessing settings");
  const Json object = parse_json_object(json);
  const JsonFields fields{object};
  const Preprocessing settings = is_hugging_face(fields) ? from_hugging_face(fields) : from_own_json(fields);
  if (std::ranges::min(settings.std) <= 0)
    throw Error("the std is not above 0").advise("it divides: give 1 for no change");
  const auto varies = [](const std::array<double, 3>& values) { return std::ranges::count(values, values[0]) != 3; };
  if (settings.color == Color::gray && (varies(settings.mean) || varies(settings.std))) {
    throw Error("a gray picture has one channel, but the mean or std has three").advise("give one number for each");
  }
  return settings;
}

std::string to_json(const Preprocessing& preprocessing) {
  Json object = {{"resize", spelling(preprocessing.resize)},
                 {"interpolation", spelling(preprocessing.interpolation)},
                 {"rounding", spelling(preprocessing.rounding)},
                 {"anchor", spelling(preprocessing.anchor)},
                 {"fill", preprocessing.fill},
                 {"color", spelling(preprocessing.color)},
                 {"scale", preprocessing.scale},
                 {"mean", preprocessing.mean},
                 {"std", preprocessing.std}};
  if (preprocessing.resize_to > 0) {
    object["resize_to"] = preprocessing.resize_to;
  } else {
    object["crop_fraction"] = preprocessing.crop_fraction;
  }
  if (preprocessing.layout) object["layout"] = spelling(*preprocessing.layout);
  return object.dump();
}

}  // namespace nopal
