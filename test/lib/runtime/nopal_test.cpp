#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "lib/support/error.h"
#include "lib/support/files.h"
#include "test/lib/runtime/handles.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

// The arguments of a run of sample_bundle().
struct SampleRun {
  explicit SampleRun(int64_t batch) : arrays(drawn_inputs(graph, batch)) {
    for (size_t i = 0; i < 2; ++i) {
      inputs[i] = {sizeof(nopal_input), arrays[i].bytes.data(), arrays[i].bytes.size(), arrays[i].shape.data(),
                   static_cast<int32_t>(arrays[i].shape.size())};
      outputs[i] = {sizeof(nopal_output), buffers[i].data(), sizeof buffers[i]};
    }
  }

  nopal_status run(const Handles& handles) {
    return nopal_session_run(handles.session, inputs.data(), 2, outputs.data(), 2);
  }

  bool is_right() const {
    const std::vector<Array> expected = interpret(graph, arrays);
    return std::ranges::equal(expected, outputs, [](const Array& array, const nopal_output& output) {
      return std::ranges::equal(array.shape, std::span(output.shape, output.rank)) &&
             array.bytes.text() == std::string_view(static_cast<const char*>(output.data), output.bytes);
    });
  }

  Graph graph = parse_graph(every_primitive);
  std::vector<Array> arrays;
  std::array<std::array<float, 512>, 2> buffers{};
  std::array<nopal_input, 2> inputs{};
  std::array<nopal_output, 2> outputs{};
};

TEST_CASE("The C API describes a model") {
  const std::string bundle = sample_bundle();
  const Handles handles(bundle);
  REQUIRE(handles.status == NOPAL_OK);
  const nopal_model_info& info = *nopal_model_get_info(handles.model);
  CHECK(std::string(info.plan) == "reference");
  CHECK_THAT(info.fallback_reason, ContainsSubstring("future") && ContainsSubstring("this CPU lacks imaginary"));
  CHECK(std::string(info.preprocessing) == "{}");
  CHECK(info.step_count == 11);

  const nopal_port& conv = *nopal_model_output(handles.model, 1);
  CHECK(std::string(conv.name) == "conv");
  CHECK(std::vector(conv.min_shape, conv.min_shape + conv.rank) == std::vector<int64_t>{1, 6, 6, 4});
  CHECK(std::vector(conv.max_shape, conv.max_shape + conv.rank) == std::vector<int64_t>{3, 6, 6, 4});
  CHECK(conv.max_bytes == sizeof(float) * 3 * 6 * 6 * 4);
  CHECK(nopal_model_input(handles.model, 2) == nullptr);
  CHECK(std::string(nopal_model_step(handles.model, 2)->primitive) == "Conv");
  CHECK(std::string(nopal_model_metadata(handles.model, 0)->key) == "licence");
  CHECK(std::string(nopal_model_provenance(handles.model, 0)->value) == "int8");
  CHECK(nopal_model_metadata(handles.model, 1) == nullptr);

  const Handles asked(bundle, {.backend = NOPAL_BACKEND_REFERENCE});
  CHECK(nopal_model_get_info(asked.model)->fallback_reason == nullptr);
}

TEST_CASE("The C API runs a bundle from memory at any address") {
  const size_t shift = GENERATE(0, 1, 4, 8);
  const std::string memory = std::string(shift, ' ') + sample_bundle();
  const Handles handles(std::string_view(memory).substr(shift), {.verify_weights = true});
  REQUIRE(handles.status == NOPAL_OK);
  SampleRun sample(2);
  CHECK(sample.run(handles) == NOPAL_OK);
  CHECK(sample.is_right());
}

