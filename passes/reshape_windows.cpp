// Convolutions and pools that the tuned kernels can't run, or not well, become ones that they can.
#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/kernels/params.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

constexpr int volume_rank = 5;  // [N, depth, height, width, C]

// A window along the depth.
struct DepthWindow {
  int stride = 1, dilation = 1, before = 0, after = 0;
};

// Takes the first of three axes out of a conv's or a pool's parameters.
template <class Params>
DepthWindow take_depth(Params& params) {
  const auto take = [](std::vector<int>& list, int position, int absent) {
    if (list.empty()) return absent;
    const int entry = list[position];
    list.erase(list.begin() + position);
    return entry;
  };
  const int after = take(params.pads, 3, 0);
  return {take(params.stride, 0, 1), take(params.dilation, 0, 1), take(params.pads, 0, 0), after};
}

// The planes of a volume, as a batch of pictures.
Value& as_pictures(const Builder& builder, Value& volume) {
  const Shape& shape = volume.shape();
  return builder.reshape(volume, {shape[0] * shape[1], shape[2], shape[3], shape[4]});
}

Value& planes_of(const Builder& builder, Value& volume, Dim first, Dim count, int step) {
  const Shape& shape = volume.shape();
  return builder.add_or_fold({schema::SliceT{.step = step == 1 ? std::vector<int>() : std::vector{1, step, 1, 1, 1}},
                              {&volume},
                              {0, first, 0, 0, 0, shape[0], count, shape[2], shape[3], shape[4]}});
}

// With constant float weights, and stages that don't depend on the layout of the pixels.
bool is_plain_conv(const Node& node) {
  if (!node.is<schema::Conv>() || node.computation().inputs.size() != 2 || !node.input(1).is_constant()) return false;
  return node.input(1).type.element == ElementType::f32 && node.input(1).shape().count() != 0 &&
         std::ranges::all_of(std::span(node.inputs()).subspan(2), [](const Value* x) { return x->rank() <= 1; });
}

// Each tap along the depth sees planes of its own. Those become the channels of one convolution or, where groups keep
// the channels apart, the inputs of several that are added up.
Rewrite conv_by_planes(Graph& graph, Node& node) {
  if (!is_plain_conv(node) || node.input().rank() != volume_rank) return no_match;
  schema::ConvT params = node.op().get<schema::Conv>();
  const DepthWindow depth = take_depth(params);
  const Builder builder{graph, node.output().name + ".planes", &node};
  Value* x = &node.input();
  if (depth.before != 0 || depth.after != 0)
    x = &builder.add({schema::PadT{}, {x, &builder.scalar(0)}, {0, depth.before, 0, 0, 0, 0, depth.after, 0, 0, 0}});

  Value& weights = node.input(1);
  const Shape kernel = weights.shape();
  std::vector<Value*> planes, filters;
  for (int64_t tap = 0; tap < kernel[1].upper(); ++tap) {
    planes.push_back(&planes_of(builder, *x, tap * depth.dilation, node.output().shape()[1], depth.stride));
    filters.push_back(&planes_of(builder, weights, tap, 1, 1));
  }
  if (params.groups == 1) {
    planes = {&builder.add({schema::ConcatT{.axis = 4}, planes})};
    filters = {&builder.add_or_fold({schema::ConcatT{.axis = 4}, filters})};
  }

  Value* sum = nullptr;
  for (size_t i = 0; i < planes.size(); ++i) {
    Computation conv{params, {&as_pictures(builder, *planes[i]), &as_pictures(builder, *filters[i])}};
    if (sum != nullptr) conv.stages = {{Function::add, {sum}}};
    if (i + 1 == planes.size()) conv.stages.insert(conv.stages.end(), node.stages().begin(), node.stages().end());
    sum = &builder.add(std::move(conv));
  }
  succeed(graph, node.output(), builder.reshape(*sum, node.output().shape()));
  return done;
}

// Maxima and averages of a box can be taken one axis after another: in each plane, and then along the depth.
Rewrite pool_by_planes(Graph& graph, Node& node) {
  if (!node.is<schema::Pool>() || node.input().rank() != volume_rank) return no_match;
  schema::PoolT flat = node.op().get<schema::Pool>(), deep = flat;
  const DepthWindow depth = take_depth(flat);
  flat.window.erase(flat.window.begin());
  deep.window = {deep.window[0], 1};
  deep.stride = {depth.stride, 1};
  deep.dilation = {depth.dilation, 1};
  deep.pads = {depth.before, 0, depth.after, 0};

  const Builder builder{graph, node.output().name + ".planes", &node};
  const Shape from = node.input().shape(), to = node.output().shape();
  Value& planes = builder.add({flat, {&as_pictures(builder, node.input())}});
  Value& result = builder.add({deep, {&builder.reshape(planes, {from[0], from[1], to[2] * to[3], to[4]})}});
  succeed(graph, node.output(), builder.reshape(result, to));
  return done;
}

// Groups of one input and a few outputs, as a transposed depthwise convolution has, would each fill a fraction of a
// vector. With each input repeated for its outputs, the layer is depthwise.
Rewrite repeat_channels(Graph& graph, Node& node) {
  if (!is_plain_conv(node) || node.input().rank() >= volume_rank || node.input(1).shape().back() != 1) return no_match;
  schema::ConvT params = node.op().get<schema::Conv>();
  const int64_t outputs = node.input(1).shape()[0].upper(), repeats = outputs / params.groups;
  if (params.groups == 1 || repeats == 1 || repeats >= kernels::panel_columns) return no_match;

  const Builder builder{graph, node.output().name + ".repeated", &node};
  Shape shape = node.input().shape();
  shape.push_back(1);
  Value& column = builder.reshape(node.input(), shape);
  shape[shape.rank() - 1] = repeats;
  Value& repeated = builder.add({schema::BroadcastT{}, {&column}, {shape.begin(), shape.end()}});
  shape = node.input().shape();
  shape[shape.rank() - 1] = outputs;

  params.groups = static_cast<int>(outputs);
  Computation depthwise = node.computation();
  depthwise.op = std::move(params);
  depthwise.inputs[0] = &builder.reshape(repeated, shape);
  graph.update(node, std::move(depthwise));
  return done;
}

}  // namespace

void reshape_windows(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"3-D convolution by planes", conv_by_planes},
               {"3-D pooling by planes", pool_by_planes},
               {"channel multiplier", repeat_channels}},
              context);
  graph.erase_unused();  // the filters' parts
}

}  // namespace nopal
