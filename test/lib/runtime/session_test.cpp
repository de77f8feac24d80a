#include <cfenv>
#include <cmath>
#include <limits>

#include "test/support/bundles.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

// A kernel for `mul`, a row a task, which passes every element through both kinds of scratch. Its parameter is the
// factor, so a test can make it wrong. It rejects a NaN.
kernels::Status run_scale(const kernels::Call* call, const kernels::Task* task) {
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const int64_t columns = x.columns();
  float* shared = static_cast<float*>(task->shared_scratch) + task->index * columns;
  if (task->phase == 0) {
    auto* own = static_cast<float*>(task->scratch);
    std::copy_n(static_cast<const float*>(x.data) + task->index * x.pitch(), columns, own);
    std::copy_n(own, columns, shared);
    return std::isnan(*shared) ? kernels::Status::bad_data : kernels::Status::ok;
  }
  float* row = static_cast<float*>(y.data) + task->index * y.pitch();
  for (int64_t i = 0; i < columns; ++i) row[i] = shared[i] * *static_cast<const float*>(call->state);
  return kernels::Status::ok;
}

kernels::Status prepare_scale(const kernels::Call* call, kernels::Schedule* schedule) {
  const Tensor& x = *call->inputs[0];
  std::memcpy(call->state, call->params, sizeof(float));
  *schedule = {.run = reinterpret_cast<kernels::Run>(call->routines[1]),
               .tasks = {x.rows(), 0, x.rows()},
               .scratch_bytes = x.columns() * sizeof(float),
               .shared_scratch_bytes = x.count() * sizeof(float)};
  return kernels::Status::ok;
}

constexpr runtime::LoadOptions linked = {.linked_routine = [](std::string_view name) -> kernels::Routine {
                                           if (name == "prepare")
                                             return reinterpret_cast<kernels::Routine>(prepare_scale);
                                           return name == "run" ? reinterpret_cast<kernels::Routine>(run_scale)
                                                                : nullptr;
                                         },
                                         .has_feature = [](std::string_view name) { return name == "present"; }};

constexpr std::string_view scaled_chain = R"(
  dim batch 0..4
  input %x: f32[batch, 50, 7]
  %a = add %x, 0
  %b = mul %a, 0.5
  %y = sub %b, 0
  output %y
)";

TargetPlan scaling_plan(const Graph& graph, float factor = 0.5F,
                        Target target = {.name = "tuned", .features = {"present"}}) {
  TargetPlan plan = plain_plan(graph, std::move(target), 3);
  node_at(plan.graph, 1).binding = Binding{
      .kernel = "scale", .routines = {"prepare", "run"}, .params = Bytes::own(std::vector{factor}), .state_bytes = 4};
  return plan;
}

TEST_CASE("A session gives the interpreter's bits, at any pitch and as the batch changes") {
  const Graph graph = parse_graph(every_primitive);
  BundleSession session(load(graph, contents_of(graph, plain_plan(graph, {.name = "gaps"}, GENERATE(0, 5)))));
  for (const int64_t batch : {3, 1, 1, 2}) {
    const std::vector<Array> inputs = drawn_inputs(graph, batch, batch);
    CHECK(same_bits(session.run(inputs), interpret(graph, inputs)));
  }
}

TEST_CASE("An output may be an input, a constant or a scalar") {
  const Graph graph =
      parse_graph("input %x: f32[]\n const %c: i64[2] = [3, 4]\n %y = exp %x\n output %x\n output %c\n output %y");
  CHECK(same_bits(BundleSession(load(graph, contents_of(graph))).run(drawn_inputs(graph)),
                  interpret(graph, drawn_inputs(graph))));
}

TEST_CASE("Shapes that the bundle doesn't take are refused by name") {
  const Graph graph = parse_graph(every_primitive);
  BundleSession session(load(graph, contents_of(graph)));
  CHECK_THROWS_WITH(session.run(drawn_inputs(graph, 4)),
                    ContainsSubstring("4x2x6x6, but the bundle takes 'batch' from 1 to 3"));

  std::vector<Array> inputs = {drawn_inputs(graph, 2)[0], drawn_inputs(graph, 3)[1]};
  CHECK_THROWS_WITH(session.run(inputs),
                    ContainsSubstring("input 'gain' has shape 3x1, which makes 'batch' 3, but it is 2"));
  inputs = drawn_inputs(graph);
  inputs[0].shape = {1, 6, 6, 2};
  CHECK_THROWS_WITH(session.run(inputs), ContainsSubstring("1x6x6x2, but the bundle takes (batch)x2x6x6"));
  inputs[0].shape = {72};
  CHECK_THROWS_WITH(session.run(inputs), ContainsSubstring("input 'x' has shape 72"));
}

