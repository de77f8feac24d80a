// How a model is quantized. docs/quantization.md describes each choice.
#pragma once

#include <cstdint>

namespace nopal {

enum class RangeMethod : uint8_t { mse, min_max };
enum class WeightScales : uint8_t { per_channel, per_tensor };
enum class ActivationScales : uint8_t { automatic, per_channel, per_tensor };
enum class Effort : uint8_t { fast, standard, best };

struct QuantizationSettings {
  RangeMethod ranges = RangeMethod::mse;  // of activations and of weights
  WeightScales weights = WeightScales::per_channel;
  ActivationScales activations = ActivationScales::automatic;
  bool bias_correction = true;
  Effort effort = Effort::standard;
};

inline constexpr int highest_activation_code = 255;
inline constexpr int highest_weight_code = 127;

}  // namespace nopal
