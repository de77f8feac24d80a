#include "test/passes/random_graph.h"

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/ir/symbolic.h"

namespace nopal::test {
namespace {

class GraphGenerator {
 public:
  GraphGenerator(uint32_t seed, bool rounds) : random_(seed), rounds_(rounds) {}

  Graph generate() && {
    const Dim batch = below(2) == 0 ? symbolic({"batch", 1, 3}) : Dim(1);
    const Dim width = below(4) == 0 ? symbolic({"width", 2, 4}) : Dim(1 + below(4));
    for (int i = below(2); i >= 0; --i) {
      pictures_.push_back(&graph_.add_input("x" + std::to_string(i), {.shape = {batch, 1 + below(4), 3, width}}));
    }
    for (int i = 0, count = 2 + below(24); i < count; ++i) {
      builder_.name = "t" + std::to_string(i);
      pictures_.push_back(&any_operator(recent_picture()));
    }
    graph_.add_output("y", *pictures_.back());
    for (int i = below(4); i > 0; --i) graph_.add_output("y" + std::to_string(i), *pictures_[below(pictures_.size())]);
    return std::move(graph_);
  }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  Value& recent_picture() {
    return *pictures_[pictures_.size() - 1 - below(std::min<size_t>(pictures_.size(), 1 + below(4)))];
  }

  // One that has the shape of `x`, except perhaps along an axis.
  Value& picture_like(const Value& x, int free_axis = -1) {
    std::vector<Value*> matches = pictures_;
    std::erase_if(matches, [&](const Value* other) {
      Shape shape = other->shape();
      if (free_axis >= 0) shape[free_axis] = x.shape()[free_axis];
      return shape != x.shape();
    });
    return *matches[below(matches.size())];
  }

  Value& constant(const Shape& shape) {
    std::vector<int64_t> sizes;
    for (const Dim dim : shape) sizes.push_back(dim.upper());
    std::vector<float> values(shape.count().upper());
    for (float& value : values) value = static_cast<float>(below(33) - 16) / 32;
    return builder_.constant(Array::of(sizes, values));
  }

  Value& channels_last(Value& x) { return builder_.transpose(x, {0, 2, 3, 1}); }
  Value& channels_first(Value& x) { return builder_.transpose(x, {0, 3, 1, 2}); }

  Value& any_operator(Value& x) {
    switch (below(16)) {
      case 0:
      case 1:
      case 2: return conv(x);
      case 3: return pool(x);
      case 4: return activation(x);
      case 5: return with_constant(x);
      case 6:
      case 7:
        return builder_.apply(x, std::array{Function::add, Function::sub, Function::max}[below(3)], {&picture_like(x)});
      case 8:
      case 9: return x.shape().count().upper() > 400 ? slice(x) : concat(x);
      case 10: return slice(x);
      case 11: return pad(x);
      case 12: return squeeze_excite(x);
      case 13: return rearrange(x);
      case 14: return channels_first(builder_.add({schema::SoftmaxT{}, {&channels_last(x)}}));
      default: return rounds_ ? through_codes(x) : builder_.apply(x, Function::tanh);
    }
  }

  Value& conv(Value& x) {
    const int outputs = below(2) == 0 ? static_cast<int>(x.shape()[1].upper()) : 1 + below(4), pad = below(2);
    Value& weights = constant({outputs, 1 + 2 * pad, 1 + 2 * pad, x.shape()[1]});
    Computation conv{schema::ConvT{.pads = {pad, pad, pad, pad}}, {&channels_last(x), &weights}};
    if (below(2) == 0) conv.stages.push_back({Function::add, {&constant({outputs})}});
    return channels_first(builder_.add(conv));
  }

  Value& pool(Value& x) {
    const schema::PoolT params{.kind = below(2) == 0 ? schema::PoolKind::max : schema::PoolKind::average,
                               .window = {3, 3},
                               .pads = {1, 1, 1, 1},
                               .count_padding = below(2) == 0};
    return channels_first(builder_.add({params, {&channels_last(x)}}));
  }

