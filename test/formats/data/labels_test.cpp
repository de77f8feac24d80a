#include "formats/data/labels.h"

#include "test/formats/data/fixtures.h"
#include "test/support/catch.h"

namespace nopal {
namespace {

using Classes = std::vector<int64_t>;

struct LabelFixture {
  DataFolder folder;

  Dataset files(const std::vector<std::string>& names) const {
    for (const std::string& name : names) folder.save("val/" + name, counting({1}));
    return {folder.path() / "val", {fixed_input("x", {1})}};
  }
  Dataset stack() const { return {folder.save("stack.npy", counting({2, 1})), {fixed_input("x", {1})}}; }

  Classes read(std::string_view text, const Dataset& data) const {
    return read_labels(folder.write("labels", text), data).classes;
  }
  std::string refusal(std::string_view text, const Dataset& data) const {
    return refusal_of([&] { read(text, data); });
  }
};

}  // namespace

TEST_CASE_METHOD(LabelFixture, "labels are read however they were saved") {
  const auto text = GENERATE(as<std::string>(), "a 1.npy 3\nb.npy 0", "b.npy 0\nunused.npy 9\na 1.npy   3\nb.npy 0\n",
                             "\xef\xbb\xbf"
                             "file,class\r\n\r\n\"a 1.npy\",\"3\"\r\n,\r\nb.npy, 0\r\n",
                             "sep=;\nMy labels;\na 1.npy;3,0\nb.npy;0,0", "a 1.npy\t3.0\rb.npy\t0.000e+00",
                             ",file,class,name\n0,a 1.npy,3,cat\n1,b.npy,0,dog", "3,a 1.npy\n0,b.npy",
                             "C:\\data\\val\\a 1.npy 3\n./b.npy 0", "train/b.npy 7\nval/b.npy 0\nval/a 1.npy 3",
                             "a 1.jpg 3\nb 0", "file class\na 1.npy 3\nfile class\n# a note 7\nb.npy 0");
  CAPTURE(text);
  CHECK(read(text, files({"a 1.npy", "b.npy"})) == Classes{3, 0});
}

TEST_CASE_METHOD(LabelFixture, "a stack's labels go by order or by index") {
  CHECK(read(GENERATE("4\n2\n", "label\r\n4.0\r\n2.0", "1 2\n0 4", ",label\n0,4\n1,2"), stack()) == Classes{4, 2});
  CHECK(read(to_npy(Array::of<uint8_t>({2, 1}, {4, 2})), stack()) == Classes{4, 2});
}

TEST_CASE_METHOD(LabelFixture, "a list's labels go by order or by name") {
  files({"a.npy", "b.npy"});
  const Dataset data(folder.write("list", "val/b.npy\nval/a.npy\nval/b.npy"), {fixed_input("x", {1})});
  CHECK(read(GENERATE("a.npy 1\nb.npy 2", "elsewhere/a.npy 1\nval/b.npy 2", "2\n1\n2"), data) == Classes{2, 1, 2});
}

TEST_CASE_METHOD(LabelFixture, "doubtful labels are refused") {
  const Dataset data = files({"cat/0.npy", "dog/0.npy"});
  CHECK(read("dog/0.npy 1\ncat/0.npy 0", data) == Classes{0, 1});
  CHECK_THAT(refusal("cat/0.npy 1", data), ContainsSubstring("'dog/0.npy' has no label"));
  CHECK_THAT(refusal("0.npy 1", data), ContainsSubstring("could be cat/0.npy or dog/0.npy"));
  CHECK_THAT(refusal("cat/0.npy 1\ndog/0.npy 1\ncat/0.npy 2", data),
             ContainsSubstring("class 1 on line 1, but 2 on line 3"));
  CHECK_THAT(refusal("cat/0.npy 1\ndog/0.npy 1.5", data),
             ContainsSubstring("line 2: 'dog/0.npy 1.5' is not FILE CLASS"));
  CHECK_THAT(refusal("cat/0.npy 1\ndog/0.npy,1,2", data), ContainsSubstring("line 2"));
  CHECK_THAT(refusal("cat/0.npy 1\ndog/0.npy 1 2", data), ContainsSubstring("has no label"));
  CHECK_THAT(refusal("cat/0.npy cat\ndog/0.npy dog", data), ContainsSubstring("whole number"));
  CHECK_THAT(refusal("cat/0.npy n/a\ndog/0.npy 1", data), ContainsSubstring("line 1, 'cat/0.npy n/a', has no class"));
  CHECK_THAT(refusal("0\n1", data), ContainsSubstring("no order"));
  CHECK_THAT(refusal("", data), ContainsSubstring("empty"));
  CHECK_THAT(refusal("1\n2\n3", stack()), ContainsSubstring("it has 3 classes"));
  CHECK_THAT(refusal("1 5\n2 5", stack()), ContainsSubstring("'0' has no label"));
  CHECK_THAT(refusal(to_npy(counting({2, 4})), stack()), ContainsSubstring("argmax"));
  for (const int64_t label : {-1, 10}) {
    CHECK_THAT(refusal_of([&] { expect_classes_below({"labels", {9, label}}, data, 10); }),
               ContainsSubstring(fmt::format("'dog/0.npy' has class {}", label)));
  }
}

TEST_CASE_METHOD(LabelFixture, "folders are classes") {
  const auto classes = [](const Dataset& data, int64_t count) {
    return labels_from_folders(data, count).value_or(Labels{}).classes;
  };
  SECTION("by their numbers") { CHECK(classes(files({"10/a.npy", "2/a.npy"}), 1000) == Classes{10, 2}); }
  SECTION("by their order, if none is missing") {
    const Dataset data = files({"cat/a.npy", "cat/old/b.npy", "cat-like/a.npy"});
    CHECK(classes(data, 2) == Classes{1, 0, 0});
    CHECK(classes(data, 3).empty());
  }
  SECTION("but not beside loose files") { CHECK(classes(files({"0/a.npy", "b.npy"}), 2).empty()); }
}

}  // namespace nopal
