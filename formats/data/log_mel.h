// Log-mel features as Whisper defines them: centred frames under a periodic Hann window, their power in Slaney's mel
// bands, and its log10, which is raised to within 8 of the largest and then mapped by (x + 4) / 4.
#pragma once

#include <span>
#include <vector>

#include "formats/data/audio_settings.h"

namespace nopal {

// Frame by frame, with one frame for each whole frame_hop of samples. There must be at least one.
std::vector<float> log_mel_features(std::span<const float> samples, int sample_rate, const MelSettings& settings);

}  // namespace nopal
