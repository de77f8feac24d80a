#include "formats/data/log_mel.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <utility>

namespace nopal {
namespace {

using Complex = std::complex<double>;

// Stockham's FFT, by each prime factor of the size in turn. roots[k] is exp(-2 pi i k / size).
std::vector<Complex> fourier_transform(std::vector<Complex> values, std::span<const Complex> roots) {
  const size_t size = values.size();
  std::vector<Complex> next(size);
  for (size_t length = 1, radix = 2; length < size; length *= radix) {
    while (size / length % radix != 0) ++radix;
    // `values` holds interleaved transforms of `length` points, and each `radix` of them become one.
    const size_t count = size / length / radix;
    for (size_t bin = 0; bin < length * radix; ++bin) {
      std::fill_n(&next[bin * count], count, 0);
      for (size_t part = 0; part < radix; ++part) {
        const Complex root = roots[part * bin * count % size];
        const Complex* terms = &values[(bin % length * radix + part) * count];
        for (size_t i = 0; i < count; ++i) next[bin * count + i] += root * terms[i];
      }
    }
    values.swap(next);
  }
  return values;
}

// Slaney's scale is linear up to 1 kHz, and above that has 27 steps to a factor of 6.4.
constexpr double knee_hz = 1000, knee_mel = 15;
double hz_to_mel(double hz) {
  return hz < knee_hz ? hz / knee_hz * knee_mel : knee_mel + 27 * std::log(hz / knee_hz) / std::log(6.4);
}
double mel_to_hz(double mel) {
  return mel < knee_mel ? mel / knee_mel * knee_hz : knee_hz * std::pow(6.4, (mel - knee_mel) / 27);
}

using MelBand = std::vector<std::pair<int, double>>;  // the weight of each bin that it covers

// Triangles of unit area, evenly spaced in mels from 0 to half the sample rate.
std::vector<MelBand> mel_bands(int sample_rate, const MelSettings& settings) {
  const double spacing = hz_to_mel(sample_rate / 2.0) / (settings.bands + 1);
  std::vector<MelBand> bands(settings.bands);
  for (int band = 0; band < settings.bands; ++band) {
    const double low = mel_to_hz(spacing * band), peak = mel_to_hz(spacing * (band + 1));
    const double high = mel_to_hz(spacing * (band + 2));
    for (int bin = 0; bin <= settings.fft_size / 2; ++bin) {
      const double hz = static_cast<double>(bin) * sample_rate / settings.fft_size;
      const double height = std::min((hz - low) / (peak - low), (high - hz) / (high - peak));
      if (height > 0) bands[band].emplace_back(bin, height * 2 / (high - low));
    }
  }
  return bands;
}

// Beyond either end, the samples are mirrored about the last one.
float reflected_sample(std::span<const float> samples, int64_t index) {
  const int64_t last = std::ssize(samples) - 1;
  if (index < 0 || index > last) index = last == 0 ? 0 : last - std::abs(std::abs(index) % (2 * last) - last);
  return samples[index];
}

}  // namespace

std::vector<float> log_mel_features(std::span<const float> samples, int sample_rate, const MelSettings& settings) {
  constexpr double least_power = 1e-10;
  constexpr float decades_kept = 8;
  const int size = settings.fft_size;
  const std::vector<MelBand> bands = mel_bands(sample_rate, settings);
  std::vector<Complex> roots(size), frame(size);
  for (int i = 0; i < size; ++i) roots[i] = std::polar(1.0, -2 * std::numbers::pi * i / size);

  std::vector<float> features;
  for (int64_t center = 0; center + settings.frame_hop <= std::ssize(samples); center += settings.frame_hop) {
    for (int i = 0; i < size; ++i) {
      const double hann = 0.5 - 0.5 * roots[i].real();
      frame[i] = hann * reflected_sample(samples, center - size / 2 + i);
    }
    const std::vector<Complex> spectrum = fourier_transform(frame, roots);
    for (const MelBand& band : bands) {
      double power = 0;
      for (const auto& [bin, weight] : band) power += weight * std::norm(spectrum[bin]);
      features.push_back(static_cast<float>(std::log10(std::max(power, least_power))));
    }
  }
  const float floor = std::ranges::max(features) - decades_kept;
  for (float& feature : features) feature = (std::max(feature, floor) + 4) / 4;
  return features;
}

}  // namespace nopal
