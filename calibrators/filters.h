// One view of the float weights of a convolution or a matmul: a row for each output, of taps by input channels.
#pragma once

#include <cstdint>
#include <span>

#include "lib/ir/graph.h"

namespace nopal {

struct Filters {
  std::span<const float> weights;
  int64_t outputs;
  int64_t groups;
  int64_t taps;
  int64_t channels;  // of one group

  explicit Filters(const Node& layer)
      : weights(layer.input(1).constant().values<float>()),
        outputs(layer.input(1).shape()[0].upper()),
        groups(layer.is<schema::Conv>() ? layer.op().get<schema::Conv>().groups : 1),
        taps(layer.input(1).shape().count(1, layer.input(1).rank() - 1).upper()),
        channels(layer.input(1).shape().back().upper()) {}

  int64_t terms() const { return taps * channels; }
  int64_t outputs_in_group() const { return outputs / groups; }
  int64_t first_channel(int64_t output) const { return output / outputs_in_group() * channels; }
  std::span<const float> at(int64_t output, int64_t tap) const {
    return weights.subspan(output * terms() + tap * channels, channels);
  }
};

}  // namespace nopal
