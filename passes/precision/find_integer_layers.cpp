// A model that is already quantized arrives as float arithmetic between roundings. This pass puts its layers on
// integers, with the model's own codes and scales, and keeps the tensors between them as codes. It rounds where the
// model does.
#include <algorithm>
#include <utility>

#include "lib/ir/interpret.h"
#include "lib/primitives/primitive.h"
#include "lib/support/error.h"
#include "passes/affine_map.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/precision/imported_codes.h"
#include "passes/precision/kept_layers.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

bool moves_elements(const Node& node) {
  return node.is<schema::Reshape>() || node.is<schema::Transpose>() || node.is<schema::Slice>() ||
         node.is<schema::Gather>() || node.is<schema::Pad>();
}

// What a layer's codes and zero points are made from is folded, and their dequantization is not.
Rewrite fold_codes(Graph& graph, Node& node) {
  constexpr int64_t most_growth = 4;  // as when a transposed convolution's filters are padded
  const bool gives_codes =
      (node.is<schema::Elementwise>() || moves_elements(node)) && size_of(node.output().type.element) == 1;
  if (!node.is<schema::Cast>() && !gives_codes) return no_match;
  if (node.output().uses().empty() || !is_foldable(node.computation()) ||
      node.output().shape().count().upper() > most_growth * node.input().shape().count().upper())
    return no_match;
  try {
    succeed(graph, node.output(), graph.add_constant({}, fold(node.computation())[0]));
  } catch (const Error&) {
    return no_match;  // fold_constants knows whether that matters
  }
  return done;
}

// The sums of MatMulInteger and ConvInteger need not be integers on their way to a cast back to floats.
Rewrite skip_integer_sums(Graph& graph, Node& node) {
  if (!node.is<schema::Cast>() || node.output().type.element != ElementType::f32) return no_match;
  const Node* cast = node.input().producer_if<schema::Cast>();
  if (cast == nullptr || node.input().type.element != ElementType::i32) return no_match;
  const Node* round = chain_of(cast->input(), {Function::round});
  const Node* layer = round != nullptr ? rearranged(round->input()).source->producer() : nullptr;
  const auto is_centred = [](Value* factor) {
    const auto found = dequantization_of(*rearranged(*factor).source);
    return found && found->scale == nullptr;
  };
  if (layer == nullptr || !is_float_layer(*layer) || !std::ranges::all_of(layer->inputs(), is_centred)) return no_match;
  graph.replace(node.output(), round->input());
  return done;
}

// Whether the node gives the same on codes, once dequantized, as it does on what they stand for.
bool commutes_with_dequantizing(const Node& node) {
  switch (node.op().primitive()) {
    case schema::Primitive::Pad: return node.inputs().size() == 1 || scalar_of(node.input(1)) == 0;
    case schema::Primitive::Reduce: return node.op().get<schema::Reduce>().kind == schema::ReduceKind::mean;
    case schema::Primitive::Pool: {
      const schema::PoolT pool = node.op().get<schema::Pool>();
      return !pool.count_padding || std::ranges::count(pool.pads, 0) == std::ssize(pool.pads);
    }
    default: return moves_elements(node);
  }
}

Rewrite dequantize_later(Graph& graph, Node& node) {
  const auto x = node.inputs().empty() || node.outputs().size() != 1 ? std::nullopt : fixed_codes_of(node.input());
  if (!x || !node.stages().empty() || !commutes_with_dequantizing(node)) return no_match;
  const Builder builder{graph, node.output().name, &node};
  Computation on_codes = node.computation(), after = node.input().producer()->computation();
  on_codes.inputs[0] = x->codes;
  if (node.is<schema::Pad>() && node.inputs().size() == 2)
    on_codes.inputs[1] = &builder.constant(Array::scalar(x->zero));
  after.inputs[0] = &builder.add(std::move(on_codes));
  graph.replace(node.output(), builder.add(std::move(after)));
  return done;
}

Rewrite keep_equal_codes(Graph& graph, Node& node) {
  const auto after = fixed_rounding_of(node.output());
  const auto before = after ? fixed_codes_of(node.input()) : std::nullopt;
  if (!after || !before || before->scale != after->scale || before->zero != after->zero) return no_match;
  graph.replace(node.output(), *before->codes);
  return done;
}