TEST_CASE("Shape rules are checked again at the actual sizes") {
  const Graph graph = parse_graph("dim n 1..8\n input %x: f32[n]\n %y = slice %x [2, 2]\n output %y");
  BundleSession session(load(graph, contents_of(graph)));
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK_THROWS_WITH(session.run(drawn_inputs(graph, 3)),
                      ContainsSubstring("can't run at these sizes: step 0 (Slice 'y'"));
  }
  CHECK(same_bits(session.run(drawn_inputs(graph, 4)), interpret(graph, drawn_inputs(graph, 4))));
}

TEST_CASE("A kernel gets its phases, parameters, state and scratch on any number of threads") {
  const Graph graph = parse_graph(scaled_chain);
  const Bundle bundle = load(graph, contents_of(graph, scaling_plan(graph)), linked);
  REQUIRE(bundle.plan() == "tuned");
  BundleSession session(bundle, GENERATE(1, 2, 7));
  for (const int64_t batch : {1, 4, 0, 2}) {
    const std::vector<Array> inputs = drawn_inputs(graph, batch);
    CHECK(same_bits(session.run(inputs), interpret(graph, inputs)));
  }
  const std::vector<Array> nan = {Array::of<float>({1, 50, 7}, std::vector(350, std::nanf("")))};
  CHECK_THROWS_WITH(session.run(nan), ContainsSubstring("step 1 (Elementwise 'b', kernel scale): the kernel rejects"));
}

TEST_CASE("The first plan that can run is chosen, or the reasons are given") {
  const Graph graph = parse_graph(scaled_chain);
  const auto plan = [&](const std::string& name, const std::string& feature) {
    return scaling_plan(graph, 0.5F, {.name = name, .features = {"present", feature}});
  };
  const Bundle second =
      load(graph, contents_of(graph, plan("a", "absent"), plan("b", "present"), plan("c", "present")), linked);
  CHECK(second.plan() == "b");
  CHECK(second.fallback_reason().empty());

  const auto reason = [&](const BundleContents& contents, const runtime::LoadOptions& options) {
    const Bundle bundle = load(graph, contents, options);
    CHECK(bundle.plan() == "reference");
    return std::string(bundle.fallback_reason());
  };
  CHECK_THAT(reason(contents_of(graph), {}), ContainsSubstring("no tuned plan"));
  CHECK_THAT(reason(contents_of(graph, plan("a", "absent")), linked),
             ContainsSubstring("for a can't run, as this CPU lacks absent"));
  CHECK_THAT(
      reason(contents_of(graph, plan("a", "present")), {.native_code = false, .has_feature = linked.has_feature}),
      ContainsSubstring("native code is switched off"));

  BundleContents codeless = contents_of(graph, plan("a", "present"));
  codeless.code_of = [](std::string_view) { return std::span<const std::byte>(); };
  CHECK(load(graph, codeless, linked).plan() == "a");
  CHECK_THAT(reason(codeless, {.has_feature = linked.has_feature}), ContainsSubstring("leaves out prepare"));
}

TEST_CASE("A run rounds to nearest and flushes subnormals on every thread, and restores the caller's mode") {
  const Graph graph = parse_graph(scaled_chain);
  BundleSession session(load(graph, contents_of(graph, scaling_plan(graph, 0.3F)), linked), 3);
  const std::vector<Array> inputs = drawn_inputs(graph, 4), nearest = session.run(inputs);

  std::fesetround(FE_UPWARD);
  const std::vector<Array> results = session.run(inputs);
  volatile float one = 1, smallest = std::numeric_limits<float>::min();
  const volatile float rounded_up = one + smallest, subnormal = smallest / 2;
  std::fesetround(FE_TONEAREST);
  CHECK(same_bits(results, nearest));
  CHECK(rounded_up > 1);
  CHECK(subnormal > 0);

  const std::vector<Array> tiny = {Array::of<float>({4, 50, 7}, std::vector(1400, std::numeric_limits<float>::min()))};
  const Array flushed = session.run(tiny)[0];
  CHECK(std::ranges::count(flushed.values<float>(), 0.0F) == 1400);
}

TEST_CASE("Validation names the first step that differs") {
  const Graph graph = parse_graph(scaled_chain);
  const auto difference = [&](float factor, float tolerance) {
    BundleContents contents = contents_of(graph, scaling_plan(graph, factor));
    contents.validation = recorded_run(graph, tolerance);
    return BundleSession(load(graph, contents, linked), 2).first_difference().value_or("none");
  };
  const auto names_the_kernel = ContainsSubstring("step 1 (Elementwise 'b', kernel scale) is the first to differ");
  const float nearly = std::nextafter(0.5F, 1.0F);
  CHECK(difference(0.5F, 0) == "none");
  CHECK_THAT(difference(nearly, 0), names_the_kernel);
  CHECK(difference(nearly, 1e-3F) == "none");
  CHECK_THAT(difference(0.51F, 1e-3F), names_the_kernel);
  CHECK_THAT(difference(-0.5F, 1e-3F), names_the_kernel);
  CHECK_THROWS_WITH(BundleSession(load(graph, contents_of(graph))).first_difference(),
                    ContainsSubstring("no validation data"));
}

}  // namespace
}  // namespace nopal::test
