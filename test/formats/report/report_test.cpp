#include "formats/report/report.h"

#include <nlohmann/json.hpp>

#include "lib/support/error.h"
#include "test/support/catch.h"

namespace nopal {
namespace {

Comparison classifier_comparison() {
  return {.samples = 1000,
          .plan = "armv8-a",
          .outputs = {{"logits", "f32", 31.25, 0.5}},
          .scores = "logits",
          .class_count = 10,
          .agreement = Share{980, 1000},
          .float_accuracy = Accuracy{{703, 1000}, {900, 1000}},
          .bundle_accuracy = Accuracy{{700, 1000}, {901, 1000}}};
}

}  // namespace

TEST_CASE("the gate is on top-1 with labels, and a drop of just the limit passes") {
  CHECK(judge(classifier_comparison(), 0.3).passed());
  CHECK_FALSE(judge(classifier_comparison(), 0.29).passed());
}

TEST_CASE("the gate is on agreement without labels") {
  Comparison comparison = classifier_comparison();
  comparison.float_accuracy = comparison.bundle_accuracy = std::nullopt;
  CHECK(judge(comparison, 2).passed());
  CHECK_FALSE(judge(comparison, 1.9).passed());
  comparison.outputs[0].not_finite = 1;
  CHECK_FALSE(judge(comparison, 100).passed());
  comparison.agreement.reset();
  CHECK_THROWS_AS(judge(comparison, 1), Error);
}

TEST_CASE("the text report") {
  Report report{
      "m.onnx", "m.nopal", "val", "labels.txt", classifier_comparison(), judge(classifier_comparison(), 0.25)};
  report.comparison.layers = {{"a\nb", "u8", sqnr_limit_db}, {"c", "f32", -sqnr_limit_db, 0, 2}};
  CHECK(to_text(report) == R"(m.nopal (plan armv8-a) against m.onnx
1000 samples of val, labelled by labels.txt

              float   bundle  change
top-1        70.30%   70.00%   -0.30
top-5        90.00%   90.10%   +0.10
agreement    98.00%  (980 of 1000 have the same top class in 'logits')

      SQNR  max error  type  output
   31.2 dB        0.5  f32   logits

      SQNR  max error  type  layer
 identical          0  u8    a\x0ab
not finite          0  f32   c

FAIL: top-1 fell by 0.30 points, and --max-drop is 0.25
)");
}

TEST_CASE("of many layers, the text shows the worst and the JSON all") {
  Report report{.comparison = classifier_comparison()};
  for (int i = 0; i < 40; ++i)
    report.comparison.layers.push_back({fmt::format("<{}>", i), "u8", i % 4 == 0 ? 10.0 : 30.0, 1});
  const std::string text = to_text(report);
  for (int i = 0; i < 40; ++i) CHECK((text.find(fmt::format("<{}>", i)) != std::string::npos) == (i % 4 == 0));
  CHECK(nlohmann::json::parse(to_json(report))["layers"].size() == 40);
}

TEST_CASE("the JSON is valid whatever the names") {
  const auto json = nlohmann::json::parse(to_json({.model = "caf\xe9 \"1\"\n", .comparison = classifier_comparison()}));
  CHECK(json["model"] == "caf\ufffd \"1\"\n");
  CHECK(json["top1"]["bundle"]["percent"] == 70);
  CHECK(json["top5"]["float"]["hits"] == 900);
  CHECK(json["gate"].is_null());
}

}  // namespace nopal