// An average of codes is often a tie, which dequantizing and scaling back would always break the same way.
Rewrite round_average_of_codes(Graph& graph, Node& node) {
  const auto after = fixed_rounding_of(node.output());
  if (!after) return no_match;
  const Rearranged x = rearranged(node.input());
  const Node* before = chain_of(*x.source, {Function::sub, Function::mul});
  if (before == nullptr || !stages_keep_shape(*before) || scalar_of(before->input(1)) != after->zero ||
      scalar_of(before->input(2)) != after->scale)
    return no_match;
  Value& average = x.repeat_on({graph, node.input().name, &node}, before->input());
  graph.update(node, {.op = schema::ElementwiseT{}, .inputs = {&average}, .stored_as = ElementType::u8});
  return done;
}

// Then the pieces are written in place, and those that have the right scale already are not touched.
Rewrite round_before_concat(Graph& graph, Node& node) {
  const Node* concat = fixed_rounding_of(node.output()) ? node.input().producer_if<schema::Concat>() : nullptr;
  if (concat == nullptr || !node.input().has_one_use()) return no_match;
  const Builder builder{graph, node.output().name, &node};
  Computation joined = concat->computation(), rounding = node.computation();
  for (Value*& piece : joined.inputs) {
    rounding.inputs[0] = piece;
    piece = &builder.add(rounding);
  }
  graph.replace(node.output(), builder.add(std::move(joined)));
  return done;
}

// Without a scale, as in MatMulInteger, the layer's own is divided out again, until cancel_dynamic_scale() sees it.
Computation on_dynamic_codes(const Builder& builder, const Node& layer, const Rearranged& x,
                             const DynamicSource& source, const CodedWeights& weights) {
  Value& floats = x.repeat_on({builder.graph, source.floats->name, builder.before}, *source.floats);
  Computation result = rounding_layer(layer, floats, schema::Rounding::tensor, weights.block,
                                      rounding_layer_constants(builder, weights));
  if (x.source->producer()->stages().size() == 1)
    result.stages.insert(result.stages.begin(), {Function::div, {source.scale}});
  return result;
}

std::optional<DynamicSource> dynamic_source_for(const Rearranged& x) {
  const auto codes = dequantization_of(*x.source);
  const auto source = codes ? dynamic_source_of(*codes) : std::nullopt;
  return codes && source && (codes->scale == nullptr || codes->scale == source->scale) ? source : std::nullopt;
}

Rewrite use_integers(Graph& graph, Node& layer) {
  if (!is_float_layer(layer)) return no_match;
  if (!dequantization_of(*rearranged(layer.input(1)).source))
    return fixed_codes_of(layer.input()) ? declined("its weights don't come straight from codes") : no_match;
  if (const char* reason = why_no_integer_form(layer)) return declined(reason);
  const auto [weights, why_not] = coded_weights_of(layer.input(1));
  if (!weights) return declined(why_not);

  const Builder builder{graph, layer.output().name, &layer};
  const Rearranged x = rearranged(layer.input());
  if (const auto codes = fixed_codes_of(layer.input())) {
    graph.update(layer, layer_on_codes(builder, layer, *codes, *weights));
  } else if (is_depthwise_layer(layer)) {
    return declined("it is depthwise, and its input has no fixed scale");
  } else if (const auto source = dynamic_source_for(x)) {
    graph.update(layer, on_dynamic_codes(builder, layer, x, *source, *weights));
  } else if (weights->block > 0 || weights->fits_four_bits()) {
    graph.update(layer, rounding_layer(layer, layer.input(), finest_rounding(layer, weights->block), weights->block,
                                       rounding_layer_constants(builder, *weights)));
  } else {
    return declined("the model doesn't round its input to 8 bits with one scale");
  }
  return done;
}

// The other factor of a product of `factor`.
Value* cofactor_of(const Value& product, const Value& factor) {
  const Node* mul = chain_of(product, {Function::mul});
  if (mul == nullptr || (&mul->input(0) != &factor && &mul->input(1) != &factor)) return nullptr;
  return &mul->input(&mul->input(0) == &factor ? 1 : 0);
}

