#include "formats/data/resample_audio.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace nopal {
namespace {

// Together these keep 88% of the lower rate's band flat, and stop all that would alias by 100 dB.
constexpr double sinc_half_width = 64;  // in samples of the lower rate
constexpr double sinc_cutoff = 0.94;    // of half that rate

// With a Blackman-Harris window. The offset is in samples of the lower rate.
double windowed_sinc(double offset) {
  if (std::abs(offset) >= sinc_half_width) return 0;
  const double angle = std::numbers::pi * offset, turn = angle / sinc_half_width;
  const double window =
      0.35875 + 0.48829 * std::cos(turn) + 0.14128 * std::cos(2 * turn) + 0.01168 * std::cos(3 * turn);
  return window * (offset == 0 ? sinc_cutoff : std::sin(sinc_cutoff * angle) / angle);
}

}  // namespace

int64_t resampled_length(const Recording& recording, int rate) {
  return (recording.length() * rate + recording.sample_rate - 1) / recording.sample_rate;
}

std::vector<float> resampled_samples(const Recording& recording, int rate, int64_t first, int64_t count) {
  if (rate == recording.sample_rate) return mono_samples(recording, first, count);
  // Result n lies at n * down / up among the recording's samples, so every `up`th result has the same taps.
  const int64_t divisor = std::gcd(rate, recording.sample_rate);
  const int64_t up = rate / divisor, down = recording.sample_rate / divisor;
  const double scale = std::min(1.0, static_cast<double>(up) / static_cast<double>(down));
  const auto reach = static_cast<int64_t>(std::ceil(sinc_half_width / scale));
  const int64_t origin = first * down / up;
  const std::vector<float> source = mono_samples(recording, origin - reach, count * down / up + 2 * reach + 2);

  std::vector<float> samples(count);
  std::vector<double> taps(2 * reach + 1);
  for (int64_t phase = 0; phase < std::min(up, count); ++phase) {
    const double fraction = static_cast<double>((first + phase) * down % up) / static_cast<double>(up);
    for (int64_t i = 0; i < std::ssize(taps); ++i) {
      taps[i] = scale * windowed_sinc(scale * (static_cast<double>(i - reach) - fraction));
    }
    for (int64_t n = phase; n < count; n += up) {
      const auto window = source.begin() + ((first + n) * down / up - origin);
      samples[n] = static_cast<float>(std::inner_product(taps.begin(), taps.end(), window, 0.0));
    }
  }
  return samples;
}

}  // namespace nopal
