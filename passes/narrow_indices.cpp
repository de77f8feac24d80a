// Exporters write x[:, 2:6] = y as a scatter with an index for every element and axis. This pass takes what is regular
// out of constant indices, so that the kernels move whole blocks and the bundle holds a few numbers.
#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/primitives/elements.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// Constant indices, as i64 and with one rank.
class IndexGrid {
 public:
  explicit IndexGrid(std::span<Value* const> indices) {
    size_t rank = 0;
    for (const Value* index : indices) rank = std::max<size_t>(rank, index->rank());
    for (const Value* index : indices) {
      Array& list = lists_.emplace_back(cast(index->constant(), ElementType::i64));
      list.shape.insert(list.shape.begin(), rank - list.shape.size(), 1);
    }
    shape_.assign(rank, 1);
    for (const Array& list : lists_)
      std::ranges::transform(shape_, list.shape, shape_.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
  }

  const std::vector<Array>& lists() const { return lists_; }

  // Leaves one entry along each axis where a list only repeats itself, as long as another list keeps that axis's size.
  bool collapse_repeats() {
    bool changed = false;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      auto spanning = std::ranges::count_if(lists_, [&](const Array& list) { return list.shape[axis] > 1; });
      for (Array& list : lists_) {
        if (spanning < 2 || list.shape[axis] == 1 || !rises_by(list, axis, 0)) continue;
        Tensor layer = list.tensor();
        layer.shape[axis] = 1;
        list = copy_of(layer);
        --spanning;
        changed = true;
      }
    }
    return changed;
  }

  // Removes the first list and axis, or the last, if that list alone counts through all of an axis of that size.
  bool drop_range(bool is_last, Dim size) {
    if (lists_.size() < 2 || shape_.empty()) return false;
    const size_t which = is_last ? lists_.size() - 1 : 0, axis = is_last ? shape_.size() - 1 : 0;
    const Array& range = lists_[which];
    const auto spanning = std::ranges::count_if(lists_, [&](const Array& list) { return list.shape[axis] > 1; });
    if (size != shape_[axis] || range.count() != shape_[axis] || range.shape[axis] != shape_[axis] || spanning > 1 ||
        range.values<int64_t>()[0] != 0 || !rises_by(range, axis, 1))
      return false;
    lists_.erase(lists_.begin() + static_cast<ptrdiff_t>(which));
    shape_.erase(shape_.begin() + static_cast<ptrdiff_t>(axis));
    for (Array& list : lists_) list.shape.erase(list.shape.begin() + static_cast<ptrdiff_t>(axis));
    return true;
  }

  static bool rises_by(const Array& list, size_t axis, int64_t step) {
    const std::span<const int64_t> values = list.values<int64_t>();
    const int64_t stride = list.tensor().strides[axis];
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (i / stride % list.shape[axis] > 0 && values[i] != compute(DimOp::add, values[i - stride], step)) return false;
    }
    return true;
  }

 private:
  std::vector<Array> lists_;
  std::vector<int64_t> shape_;  // that they are broadcast to
};

bool is_known_list(const Value* index) { return index->is_constant() && index->shape().count() != 0; }

template <class Params, size_t FirstIndex>
Rewrite narrow_grid(Graph& graph, Node& node) {
  if (!node.is<Params>()) return no_match;
  const auto indices = std::span(node.inputs()).subspan(FirstIndex);
  if (indices.size() < 2 || !std::ranges::all_of(indices, is_known_list)) return no_match;

  auto params = node.op().get<Params>();
  const Shape& table = node.input().shape();
  IndexGrid grid(indices);
  const bool collapsed = grid.collapse_repeats();
  while (grid.drop_range(true, table[params.axis + static_cast<int>(grid.lists().size()) - 1])) continue;
  while (grid.drop_range(false, table[params.axis])) ++params.axis;
  if (!collapsed && grid.lists().size() == indices.size()) return no_match;

  Computation narrowed{params, {node.inputs().begin(), node.inputs().begin() + FirstIndex}};
  for (const Array& list : grid.lists()) narrowed.inputs.push_back(&graph.add_constant(indices[0]->name, list));
  graph.update(node, std::move(narrowed));
  return done;
}

// A gather of evenly spaced positions is a slice, which may be a view, and which codes can pass through.
Rewrite gather_as_slice(Graph& graph, Node& node) {
  if (!node.is<schema::Gather>() || node.inputs().size() != 2 || !is_known_list(&node.input(1))) return no_match;
  Value& x = node.input();
  const int axis = node.op().get<schema::Gather>().axis;
  Array list = cast(node.input(1).constant(), ElementType::i64);
  list.shape = {list.count()};
  const std::span<const int64_t> positions = list.values<int64_t>();
  const auto [lowest, highest] = std::ranges::minmax(positions);
  if (lowest < 0 || highest >= std::min<int64_t>(x.shape()[axis].lower(), INT32_MAX)) return no_match;
  const int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  if (step == 0 || !IndexGrid::rises_by(list, 0, step)) return no_match;

  std::vector<Dim> dims(x.rank(), 0);
  dims.insert(dims.end(), x.shape().begin(), x.shape().end());
  dims[axis] = positions[0];
  dims[x.rank() + axis] = list.count();
  std::vector<int> steps(step == 1 ? 0 : x.rank(), 1);
  if (step != 1) steps[axis] = static_cast<int>(step);
  const Builder builder{graph, node.output().name, &node};
  Value& slice = builder.add({schema::SliceT{.step = steps}, {&x}, dims});
  succeed(graph, node.output(), builder.reshape(slice, node.output().shape()));
  return done;
}

}  // namespace

void narrow_indices(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"regular indices", narrow_grid<schema::Gather, 1>},
               {"regular indices", narrow_grid<schema::Scatter, 2>},
               {"gather as slice", gather_as_slice}},
              context);
}

}  // namespace nopal
