// RNN, GRU and LSTM, as a loop over the sequence. The inputs' part of every step is one matrix product before it.
#include <algorithm>
#include <cctype>

#include "formats/onnx/blocks.h"
#include "formats/onnx/flow.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/quantization.h"

namespace nopal::importer {
namespace {

using Activation = std::vector<Step>;

// The attributes list each direction's functions in turn, and parameters only for those functions that take them.
std::vector<Activation> gate_activations(Lowering& n, const std::vector<std::string>& usual, int64_t directions) {
  const auto names =
      n.attribute<std::vector<std::string>>("activations").value_or(directions == 2 ? joined({usual, usual}) : usual);
  if (names.size() < usual.size() * directions) throw Error("its attribute 'activations' lists too few functions");
  auto alphas = n.attribute<std::vector<float>>("activation_alpha").value_or(std::vector<float>());
  auto betas = n.attribute<std::vector<float>>("activation_beta").value_or(std::vector<float>());
  const auto next = [](std::vector<float>& values, float fallback) {
    if (values.empty()) return fallback;
    const float value = values.front();
    values.erase(values.begin());
    return value;
  };

  std::vector<Activation> activations;
  for (std::string name : std::span(names).first(usual.size() * directions)) {
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    using enum Function;
    if (name == "sigmoid")
      activations.push_back({{sigmoid}});
    else if (name == "tanh")
      activations.push_back({{tanh}});
    else if (name == "relu")
      activations.push_back({{max, {0}}});
    else if (name == "leakyrelu")
      activations.push_back({{leaky_relu, {next(alphas, 0.01F)}}});
    else if (name == "elu")
      activations.push_back({{elu, {next(alphas, 1)}}});
    else if (name == "hardsigmoid")
      activations.push_back({{affine, {next(alphas, 0.2F), next(betas, 0.5F)}}, {clamp, {0, 1}}});
    else
      throw Unsupported("the activation '{}' is not supported", name);
  }
  return activations;
}

// The hidden state, and for LSTM the cell's, each [batch, hidden].
using States = std::vector<Value*>;

// A layer with quantized weights rounds its whole input first, as DynamicQuantizeLinear does.
Value& layer_product(Lowering& n, Value& x, Value& weights, bool is_quantized) {
  if (!is_quantized) return n.matmul_transposed(x, weights);
  const auto [codes, scaling] = quantize_dynamically(n, x);
  return n.matmul_transposed(dequantize(n, *codes, scaling), weights);
}

// One direction's weights and functions.
struct Cell {
  Lowering& n;
  int64_t direction;
  Dim hidden;
  std::span<const Activation> activations;
  std::optional<float> clip;
  Value& recurrence;  // [gates * hidden, hidden]
  Value* bias;        // of the recurrence, or null
  bool is_quantized = false;

  Value& gate(Value& gates, int index, int count = 1) const {
    return n.slice(gates, gates.rank() - 1, hidden * index, hidden * count);
  }

  Value& activate(Value& x, int which) const {
    return n.chain(clip ? n.apply(x, Function::clamp, {-*clip, *clip}) : x, activations[which]);
  }