  Value& activation(Value& x) {
    if (below(2) == 0) return builder_.apply(x, Function::mul, {&builder_.apply(x, Function::sigmoid)});
    return builder_.apply(x, below(2) == 0 ? Function::max : Function::min, {&constant({})});
  }

  Value& with_constant(Value& x) {
    Value& operand = constant(std::array<Shape, 3>{{{}, {x.shape()[1], 1, 1}, {1, 1, x.shape()[2], 1}}}[below(3)]);
    const Function function = std::array{Function::add, Function::sub, Function::mul}[below(3)];
    return below(2) == 0 ? builder_.apply(x, function, {&operand}) : builder_.apply(operand, function, {&x});
  }

  Value& concat(Value& x) {
    const int axis = below(2) == 0 ? 1 : below(4);
    std::vector<Value*> pieces = {&x};
    for (int i = below(3); i > 0; --i) pieces.insert(pieces.begin() + below(2), &picture_like(x, axis));
    return builder_.add({schema::ConcatT{.axis = axis}, pieces});
  }

  Value& slice(Value& x) {
    const int axis = below(4), size = static_cast<int>(x.shape()[axis].lower());
    std::vector<int> steps(4, 1);
    steps[axis] = std::array{1, 1, 1, 2, -1}[below(5)];
    const int start = below(size), room = steps[axis] < 0 ? start + 1 : (size - 1 - start) / steps[axis] + 1;
    std::vector<Dim> dims(4, 0);
    dims.insert(dims.end(), x.shape().begin(), x.shape().end());
    dims[axis] = start;
    dims[4 + axis] = steps[axis] == 1 && below(2) == 0 ? x.shape()[axis] - start : Dim(1 + below(room));
    return builder_.add({schema::SliceT{.step = steps}, {&x}, dims});
  }

  Value& pad(Value& x) {
    const std::vector<Dim> amounts = {0, below(4) / 3, below(2), below(2), 0, 0, below(2), below(2)};
    return builder_.add({schema::PadT{}, {&x, &builder_.scalar(below(4) == 0 ? 1 : 0)}, amounts});
  }

  Value& squeeze_excite(Value& x) {
    const Dim batch = x.shape()[0], channels = x.shape()[1];
    Value& mean = builder_.add({schema::ReduceT{.kind = schema::ReduceKind::mean, .axes = {2, 3}}, {&x}});
    Value& mixed = builder_.add(
        {schema::MatmulT{}, {&builder_.reshape(mean, {batch, channels}), &constant({channels, channels})}});
    Value& gate = builder_.apply(builder_.reshape(mixed, {batch, channels, 1, 1}), Function::sigmoid);
    return builder_.apply(x, Function::mul, {&gate});
  }

  Value& rearrange(Value& x) {
    const Shape& shape = x.shape();
    if (below(3) == 0) return builder_.reshape(x, {shape[0], shape[1], 1, shape[2] * shape[3]});
    if (below(2) == 0 || shape[1].upper() % 2 != 0) return builder_.transpose(x, {0, 2, 1, 3});
    Value& groups = builder_.reshape(x, {shape[0], 2, shape[1] / 2, shape[2], shape[3]});
    return builder_.reshape(builder_.transpose(groups, {0, 2, 1, 3, 4}), shape);
  }

  Value& through_codes(Value& x) {
    const Stage scaling{Function::affine, {&builder_.scalar(32), &builder_.scalar(128)}};
    Value& codes = builder_.add({schema::ElementwiseT{}, {&x}, {}, {scaling}, ElementType::u8});
    Value& other = builder_.add({schema::ElementwiseT{}, {&codes}, {}, {{Function::sqrt}}, ElementType::u8});
    Value& both = builder_.add({schema::ConcatT{.axis = 1 + below(2)}, {below(2) == 0 ? &codes : &other, &other}});
    return builder_.apply(both, Function::affine, {&builder_.scalar(1.0F / 64), &builder_.scalar(-1)});
  }

  std::mt19937 random_;
  bool rounds_;
  Graph graph_;
  Builder builder_{graph_};
  std::vector<Value*> pictures_;
};

}  // namespace

Graph random_graph(uint32_t seed, bool rounds) { return GraphGenerator(seed, rounds).generate(); }

}  // namespace nopal::test