// (layer / s) * (s * t)  ==  layer * t
Rewrite cancel_dynamic_scale(Graph& graph, Node& node) {
  if (chain_of(node.output(), {Function::mul}) == nullptr) return no_match;
  const auto [sums, steps] = rearranged(node.input());
  Node* layer = sums->producer_if<schema::ScaledLayer>();
  if (layer == nullptr || layer->stages().size() != 1 || layer->stages()[0].function != Function::div) return no_match;
  Value* rest = cofactor_of(node.input(1), *layer->inputs().back());
  const auto is_private = [](const Node* step) { return step->output().has_one_use(); };
  if (rest == nullptr || !sums->has_one_use() || !std::ranges::all_of(steps, is_private)) return no_match;
  Computation scaled = layer->computation();
  scaled.stages.clear();
  graph.set_input(node, 1, *rest);
  graph.update(*layer, std::move(scaled));
  return done;
}

// One multiply-add takes the place of three stages, and joins those before it. It can differ only next to a tie.
Rewrite round_once(Graph& graph, Node& node) {
  const auto codes = fixed_rounding_of(node.output());
  if (!codes || rearranged(node.input()).source->producer() == nullptr) return no_match;
  const Builder builder{graph, node.output().name};
  Computation rounding = node.computation();
  rounding.stages = {{Function::affine, {&builder.scalar(1 / codes->scale), &builder.scalar(codes->zero)}}};
  graph.update(node, std::move(rounding));
  return done;
}

// An add, or a product where the zero point allows, reads its operand as codes.
Rewrite read_operand_codes(Graph& graph, Node& node) {
  const bool adds = chain_of(node.output(), {Function::add}) != nullptr;
  if (!adds && chain_of(node.output(), {Function::mul}) == nullptr) return no_match;
  for (const int operand : {1, 0}) {
    const auto y = fixed_codes_of(node.input(operand));
    Value& x = node.input(1 - operand);
    if (!y || y->codes->is_constant() || x.is_constant() || x.shape() != node.output().shape() ||
        (!adds && y->zero != 0))
      continue;
    const Builder builder{graph, node.output().name};
    Computation direct = node.computation();
    direct.inputs[0] = &x;
    Value& scale = builder.scalar(y->scale);
    if (adds) {
      direct.stages = {{Function::add, {&builder.scalar(-y->scale * static_cast<float>(y->zero))}},
                       {Function::add_scaled, {y->codes, &scale}}};
    } else {
      direct.stages = {{Function::mul, {y->codes}}, {Function::mul, {&scale}}};
    }
    graph.update(node, std::move(direct));
    return done;
  }
  return no_match;
}

// fuse_epilogues would leave the floats, because the other operand may be computed after them.
Rewrite read_input_codes(Graph& graph, Node& node) {
  const auto is_computed = [](const Value* input) { return !input->is_constant(); };
  if (!node.is<schema::Elementwise>() || std::ranges::count_if(node.inputs(), is_computed) < 2) return no_match;
  if (!fixed_codes_of(node.input()) || node.stages().size() + 2 > max_stages) return no_match;
  Computation direct = node.input().producer()->computation();
  direct.stages.insert(direct.stages.end(), node.stages().begin(), node.stages().end());
  direct.stored_as = node.computation().stored_as;
  graph.update(node, std::move(direct));
  return done;
}

}  // namespace

void find_integer_layers(Graph& graph, PassContext& context) {
  if (std::ranges::none_of(graph.nodes(),
                           [](const Node& node) { return dequantization_of(node.output()).has_value(); }))
    return;
  apply_rules(graph,
              {{"constant codes", fold_codes},
               {"integer sums", skip_integer_sums},
               {"dequantize later", dequantize_later},
               {"equal codes", keep_equal_codes},
               {"average of codes", round_average_of_codes},
               {"round before a concat", round_before_concat}},
              context);
  apply_rules(graph, {{kept_layer_rule, use_integers}, {"dynamic scale", cancel_dynamic_scale}}, context);
  if (count_integer_layers(graph) > 0)
    apply_rules(graph,
                {{"round once", round_once},
                 {"codes as an operand", read_operand_codes},
                 {"codes as the input", read_input_codes}},
                context);
}

size_t count_integer_layers(const Graph& graph) { return std::ranges::count_if(graph.nodes(), is_integer_layer); }

std::vector<FloatLayer> layers_not_kept(const PassContext& context) {
  std::vector<FloatLayer> layers;
  for (const Declined& entry : context.declined) {
    if (entry.rule == kept_layer_rule) layers.push_back({entry.tensor, entry.reason});
  }
  return layers;
}

}  // namespace nopal
