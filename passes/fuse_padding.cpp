// A pad node becomes part of the padding of the convolution or pool that reads it, where the result is the same.
#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/primitives/elements.h"
#include "passes/affine_map.h"
#include "passes/graph_passes.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// The pad node behind a node's input. One that pads the model's own input is still before the change of layout.
struct PaddedInput {
  const Node* pad;
  const Node* transpose;  // between the two, or null
  double fill;
};

std::optional<PaddedInput> padded_input(const Node& node) {
  const Node* transpose = node.input().producer_if<schema::Transpose>();
  const Node* pad = (transpose != nullptr ? transpose : &node)->input().producer_if<schema::Pad>();
  if (pad == nullptr || pad->op().get<schema::Pad>().mode != schema::PadMode::constant) return std::nullopt;
  if (!pad->input(1).is_constant()) return std::nullopt;
  return PaddedInput{pad, transpose, load_real(pad->input(1).constant().tensor(), 0)};
}

// Adds the pad node's amounts to a window's own, unless they crop, are symbolic or are not along spatial axes.
bool add_padding(std::vector<int>& pads, const PaddedInput& input) {
  constexpr int64_t most_padding = 1 << 16;
  std::vector<Dim> amounts = input.pad->dims();
  if (input.transpose != nullptr) amounts = permuted(amounts, permutation_of(*input.transpose));
  const size_t rank = amounts.size() / 2;
  pads.resize(2 * (rank - 2));

  auto total = pads.begin();
  for (size_t i = 0; i < amounts.size(); ++i) {
    const Dim amount = amounts[i];
    if (i % rank == 0 || i % rank == rank - 1) {
      if (amount != 0) return false;
    } else {
      if (!amount.is_constant() || amount.upper() < 0 || amount.upper() > most_padding - *total) return false;
      *total++ += static_cast<int>(amount.upper());
    }
  }
  return true;
}

constexpr Rewrite not_window_padding = declined("the padding is not a fixed margin around the spatial axes");

Rewrite read_unpadded(Graph& graph, Node& node, const PaddedInput& input, Op op) {
  Computation computation = node.computation();
  computation.op = std::move(op);
  Value& x = input.pad->input();
  computation.inputs[0] =
      input.transpose != nullptr ? &Builder{graph, x.name, &node}.transpose(x, permutation_of(*input.transpose)) : &x;
  graph.update(node, std::move(computation));
  return done;
}

// A convolution pads with zeros, or with the zero points of its codes.
bool pads_with(const Node& conv, double fill) {
  if (conv.computation().inputs.size() == 2) return fill == 0;
  const Value& zeros = conv.input(2);
  return zeros.is_constant() && zeros.type.element == ElementType::u8 &&
         std::ranges::all_of(zeros.constant().values<uint8_t>(), [&](uint8_t zero) { return zero == fill; });
}

Rewrite pad_into_conv(Graph& graph, Node& node) {
  const auto input = node.is<schema::Conv>() ? padded_input(node) : std::nullopt;
  if (!input) return no_match;
  if (!pads_with(node, input->fill)) return declined("the fill is not zero");
  auto params = node.op().get<schema::Conv>();
  if (!add_padding(params.pads, *input)) return not_window_padding;
  return read_unpadded(graph, node, *input, std::move(params));
}

// A number that no element is below.
double known_floor(const Value& x) {
  constexpr double none = -std::numeric_limits<double>::infinity();
  if (x.type.element == ElementType::u8) return 0;
  if (x.producer() == nullptr || x.producer()->stages().empty()) return none;
  const Stage& last = x.producer()->stages().back();
  if (last.function != Function::max && last.function != Function::clamp) return none;
  const auto lowest = scalar_of(*last.operands.front()), highest = scalar_of(*last.operands.back());
  return lowest && highest ? std::min(*lowest, *highest) : none;
}

bool every_window_meets_input(const schema::PoolT& params) {
  for (size_t i = 0; i < params.pads.size(); ++i) {
    if (params.pads[i] >= params.window[i % params.window.size()]) return false;
  }
  return std::ranges::all_of(params.dilation, [](int dilation) { return dilation == 1; });
}

Rewrite pad_into_pool(Graph& graph, Node& node) {
  const auto input = node.is<schema::Pool>() ? padded_input(node) : std::nullopt;
  if (!input) return no_match;
  auto params = node.op().get<schema::Pool>();
  const bool skips_own_padding = !params.count_padding && std::ranges::any_of(params.pads, std::identity{});
  if (!add_padding(params.pads, *input)) return not_window_padding;
  if (params.ceil) return declined("the pool's last window depends on where its padding starts");
  if (!every_window_meets_input(params)) return declined("a window could lie wholly in the padding");

  if (params.kind == schema::PoolKind::average) {
    if (input->fill != 0) return declined("the fill is not zero");
    if (skips_own_padding) return declined("the pool leaves its own padding out of the average");
    params.count_padding = true;
  } else if (!(input->fill <= known_floor(input->pad->input()))) {
    return declined("the fill could be the maximum");
  }
  return read_unpadded(graph, node, *input, std::move(params));
}

}  // namespace

void fuse_padding(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"padding into conv", pad_into_conv, Fusion::conv_padding},
               {"padding into pool", pad_into_pool, Fusion::pool_padding}},
              context);
}

}  // namespace nopal
