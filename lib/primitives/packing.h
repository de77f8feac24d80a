// The one index map through which every packed weight tensor is written and read. Freestanding.
#pragma once

#include <stdint.h>

namespace nopal {

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// Weights are a matrix of outputs (their first axis) by terms (the rest), and the terms are a grid `width` wide.
// Packed, they are [group][panel][grid row / depth][grid column][block][depth], and the gaps hold zeros. So one vector
// load gives `block` outputs their next `depth` terms, which is what a dot-product instruction takes.
struct Packing {
  int32_t block = 0;   // outputs in a panel; 0 means that the tensor is not packed
  int32_t depth = 1;   // terms that lie together
  int32_t groups = 1;  // each group of outputs starts a panel of its own
  int32_t width = 1;   // above 1 for depthwise filters, whose terms lie together by column

  constexpr explicit operator bool() const { return block != 0; }
  friend constexpr bool operator==(const Packing&, const Packing&) = default;

  constexpr int64_t panel_size(int64_t terms) const { return round_up(terms / width, depth) * width * block; }
  constexpr int64_t panels_in_group(int64_t outputs) const { return divide_up(outputs / groups, block); }
  constexpr int64_t size(int64_t outputs, int64_t terms) const {
    return groups * panels_in_group(outputs) * panel_size(terms);
  }

  // An element lies at output_offset + term_offset.
  constexpr int64_t output_offset(int64_t output, int64_t outputs, int64_t terms) const {
    const int64_t group = output / (outputs / groups), member = output % (outputs / groups);
    return (group * panels_in_group(outputs) + member / block) * panel_size(terms) + member % block * depth;
  }
  constexpr int64_t term_offset(int64_t term) const {
    const int64_t row = term / width, column = term % width;
    return (row / depth * width + column) * block * depth + row % depth;
  }
};

}  // namespace nopal
