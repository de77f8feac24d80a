#include "passes/strided_view.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>

#include "passes/formula.h"
#include "passes/permutation.h"

namespace nopal {
namespace {

bool is_multiple_of(Dim size, Dim part) { return size / part * part == size; }

// For each axis of that shape, the strided axes that it is made of.
std::optional<std::vector<StridedAxes>> split_along(StridedAxes axes, const Shape& shape) {
  std::vector<StridedAxes> parts;
  auto next = axes.begin();
  for (Dim rest : shape) {
    StridedAxes& part = parts.emplace_back();
    while (rest != 1) {
      if (next == axes.end()) return std::nullopt;
      if (is_multiple_of(rest, next->size)) {
        rest = rest / next->size;
        part.push_back(*next++);
      } else if (is_multiple_of(next->size, rest)) {
        next->size = next->size / rest;
        part.push_back({std::exchange(rest, 1), next->stride * next->size});
      } else {
        return std::nullopt;
      }
    }
  }
  return parts;
}

bool slice_parts(const Node& slice, std::vector<StridedAxes>& parts, Dim& offset) {
  if (!std::ranges::all_of(slice.op().get<schema::Slice>().step, [](int step) { return step == 1; })) return false;
  for (int axis = 0; axis < slice.output().rank(); ++axis) {
    const Dim start = slice.dims()[axis], size = slice.output().shape()[axis];
    if (start == 0 && size == slice.input().shape()[axis]) continue;
    if (parts[axis].size() != 1) return false;
    offset = offset + start * parts[axis][0].stride;
    parts[axis][0].size = size;
  }
  return true;
}

bool broadcast_parts(const Shape& from, const Shape& to, std::vector<StridedAxes>& parts) {
  const int added = to.rank() - from.rank();
  parts.insert(parts.begin(), added, {});
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (parts[axis].empty())
      parts[axis] = {{to[axis], 0}};
    else if (from[axis - added] != to[axis])
      return false;
  }
  return true;
}

std::optional<double> scaling_by(const Node& node) {
  const auto multiple = node.is<schema::Elementwise>() ? Formula(node.output()).as_multiple() : std::nullopt;
  if (!multiple || multiple->first.value() != &node.input() || node.input().shape() != node.output().shape())
    return std::nullopt;
  return multiple->second;
}

bool can_be_viewed(const Node* node) {
  return node != nullptr && node->output().shape().count() != 0 &&
         (node->is<schema::Reshape>() || node->is<schema::Transpose>() || node->is<schema::Slice>() ||
          node->is<schema::Broadcast>() || scaling_by(*node));
}

// Turns a view of the node's input into one of its output.
bool follow(StridedView& view, const Node& node) {
  const Shape &from = node.input().shape(), &to = node.output().shape();
  if (node.is<schema::Reshape>()) return from.count() == to.count();
  view.only_reshapes = false;
  if (const auto factor = scaling_by(node)) {
    view.factor *= *factor;
    return true;
  }
  auto parts = split_along(view.axes, from);
  if (!parts) return false;
  if (node.is<schema::Transpose>()) *parts = permuted(*parts, permutation_of(node));
  if (node.is<schema::Slice>() && !slice_parts(node, *parts, view.offset)) return false;
  if (node.is<schema::Broadcast>() && !broadcast_parts(from, to, *parts)) return false;
  StridedAxes axes;
  for (const StridedAxes& part : *parts) axes.insert(axes.end(), part.begin(), part.end());
  view.axes = merged_axes(axes);
  return true;
}

StridedView view_of_itself(Value& value) { return {&value, 0, merged_axes({{value.shape().count(), 1}})}; }

}  // namespace

StridedAxes merged_axes(const StridedAxes& axes) {
  StridedAxes merged;
  for (const StridedAxis& axis : axes) {
    if (axis.size == 1) continue;
    if (!merged.empty() && merged.back().stride == axis.size * axis.stride)
      merged.back() = {merged.back().size * axis.size, axis.stride};
    else
      merged.push_back(axis);
  }
  return merged;
}

bool StridedView::is_whole_source() const { return offset == 0 && axes == view_of_itself(*source).axes; }

std::vector<StridedView> strided_views_of(Value& value) {
  constexpr size_t longest_chain = 12;
  std::vector<const Node*> chain;
  for (const Node* node = value.producer(); chain.size() < longest_chain && can_be_viewed(node);
       node = node->input().producer())
    chain.push_back(node);

  std::vector<StridedView> views;
  for (const Node* node : std::views::reverse(chain)) {
    views.push_back(view_of_itself(node->input()));
    std::vector<StridedView> kept;
    for (StridedView& view : views) {
      if (follow(view, *node)) kept.push_back(std::move(view));
    }
    views = std::move(kept);
  }
  views.push_back(view_of_itself(value));
  return views;
}

}  // namespace nopal
