#include "formats/onnx/operators.h"

#include <unordered_map>

#include "lib/runtime/op_packages.h"

namespace nopal::importer {

const Operator* find_operator(std::string_view type) {
  static constexpr Operator packaged{"", packaged_operator};
  if (runtime::find_packaged_op(type) != nullptr) return &packaged;
  static const auto table = [] {
    std::unordered_map<std::string_view, const Operator*> rows;
    for (const Family family : {activation_operators(),
                                arithmetic_operators(),
                                attention_operators(),
                                constant_operators(),
                                control_operators(),
                                convolution_operators(),
                                indexing_operators(),
                                loop_operators(),
                                matrix_operators(),
                                normalization_operators(),
                                pooling_operators(),
                                quantization_operators(),
                                recurrent_operators(),
                                reduction_operators(),
                                resize_operators(),
                                sampling_operators(),
                                sequence_operators(),
                                shape_operators(),
                                signal_operators(),
                                detection_operators(),
                                selection_operators(),
                                bit_operators(),
                                linear_algebra_operators(),
                                linear_attention_operators(),
                                microsoft_operators(),
                                text_operators(),
                                quantized_microsoft_operators(),
                                microsoft_attention_operators()}) {
      for (const Operator& row : family) rows.emplace(row.type, &row);
    }
    return rows;
  }();
  const auto found = table.find(type);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace nopal::importer
