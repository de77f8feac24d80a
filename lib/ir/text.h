// The graph as text. Parsing what was printed gives the same graph, except for large constants, whose values are left
// out when printing and made up (from their names) when parsing: that is what a test of a pass wants.
//
//   dim batch 1..8
//   input %x: f32[batch, 8, 8, 3]
//   const %w: f32[16, 3, 3, 3]
//   const %bias: f32[2] = [0.5, -1]
//   %y: f32[batch, 3, 3, 16] = conv %x, %w {stride: [2, 2]} | add %bias | clamp 0, 6
//   %z = reshape %y [batch, 144]
//   output %z
//
// A number is an f32 scalar constant. `elementwise %x | add %y` is written `add %x, %y`. A result's type may be left
// out. After a type come `quantized(axis, [scales], [zeros])`, `packed(block, depth, groups, width)` and
// `at(offset, pitch)`; after a node, `@kernel`. Names with other characters than [A-Za-z0-9_./] are in quotes,
// and a name that several values share gets `.1`, `.2`. `state 2` says that the last two outputs are fed back to the
// last two inputs. `#` starts a comment.
#pragma once

#include <string>
#include <string_view>

#include "lib/ir/graph.h"

namespace nopal {

struct PrintOptions {
  bool nodes_only = false;  // no declarations, and no types on results but those stored as codes
  int64_t most_values = 8;  // longer constants and lists of scales are printed without their values
};

std::string to_string(const Graph& graph, const PrintOptions& options = {});
std::string to_string(const Type& type);

// Throws an Error that gives the line.
Graph parse_graph(std::string_view text);

}  // namespace nopal
