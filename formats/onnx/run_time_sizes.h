// Sizes that the model works out while it runs. Each becomes a symbol, which a SetSize step gives its value. Its bounds
// come from how the number is computed, and --dim knows it as NAME.AXIS, after the emitter's name.
#pragma once

#include <optional>
#include <string>

#include "formats/onnx/emitter.h"

namespace nopal::importer {

// The value of an integer tensor of one element, as a size, which may turn out to need no symbol. `most` is a size that
// a valid model can't exceed. Throws if nothing bounds it. `axis` is only for its name.
Dim run_time_size(Emitter& n, Value& number, const std::string& axis, std::optional<Dim> most = std::nullopt);
Dim run_time_size(Emitter& n, Value& number, int axis, std::optional<Dim> most = std::nullopt);

// The same for each element of a list.
Sizes run_time_sizes(Emitter& n, Value& list, std::optional<Dim> most = std::nullopt);

// The elements of a list of integers, each as an i64 scalar.
std::vector<Value*> scalars_of(Emitter& n, Value& list);

// The value of such a scalar, if it is a function of the symbols that exist.
std::optional<Dim> size_if_known(const Emitter& n, const Value& number);

// The first output of a Find or a Suppress, cut to the count that is its second. It becomes that axis of the result.
Value& found_positions(Emitter& n, Computation search, int axis);

// The positions at which a boolean vector holds.
Value& true_positions(Emitter& n, Value& mask, int axis);

}  // namespace nopal::importer