  Value& recur(Value& state) const {
    Value& product = layer_product(n, state, recurrence, is_quantized);
    return bias != nullptr ? n.apply(product, Function::add, {*bias}) : product;
  }
};

// Given a step's share of the inputs' product, it gives the next states.
using Advance = std::function<States(Value& projected, const States& states)>;

Advance simple_cell(const Cell& cell) {
  return [cell](Value& projected, const States& states) -> States {
    return {&cell.activate(cell.n.apply(cell.recur(*states[0]), Function::add, {projected}), 0)};
  };
}

// The gates are update, reset and candidate.
Advance gru_cell(const Cell& cell) {
  Lowering& n = cell.n;
  const auto part = [&](int first, int count) {
    Value& rows = n.slice(cell.recurrence, 0, cell.hidden * first, cell.hidden * count);
    return Cell{n,
                cell.direction,
                cell.hidden,
                {},
                {},
                rows,
                cell.bias != nullptr ? &cell.gate(*cell.bias, first, count) : nullptr};
  };
  const bool resets_product = n.flag("linear_before_reset");
  return [&n, cell, resets_product, gating = part(0, resets_product ? 3 : 2), candidate = part(2, 1)](
             Value& projected, const States& states) -> States {
    Value &state = *states[0], &recurred = gating.recur(state);
    Value& gates = cell.activate(n.apply(cell.gate(recurred, 0, 2), Function::add, {cell.gate(projected, 0, 2)}), 0);
    Value& reset = n.apply(resets_product ? cell.gate(recurred, 2) : state, Function::mul, {cell.gate(gates, 1)});
    Value& fresh = cell.activate(
        n.apply(resets_product ? reset : candidate.recur(reset), Function::add, {cell.gate(projected, 2)}), 1);
    return {&n.chain(state, {{Function::sub, {fresh}}, {Function::affine, {cell.gate(gates, 0), fresh}}})};
  };
}

// The gates are input, output, forget and candidate. The first three may peep at the cell's state.
Advance lstm_cell(const Cell& cell) {
  Lowering& n = cell.n;
  Value* peepholes = n.has_input(7) ? &entry_at(n, n.input_of_rank(7, 2, 2), cell.direction) : nullptr;
  return [&n, cell, peepholes, is_coupled = n.flag("input_forget")](Value& projected, const States& states) -> States {
    Value& sums = n.apply(cell.recur(*states[0]), Function::add, {projected});
    Value* openings = peepholes == nullptr ? &cell.activate(cell.gate(sums, 0, 3), 0) : nullptr;
    const auto opening = [&](int index, Value& memory) -> Value& {
      if (openings != nullptr) return cell.gate(*openings, index);
      return cell.activate(
          n.apply(cell.gate(sums, index), Function::add_scaled, {memory, cell.gate(*peepholes, index)}), 0);
    };
    Value& input = opening(0, *states[1]);
    Value& forget = is_coupled ? n.apply(input, Function::sub_from, {1}) : opening(2, *states[1]);
    Value& memory = n.chain(cell.activate(cell.gate(sums, 3), 1),
                            {{Function::mul, {input}}, {Function::add_scaled, {forget, *states[1]}}});
    return {&n.apply(n.chain(memory, cell.activations[2]), Function::mul, {opening(1, memory)}), &memory};
  };
}

struct RecurrentKind {
  int gates;
  int states;
  std::vector<std::string> activations;
  Advance (*cell)(const Cell&);
  bool is_quantized = false;  // then the weights are transposed codes, whose scalings are the last four inputs
};

class Recurrence {
 public:
  Recurrence(Lowering& n, const RecurrentKind& kind)
      : n_(n),
        kind_(kind),
        is_batch_first_(n.flag("layout")),
        x_(time_first(n.input_of_rank(0, 3, 3))),
        hidden_(n.input_of_rank(2, 3, 3).shape()[kind.is_quantized ? 1 : 2]) {
    if (n.integer("hidden_size", fixed(hidden_)) != hidden_ ||
        n.input(2).shape()[kind.is_quantized ? 2 : 1] != hidden_ * kind.gates)
      throw Error("its weights don't match its hidden size");
  }

  Value& lower() {
    const std::string_view way = n_.choice("direction", {"forward", "reverse", "bidirectional"});
    const int64_t directions = way == "bidirectional" ? 2 : 1;
    const std::vector<Activation> activations = gate_activations(n_, kind_.activations, directions);

    std::vector<std::vector<Value*>> results(1 +
                                             kind_.states);  // of each direction: the sequence, then the last states
    for (int64_t direction = 0; direction < directions; ++direction) {
      const auto own = std::span(activations).subspan(direction * kind_.activations.size(), kind_.activations.size());
      const States outputs = run(direction, own, way == "reverse" || direction == 1);
      for (size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[i]);
    }
    for (size_t i = 1; i < results.size(); ++i) {
      if (n_.wants(i)) n_.set_output(i, time_first(stack(results[i], 0)));
    }
    if (!n_.wants(0)) return n_.number(0);
    Value& sequence = stack(results[0], 1);
    return is_batch_first_ ? n_.move_axis(sequence, 2, 0) : sequence;
  }

 private:
  // With layout 1, the batch and the first other axis change places, on the way in and on the way out.
  Value& time_first(Value& x) const { return is_batch_first_ ? n_.move_axis(x, 0, 1) : x; }

  Value& stack(std::vector<Value*> pieces, int axis) const {
    for (Value*& piece : pieces) piece = &with_new_axis(n_, *piece, axis);
    return n_.concat(pieces, axis);
  }

