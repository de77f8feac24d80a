// Lets attention and matmul read their inputs where they lie, so that the copies which arranged them go.
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/graph_passes.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"
#include "passes/strided_view.h"

namespace nopal {
namespace {

// An input of attention, [batch, heads, tokens, size], as a view that attention can read itself.
struct HeadsInPlace {
  StridedView view;
  Shape shape;                 // with each head once, however often the view repeats it
  std::optional<Dim> columns;  // if the heads lie side by side, in rows of the source that are so long

  Value& build(const Builder& builder) const {
    if (!columns) return builder.reshape(*view.source, shape);
    Value& rows = builder.reshape(*view.source, {shape[0], shape[2], *columns});
    if (*columns == shape[1] * shape[3]) return rows;
    return builder.add({schema::SliceT{}, {&rows}, {0, 0, view.offset, shape[0], shape[2], shape[1] * shape[3]}});
  }
};

std::optional<HeadsInPlace> as_heads(const StridedView& view, Shape shape, Dim repeats) {
  const Dim batch = shape[0], heads = shape[1] / repeats, tokens = shape[2], size = shape[3];
  if (heads * repeats != shape[1]) return std::nullopt;
  shape[1] = heads;
  const Dim count = view.source->shape().count(), columns = count / (batch * tokens);
  const auto has_strides = [&](Dim head, Dim token) {
    return view.axes ==
           merged_axes({{batch, columns * tokens}, {heads, head}, {repeats, 0}, {tokens, token}, {size, 1}});
  };
  if (columns * batch * tokens != count || !columns.is_constant() || !view.offset.is_constant()) return std::nullopt;
  if ((view.offset + heads * size).upper() <= columns.upper() && has_strides(size, columns))
    return {{view, shape, columns}};
  if (view.offset == 0 && columns == heads * size && has_strides(tokens * size, size)) return {{view, shape}};
  return std::nullopt;
}

// The earliest tensor in which the input's heads can be read, if each is repeated that often.
std::optional<HeadsInPlace> find_heads(Value& input, Dim repeats, bool may_scale) {
  if (input.rank() != 4 || input.shape().count() == 0) return std::nullopt;
  for (const StridedView& view : strided_views_of(input)) {
    if (view.factor != 1 && !(may_scale && std::isnormal(static_cast<float>(view.factor)))) continue;
    if (auto heads = as_heads(view, input.shape(), repeats)) return heads;
  }
  return std::nullopt;
}

// How many times in a row the input has each head, as it does where a model spells out grouped-query attention.
Dim count_repeats(Value& input) {
  for (const StridedView& view : strided_views_of(input)) {
    for (const auto& [size, stride] : view.axes) {
      if (stride == 0 && size.is_constant()) return size;
    }
  }
  return 1;
}

Rewrite read_heads_in_place(Graph& graph, Node& node) {
  if (!node.is<schema::Attention>()) return no_match;
  Dim repeats = count_repeats(node.input(1));
  if (!find_heads(node.input(1), repeats, true) || !find_heads(node.input(2), repeats, false)) repeats = 1;

  Computation computation = node.computation();
  auto params = node.op().get<schema::Attention>();
  params.key_heads /= static_cast<int>(repeats.upper());
  for (const size_t input : {0, 1, 2}) {
    const auto heads = find_heads(node.input(input), input == 0 ? 1 : repeats, input < 2);
    if (!heads || heads->view.only_reshapes) continue;
    computation.inputs[input] = &heads->build({graph, node.input(input).name + ".heads", &node});
    params.scale = static_cast<float>(params.scale * heads->view.factor);
  }
  computation.op = params;
  if (computation == node.computation()) return no_match;
  graph.update(node, std::move(computation));
  return done;
}

// A matmul with no packed weights takes either factor either way round. What is left of a transpose moves whole rows.
Rewrite swap_factor(Graph& graph, Node& node) {
  if (!node.is<schema::Matmul>() || node.computation().inputs.size() != 2) return no_match;
  if (node.input(1).is_constant() || node.input(1).type.element != ElementType::f32) return no_match;
  for (const size_t input : {0, 1}) {
    const Node* transpose = node.input(input).producer_if<schema::Transpose>();
    if (transpose == nullptr || transpose->input().is_constant()) continue;
    Permutation perm = permutation_of(*transpose);
    std::swap(perm.back(), perm[perm.size() - 2]);
    if (perm.back() + 1 != std::ssize(perm) || (!is_identity(perm) && !transpose->output().has_one_use())) continue;

    auto params = node.op().get<schema::Matmul>();
    bool& is_swapped = input == 0 ? params.swap_a : params.swap_b;
    is_swapped = !is_swapped;
    Computation computation = node.computation();
    computation.op = params;
    computation.inputs[input] =
        &Builder{graph, node.input(input).name + ".rows", &node}.transpose(transpose->input(), perm);
    graph.update(node, std::move(computation));
    return done;
  }
  return no_match;
}

// Transposes that undo each other across reshapes.
Rewrite cancel_rearrangement(Graph& graph, Node& node) {
  if (!node.is<schema::Transpose>()) return no_match;
  for (const StridedView& view : strided_views_of(node.output())) {
    if (view.only_reshapes || view.factor != 1 || !view.is_whole_source()) continue;
    const Shape& shape = node.output().shape();
    graph.update(node, {schema::ReshapeT{}, {view.source}, {shape.begin(), shape.end()}});
    return done;
  }
  return no_match;
}

}  // namespace

void fold_transposes(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"transposes that cancel", cancel_rearrangement},
               {"heads in place", read_heads_in_place, Fusion::transposes},
               {"transpose into matmul", swap_factor, Fusion::transposes}},
              context);
}

}  // namespace nopal
