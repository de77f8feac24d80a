// How a picture becomes a model's input: resize, crop, order the channels, then (level * scale - mean) / std.
// Or else how a recording does. schemas/preprocess.schema.json describes the JSON form.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/data/audio_settings.h"

namespace nopal {

enum class Resize : uint8_t { shorter_side, stretch, letterbox, none };
enum class Interpolation : uint8_t { bilinear, bicubic, nearest };
enum class Rounding : uint8_t { nearest, down };
enum class Anchor : uint8_t { center, top_left };
enum class Color : uint8_t { rgb, bgr, gray };
enum class PictureLayout : uint8_t { nchw, nhwc };

struct Preprocessing {
  Resize resize = Resize::stretch;
  Interpolation interpolation = Interpolation::bilinear;
  double crop_fraction = 1;               // the picture is resized to the input's size over this, and then cropped
  int resize_to = 0;                      // or, unless 0, to this many pixels
  Rounding rounding = Rounding::nearest;  // of the side that keeps the picture's proportions
  Anchor anchor = Anchor::center;
  int fill = 0;  // the level of pixels that the picture doesn't cover
  Color color = Color::rgb;
  std::optional<PictureLayout> layout;  // by default, the one that the input's shape shows
  double scale = 1.0 / 255;
  std::array<double, 3> mean = {0, 0, 0};  // in the order of the input's channels
  std::array<double, 3> std = {1, 1, 1};

  std::optional<AudioSettings> audio;  // in place of all the above

  friend bool operator==(const Preprocessing&, const Preprocessing&) = default;
};

// The value of --preprocess: "imagenet", or a JSON file, either Nopal's or a Hugging Face preprocessor_config.json.
Preprocessing load_preprocessing(const std::string& argument);

// The canonical form, which a bundle records. Parsing it gives the same settings.
std::string to_json(const Preprocessing& preprocessing);
Preprocessing parse_preprocessing(std::string_view json);

}  // namespace nopal