  // Of the inputs or of the recurrence, as [gates * hidden, terms].
  Value& weights(size_t input, int64_t direction) const {
    const auto own = [&](size_t index, int lowest, int highest) {
      return &entry_at(n_, n_.input_of_rank(index, lowest, highest), direction);
    };
    if (!kind_.is_quantized) return *own(input, 3, 3);
    Value& codes = n_.move_axis(*own(input, 3, 3), 0, 1);
    return dequantize(n_, codes, {own(6 + 2 * input, 1, 2), own(7 + 2 * input, 1, 2), 0});
  }

  Value& first_state(int index, int64_t direction) const {
    if (!n_.has_input(5 + index)) return n_.broadcast(n_.number(0), {x_.shape()[1], hidden_});
    return entry_at(n_, time_first(n_.input_of_rank(5 + index, 3, 3)), direction);
  }

  // Gives every step's output if that is wanted, then the last states.
  States run(int64_t direction, std::span<const Activation> activations, bool is_reversed) const {
    const Dim width = hidden_ * kind_.gates;
    Value* biases = n_.has_input(3) ? &entry_at(n_, n_.input_of_rank(3, 2, 2), direction) : nullptr;
    const auto in_order = [&](Value& x) -> Value& { return is_reversed ? n_.reverse(x, 0) : x; };
    Value& steps = in_order(x_);
    Value* projected = &layer_product(n_, steps, weights(1, direction), kind_.is_quantized);
    if (biases != nullptr) projected = &n_.apply(*projected, Function::add, {n_.slice(*biases, 0, 0, width)});
    const Advance advance =
        kind_.cell({n_, direction, hidden_, activations, n_.attribute<float>("clip"), weights(2, direction),
                    biases != nullptr ? &n_.slice(*biases, 0, width, width) : nullptr, kind_.is_quantized});

    States states;
    for (int i = 0; i < kind_.states; ++i) states.push_back(&first_state(i, direction));
    std::vector<Value*> scanned{projected};
    if (n_.has_input(4)) scanned.push_back(&in_order(steps_within_lengths()));

    const LoopResults results = emit_scan(n_, states, scanned, [&](const Iteration& step) {
      const auto unless_past_end = [&](Value& value, const Operand& otherwise) {
        return n_.has_input(4) ? &n_.select(*step.entries[1], value, otherwise) : &value;
      };
      Handover next{.carried = advance(*step.entries[0], step.carried)};
      if (n_.wants(0)) next.stacked = {unless_past_end(*next.carried[0], 0)};
      for (size_t i = 0; i < states.size(); ++i) next.carried[i] = unless_past_end(*next.carried[i], *step.carried[i]);
      return next;
    });
    return joined<Value*>({{n_.wants(0) ? &in_order(*results.stacks[0]) : nullptr}, results.carried});
  }

  // Each sequence of the batch may have a length of its own. The result is [time, batch, 1].
  Value& steps_within_lengths() const {
    Value& lengths = n_.with_trailing_axes(n_.cast(n_.input_of_rank(4, 1, 1), ElementType::i64), 1);
    return n_.exact(Operation::less, n_.with_trailing_axes(n_.range(x_.shape()[0]), 2), lengths);
  }

  Lowering& n_;
  const RecurrentKind& kind_;
  bool is_batch_first_;
  Value& x_;  // [time, batch, inputs]
  Dim hidden_;
};

Value& lower_rnn(Lowering& n) { return Recurrence(n, {1, 1, {"Tanh"}, simple_cell}).lower(); }
Value& lower_gru(Lowering& n) { return Recurrence(n, {3, 1, {"Sigmoid", "Tanh"}, gru_cell}).lower(); }
Value& lower_lstm(Lowering& n) { return Recurrence(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell}).lower(); }
Value& lower_quantized_lstm(Lowering& n) {
  return Recurrence(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell, true}).lower();
}

constexpr Operator recurrent_table[] = {
    {"GRU", lower_gru},
    {"LSTM", lower_lstm},
    {"RNN", lower_rnn},
    {"com.microsoft::DynamicQuantizeLSTM", lower_quantized_lstm},
};

}  // namespace

Family recurrent_operators() { return recurrent_table; }

}  // namespace nopal::importer
