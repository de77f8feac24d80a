#include "lib/ir/text.h"
#include "test/formats/onnx/models.h"

namespace nopal::models {
namespace {

std::string text_model() {
  return model(input("ids:0", {"batch", "sequence"}, 7) + input("mask", {"batch", "sequence", "?"}, 10) +
               output("mask"));
}

std::string input_type(const Graph& graph, size_t index) { return to_string(graph.inputs()[index]->type); }

}  // namespace

TEST_CASE("the values of --input-shape and --dim") {
  CHECK(parse_input_shape("input:0:1x3X224,224") == InputShape{"input:0", {1, 3, 224, 224}});
  CHECK(parse_input_shape("rate:scalar") == InputShape{"rate", {}});
  CHECK(parse_dim("p2o.size=1..512") == Symbol{"p2o.size", 1, 512});
  CHECK(parse_dim("batch=8") == Symbol{"batch", 8, 8});
  for (const char* text :
       {"1x3", ":1", "x:", "x:1x", "x:1x-3", "x:1xN", "x:99999999999999999999", "x:1x1x1x1x1x1x1x1x1"}) {
    CHECK_THROWS_WITH(parse_input_shape(text), ContainsSubstring(text));
  }
  for (const char* text : {"n", "=1", "n=", "n=1..", "n=9..1", "n=1-8", "n=-1..4"}) {
    CHECK_THROWS_WITH(parse_dim(text), ContainsSubstring(text));
  }
}

TEST_CASE("an unknown leading size is 1, and the user is told") {
  ImportReport report;
  const Graph graph = imported(text_model(), {.dims = {{"sequence", 1, 9}, {"mask.2", 4, 4}}}, &report);
  CHECK(input_type(graph, 0) == "i64[1, sequence]");
  CHECK(input_type(graph, 1) == "f32[1, sequence, 4]");
  REQUIRE(report.notes.size() == 1);
  CHECK_THAT(report.notes[0], ContainsSubstring("'batch'"));
}

TEST_CASE("a pinned shape gives its symbols to the other inputs") {
  CHECK(input_type(imported(text_model(), {.input_shapes = {{"mask", {2, 5, 3}}}}), 0) == "i64[2, 5]");
}

TEST_CASE("flags that don't fit the model") {
  CHECK_THAT(refusal(text_model()), ContainsSubstring("--input-shape ids:0:1xSIZE"));
  CHECK_THAT(refusal(text_model(), {.input_shapes = {{"msk", {1}}}}), ContainsSubstring("did you mean 'mask'"));
  CHECK_THAT(refusal(text_model(), {.dims = {{"sequense", 1, 2}}}), ContainsSubstring("did you mean 'sequence'"));
  CHECK_THAT(refusal(text_model(), {.input_shapes = {{"mask", {1, 2}}}}),
             ContainsSubstring("[batch, sequence, mask.2]"));
  CHECK_THAT(refusal(text_model(), {{{"mask", {1, 2, 3}}}, {{"batch", 1, 8}}}), ContainsSubstring("disagree"));
  CHECK_THAT(refusal(text_model(), {.dims = {{"batch", 1, 2}, {"batch", 1, 3}}}), ContainsSubstring("twice"));
  CHECK_THAT(refusal(model(input("x", {"2"}) + output("x")), {.input_shapes = {{"x", {3}}}}),
             ContainsSubstring("declares [2]"));
}

TEST_CASE("inputs beyond the limits") {
  CHECK_THAT(refusal(model(input("x", Names(9, "1")) + output("x"))), ContainsSubstring("the limit is 8"));
  CHECK_THAT(refusal(model(input("x", Names(4, "4000000000")) + output("x"))), ContainsSubstring("2^40"));
  CHECK_THAT(refusal(model(input("x", {"1"}, 8) + output("x"))), ContainsSubstring("string"));
}

TEST_CASE("an initializer that is listed as an input is a constant") {
  const Graph graph = imported(model(input("x", {"1"}) + input("w", {"1"}) + floats("w", {1}, {2}) +
                                     node("Mul", {"x", "w"}, {"y"}) + output("y")));
  CHECK(result(graph, {1}, {3}) == Floats{6});
}

}  // namespace nopal::models
