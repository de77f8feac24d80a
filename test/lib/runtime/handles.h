// The C API's handles, owned, and bundles edited behind its back.
#pragma once

#include <cstring>
#include <string>

#include "lib/runtime/nopal.h"
#include "test/support/bundles.h"

namespace nopal::test {

// A model and a session, as far as they could be made.
struct Handles {
  explicit Handles(std::string_view bytes, nopal_model_options options = {}) {
    options.struct_size = sizeof options;
    status = nopal_model_load_memory(bytes.data(), bytes.size(), &options, &model);
    if (status == NOPAL_OK) status = nopal_session_create(model, nullptr, &session);
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    nopal_session_free(session);
    nopal_model_free(model);
  }

  nopal_model* model = nullptr;
  nopal_session* session = nullptr;
  nopal_status status;
};

// Of every_primitive, with validation data, packed weights and a plan that has a binding.
inline std::string sample_bundle() {
  Graph graph = parse_graph(every_primitive);
  graph.metadata = {{"licence", "none"}};
  TargetPlan plan = plain_plan(graph, {.name = "future", .features = {"imaginary"}});
  pack_weights_of(plan.graph, node_at(plan.graph, 2), {.block = 4, .depth = 4});
  node_at(plan.graph, 2).binding = Binding{.kernel = "gemm", .routines = {"drive"}, .constants = {Array::scalar(7)}};
  BundleContents contents = contents_of(graph, std::move(plan));
  contents.plans.back() = plain_plan(graph, contents.plans.back().target, 1);
  contents.validation = recorded_run(graph);
  contents.provenance = {{"quant", "int8"}};
  contents.preprocessing = "{}";
  return std::string(write_bundle(graph, contents).text());
}

inline format::Header header_of(const std::string& bundle) {
  format::Header header;
  std::memcpy(static_cast<void*>(&header), bundle.data(), sizeof header);
  return header;
}

// Stores the header with every checksum made right again.
inline void reseal(std::string& bundle, format::Header header) {
  for (format::Section& section : header.sections) {
    if (section.offset > bundle.size()) continue;
    section.checksum =
        hash_of(std::as_bytes(std::span(std::string_view(bundle).substr(section.offset, section.bytes))));
  }
  header.checksum = header.hash_of_fields();
  std::memcpy(bundle.data(), &header, sizeof header);
}

}  // namespace nopal::test
