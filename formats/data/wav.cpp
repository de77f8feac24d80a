#include "formats/data/wav.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string_view>

#include "lib/support/error.h"

namespace nopal {
namespace {

constexpr uint64_t pcm_tag = 1, float_tag = 3, extensible_tag = 0xfffe;
constexpr size_t riff_header_bytes = 12, chunk_header_bytes = 8;

Error damaged_wav(const std::string& cause) {
  return Error("the WAV file is cut short or damaged: {}", cause).advise("replace it, or remove it");
}

Error unreadable_wav(const std::string& what) {
  return Error("Nopal can't read a WAV file {}", what)
      .advise("convert it, as with `ffmpeg -i IN.wav -ar 16000 OUT.wav`");
}

uint64_t wav_number(std::string_view bytes, size_t offset, size_t width) {
  if (offset + width > bytes.size()) throw damaged_wav("a header ends early");
  uint64_t number = 0;
  for (size_t i = width; i-- > 0;) number = number << 8 | static_cast<uint8_t>(bytes[offset + i]);
  return number;
}

std::string encoding_name(uint64_t tag) {
  switch (tag) {
    case 0x02:
    case 0x11: return "ADPCM";
    case 0x06: return "A-law";
    case 0x07: return "mu-law";
    case 0x55: return "MP3";
    default: return fmt::format("format {:#06x}", tag);
  }
}

Recording parse_wav_format(std::string_view chunk) {
  uint64_t tag = wav_number(chunk, 0, 2);
  if (tag == extensible_tag) tag = wav_number(chunk, 24, 2);  // the start of the subformat's GUID
  if (tag != pcm_tag && tag != float_tag) throw unreadable_wav("in " + encoding_name(tag));
  const uint64_t channels = wav_number(chunk, 2, 2), rate = wav_number(chunk, 4, 4);
  const uint64_t frame_bytes = wav_number(chunk, 12, 2), bits = wav_number(chunk, 14, 2);
  const uint64_t width = (bits + 7) / 8;  // fewer bits lie at the top of their bytes, so they need no other scale
  if (channels == 0) throw damaged_wav("it has no channels");
  if (tag == float_tag ? bits != 32 && bits != 64 : width < 1 || width > 4) {
    throw unreadable_wav(fmt::format("of {}-bit {}", bits, tag == float_tag ? "floats" : "integers"));
  }
  if (frame_bytes != channels * width) {
    throw unreadable_wav(fmt::format("that stores {} x {} bits in {} bytes", channels, bits, frame_bytes));
  }
  if (rate < lowest_sample_rate || rate > highest_sample_rate) {
    throw unreadable_wav(fmt::format("at {} Hz, outside {} to {}", rate, lowest_sample_rate, highest_sample_rate));
  }
  return {static_cast<int>(rate), static_cast<int>(channels), static_cast<int>(width), tag == float_tag};
}

// A program that writes to a pipe can't go back to fill in the sizes. It leaves 0, or about 2 or 4 GB.
uint64_t wav_data_bytes(std::string_view file, size_t start, uint64_t declared) {
  constexpr uint64_t least_placeholder = 0x7fff0000;
  const uint64_t rest = file.size() - start;
  const bool is_finished = wav_number(file, 4, 4) + chunk_header_bytes == file.size();
  if (declared == 0 && !is_finished) return rest;
  if (declared <= rest) return declared;
  if (declared >= least_placeholder) return rest;
  throw damaged_wav(fmt::format("it has {} of its {} bytes of sound", rest, declared));
}

// A chunk of odd size is followed by a byte of padding, which some programs forget.
size_t next_wav_chunk(std::string_view file, size_t start, uint64_t size) {
  const size_t end = std::min<uint64_t>(start + size, file.size());
  const std::string_view follows = file.substr(end, 4);
  return follows == "fmt " || follows == "data" ? end : end + size % 2;
}

double decode_sample(const Recording& recording, int64_t index) {
  const int width = recording.sample_bytes;
  const uint64_t bits = wav_number(recording.data.text(), index * width, width);
  if (recording.is_float) {
    return width == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  }
  if (width == 1) return (static_cast<double>(bits) - 128) / 128;
  return static_cast<int32_t>(bits << (32 - 8 * width)) * 0x1p-31;
}

}  // namespace

bool is_wav(const Bytes& file) {
  const std::string_view text = file.text();
  return text.size() >= riff_header_bytes && text.substr(8, 4) == "WAVE" &&
         (text.starts_with("RIFF") || text.starts_with("RF64") || text.starts_with("RIFX"));
}

Recording parse_wav(const Bytes& file) {
  const std::string_view text = file.text();
  if (!is_wav(file)) throw Error("its contents are not those of a WAV file").advise("replace it, or remove it");
  if (text.starts_with("RIFX")) throw unreadable_wav("that is big-endian");

  std::optional<Recording> recording;
  std::optional<Bytes> data;
  std::optional<uint64_t> wide_data_bytes;  // RF64's
  for (size_t at = riff_header_bytes; !recording || !data;) {
    const size_t start = at + chunk_header_bytes;
    if (start > text.size()) throw damaged_wav(recording ? "it has no 'data' chunk" : "it has no 'fmt ' chunk");
    const std::string_view id = text.substr(at, 4);
    uint64_t size = wav_number(text, at + 4, 4);
    if (id == "ds64") wide_data_bytes = wav_number(text.substr(start, size), 8, 8);
    if (id == "fmt ") recording = parse_wav_format(text.substr(start, size));
    if (id == "data") {
      size = wav_data_bytes(text, start, wide_data_bytes.value_or(size));
      data = file.slice(start, size);
    }
    at = next_wav_chunk(text, start, size);
  }
  recording->data = *data;
  if (recording->length() == 0) throw Error("the recording is empty").advise("replace it, or remove it");
  return *recording;
}

std::vector<float> mono_samples(const Recording& recording, int64_t first, int64_t count) {
  std::vector<float> samples(count);
  for (int64_t i = std::max<int64_t>(first, 0), end = std::min(first + count, recording.length()); i < end; ++i) {
    double sum = 0;
    for (int channel = 0; channel < recording.channels; ++channel) {
      sum += decode_sample(recording, i * recording.channels + channel);
    }
    samples[i - first] = static_cast<float>(sum / recording.channels);
    if (!std::isfinite(samples[i - first])) {
      throw Error("sample {} of the recording is NaN or infinite", i).advise("repair it, or leave it out");
    }
  }
  return samples;
}

}  // namespace nopal
