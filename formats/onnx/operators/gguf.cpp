#include "formats/onnx/operators/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "formats/onnx/model.h"
#include "lib/primitives/elements.h"

namespace nopal::importer {
namespace {
namespace gguf {  // so that a unity build keeps these short names to this file

struct Block {
  const uint8_t* bytes;

  float half(int at) const { return half_to_float(static_cast<uint16_t>(bytes[at] | bytes[at + 1] << 8)); }
  float single(int at) const {
    return std::bit_cast<float>(std::array{bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]});
  }
  int signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }

  // Field i of those from byte `at` on. Each run of `run` bytes gives all its lowest fields, then the next lowest.
  int field(int at, int bits, int run, int i) const {
    const int in_a_run = run * 8 / bits;
    return bytes[at + i / in_a_run * run + i % run] >> (i % in_a_run / run * bits) & ((1 << bits) - 1);
  }
  int five_bits(int at, int i) const { return field(at + 4, 4, 16, i) | field(at, 1, 1, i) << 4; }
};

float times(float scale, int code) { return scale * static_cast<float>(code); }

int nonlinear(int code) {
  constexpr std::array levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return levels[code];
}

// Twice a float of 4 bits.
int doubled_fp4(int code) {
  constexpr std::array levels = {0, 1, 2, 3, 4, 6, 8, 12};
  return code < 8 ? levels[code] : -levels[code - 8];
}

float q2_k(Block b, int i) {
  const int scales = b.bytes[i / 16];
  return times(times(b.half(80), scales & 15), b.field(16, 2, 32, i)) - times(b.half(82), scales >> 4);
}

float q3_k(Block b, int i) {
  const int scale = (b.field(96, 4, 8, i / 16) | b.field(104, 2, 4, i / 16) << 4) - 32;
  return times(times(b.half(108), scale), b.field(32, 2, 32, i) + 4 * b.field(0, 1, 32, i) - 4);
}

// Each 32 codes have a scale and an offset of 6 bits.
float scaled_with_offset(Block b, int i, int code) {
  const int run = i / 32;
  const auto six_bits = [&](int which) {
    if (run < 4) return b.bytes[4 + 4 * which + run] & 63;
    return (b.bytes[8 + run] >> (4 * which) & 15) | b.bytes[4 * which + run] >> 6 << 4;
  };
  return times(times(b.half(0), six_bits(0)), code) - times(b.half(2), six_bits(1));
}

float q6_k(Block b, int i) {
  return times(times(b.half(208), b.signed_byte(192 + i / 16)),
               (b.field(0, 4, 64, i) | b.field(128, 2, 32, i) << 4) - 32);
}

float iq4_xs(Block b, int i) {
  const int scale = (b.field(4, 4, 1, i / 32) | b.field(2, 2, 1, i / 32) << 4) - 32;
  return times(times(b.half(0), scale), nonlinear(b.field(8, 4, 16, i)));
}

// A byte is a fraction with five ternary digits.
float tq1_0(Block b, int i) {
  constexpr std::array powers = {1, 3, 9, 27, 81};
  const auto digit = [&](int at, int run, int j) { return (b.bytes[at + j % run] * powers[j / run] & 255) * 3 / 256; };
  if (i < 160) return times(b.half(52), digit(0, 32, i) - 1);
  return times(b.half(52), (i < 240 ? digit(32, 16, i - 160) : digit(48, 4, i - 240)) - 1);
}

float nvfp4(Block b, int i) {
  const int scale = b.bytes[i / 16], exponent = scale >> 3 & 15, mantissa = scale & 7;
  const float halved = std::ldexp(static_cast<float>(exponent == 0 ? 2 * mantissa : 8 + mantissa), exponent - 11);
  return times(scale == 127 ? 0 : halved, doubled_fp4(b.field(4, 4, 8, i)));
}

struct Format {
  std::string_view name;
  int elements;
  size_t bytes;
  float (*element)(Block block, int i);
};

constexpr Format formats[] = {
    {"gguf:q4_0", 32, 18, [](Block b, int i) { return times(b.half(0), b.field(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](Block b, int i) { return times(b.half(0), b.field(4, 4, 16, i)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](Block b, int i) { return times(b.half(0), b.five_bits(2, i) - 16); }},
    {"gguf:q5_1", 32, 24, [](Block b, int i) { return times(b.half(0), b.five_bits(4, i)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](Block b, int i) { return times(b.half(0), b.signed_byte(2 + i)); }},
    {"gguf:q8_1", 32, 36, [](Block b, int i) { return times(b.half(0), b.signed_byte(4 + i)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](Block b, int i) { return scaled_with_offset(b, i, b.field(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176,
     [](Block b, int i) { return scaled_with_offset(b, i, b.field(48, 4, 32, i) | b.field(16, 1, 32, i) << 4); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](Block b, int i) { return times(b.single(0), b.signed_byte(4 + i)); }},
    {"gguf:iq4_nl", 32, 18, [](Block b, int i) { return times(b.half(0), nonlinear(b.field(2, 4, 16, i))); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](Block b, int i) { return times(b.half(64), b.field(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17,
     [](Block b, int i) { return times(std::ldexp(1.0F, b.bytes[0] - 128), doubled_fp4(b.field(1, 4, 16, i))); }},
    {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, [](Block b, int i) { return times(b.half(0), 2 * b.field(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, [](Block b, int i) { return times(b.half(0), b.field(2, 2, 1, i) - 1); }},
};

}  // namespace gguf
}  // namespace

std::vector<float> decode_gguf(std::string_view format, std::span<const uint8_t> bytes) {
  const auto* found = std::ranges::find(gguf::formats, format, &gguf::Format::name);
  if (found == std::end(gguf::formats)) throw Unsupported("format '{}' is not supported", format);
  if (bytes.size() % found->bytes != 0) throw Error("its {} bytes are not whole blocks of {}", bytes.size(), format);
  std::vector<float> weights;
  weights.reserve(bytes.size() / found->bytes * found->elements);
  for (size_t at = 0; at < bytes.size(); at += found->bytes) {
    for (int i = 0; i < found->elements; ++i) weights.push_back(found->element({&bytes[at]}, i));
  }
  return weights;
}

}  // namespace nopal::importer
