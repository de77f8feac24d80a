// The passes of optimize(), each in the file of its name. pipeline.cpp gives their order.
#pragma once

#include "lib/ir/graph.h"
#include "passes/log.h"

namespace nopal {

void name_parts(Graph& graph, PassLog& log);
void remove_dead_code(Graph& graph, PassLog& log);
void fold_constants(Graph& graph, PassLog& log);
void merge_duplicates(Graph& graph, PassLog& log);
void simplify(Graph& graph, PassLog& log);
void nest_concats(Graph& graph, PassLog& log);

void choose_layout(Graph& graph, PassLog& log);
void relabel_transposes(Graph& graph, PassLog& log);
void sink_reshapes(Graph& graph, PassLog& log);

void fuse_padding(Graph& graph, PassLog& log);
void recognize_activations(Graph& graph, PassLog& log);
void fold_affine(Graph& graph, PassLog& log);
void fuse_epilogues(Graph& graph, PassLog& log);
void fold_scales(Graph& graph, PassLog& log);
void merge_small_groups(Graph& graph, PassLog& log);
void merge_stages(Graph& graph, PassLog& log);

void separate_outputs(Graph& graph, PassLog& log);
void name_tensors(Graph& graph, PassLog& log);

}  // namespace nopal