TEST_CASE("The C API refuses wrong arguments, and then still works") {
  const std::string bundle = sample_bundle();
  const Handles handles(bundle);
  SampleRun sample(2);
  const auto refuses = [&](nopal_status status, const std::string& words) {
    CHECK(sample.run(handles) == status);
    CHECK_THAT(nopal_error_message(), ContainsSubstring(words));
  };
  SECTION("a short input") {
    sample.inputs[1].bytes = 4;
    refuses(NOPAL_BAD_INPUT, "input 'gain' has 4 bytes, but 2x1 of f32 takes 8");
  }
  SECTION("an impossible rank") {
    sample.inputs[0].rank = -1;
    refuses(NOPAL_BAD_INPUT, "input 'x' has -1 axes");
  }
  SECTION("no shape, which means the largest") {
    sample.inputs[0].shape = sample.inputs[1].shape = nullptr;
    refuses(NOPAL_BAD_INPUT, "3x2x6x6");
  }
  SECTION("a small output") {
    sample.outputs[0].capacity = 39;
    refuses(NOPAL_BAD_ARGUMENT, "'scores' takes 40 bytes");
  }
  SECTION("no struct size") {
    sample.outputs[1].struct_size = 0;
    refuses(NOPAL_BAD_ARGUMENT, "sizeof(nopal_output)");
  }
  SECTION("null pointers and wrong counts") {
    nopal_session* session = handles.session;
    CHECK(nopal_session_create(nullptr, nullptr, &session) == NOPAL_BAD_ARGUMENT);
    CHECK(session == nullptr);
    CHECK(nopal_model_load_file(nullptr, nullptr, nullptr) == NOPAL_BAD_ARGUMENT);
    CHECK(nopal_session_run(handles.session, nullptr, 2, nullptr, 2) == NOPAL_BAD_ARGUMENT);
    CHECK(nopal_session_run(handles.session, sample.inputs.data(), 1, sample.outputs.data(), 2) == NOPAL_BAD_ARGUMENT);
  }
  SampleRun right(3);
  CHECK(right.run(handles) == NOPAL_OK);
  CHECK(right.is_right());
}

TEST_CASE("A caller's structs may be newer, until it uses what is new") {
  struct NewerInput {
    nopal_input known;
    int64_t added;
  };
  const std::string bundle = sample_bundle();
  const Handles handles(bundle);
  SampleRun sample(1);
  std::array<NewerInput, 2> newer = {{{sample.inputs[0], 0}, {sample.inputs[1], 0}}};
  for (NewerInput& input : newer) input.known.struct_size = sizeof input;
  CHECK(nopal_session_run(handles.session, &newer[0].known, 2, sample.outputs.data(), 2) == NOPAL_OK);
  CHECK(sample.is_right());
  newer[1].added = 1;
  CHECK(nopal_session_run(handles.session, &newer[0].known, 2, sample.outputs.data(), 2) == NOPAL_BAD_ARGUMENT);
}

TEST_CASE("The C API gives the validation inputs, and times steps") {
  const std::string bundle = sample_bundle();
  const Handles handles(bundle);
  SampleRun sample(2);
  std::array<float, 2> gain{};
  nopal_output drawn{sizeof drawn, gain.data(), sizeof gain};
  REQUIRE(nopal_model_validation_input(handles.model, 1, &drawn) == NOPAL_OK);
  CHECK(std::ranges::equal(gain, sample.arrays[1].values<float>()));

  std::array<uint64_t, 11> nanoseconds{};
  CHECK(nopal_session_profile(handles.session, nanoseconds.data(), 10) == NOPAL_BAD_ARGUMENT);
  REQUIRE(nopal_session_profile(handles.session, nanoseconds.data(), 11) == NOPAL_OK);
  REQUIRE(sample.run(handles) == NOPAL_OK);
  CHECK(nanoseconds[2] > 0);
}

TEST_CASE("A C program runs a bundle from a file") {
  const Graph graph = parse_graph("input %x: f32[2]\n %y = mul %x, 2\n output %y");
  BundleContents contents = contents_of(graph);
  contents.validation = recorded_run(graph);
  const std::filesystem::path path = std::filesystem::temp_directory_path() / fmt::format("nopal-{}.nopal", ::getpid());
  write_file(path, write_bundle(graph, contents).view());
  CHECK(std::system(fmt::format("'{}' '{}'", NOPAL_RUN_FROM_C, path.string()).c_str()) == 0);
  std::filesystem::remove(path);

  nopal_model* model = nullptr;
  CHECK(nopal_model_load_file(path.c_str(), nullptr, &model) == NOPAL_UNREADABLE_FILE);
  CHECK_THAT(nopal_error_message(), ContainsSubstring("No such file"));
  CHECK(nopal_model_load_file(path.parent_path().c_str(), nullptr, &model) == NOPAL_UNREADABLE_FILE);
  CHECK_THAT(nopal_error_message(), ContainsSubstring("folder"));
}

}  // namespace
}  // namespace nopal::test
