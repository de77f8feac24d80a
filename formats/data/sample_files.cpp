#include "formats/data/sample_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "formats/data/input_list.h"
#include "formats/data/npy.h"
#include "formats/data/picture.h"
#include "formats/data/text_lines.h"
#include "formats/data/wav.h"
#include "lib/support/error.h"
#include "lib/support/files.h"

namespace nopal {
namespace {

bool is_named_as_sample(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return has_picture_extension(path) || extension == ".npy" || extension == ".npz" || extension == ".wav" ||
         has_tensor_extension(path);
}

std::string first_few(std::span<const std::string> names) {
  constexpr size_t most = 3;
  return fmt::format("{}{}", fmt::join(names.first(std::min(names.size(), most)), ", "),
                     names.size() > most ? ", ..." : "");
}

struct FolderWalk {
  std::filesystem::path root;
  std::map<FileKind, std::vector<std::string>> found;
  std::vector<std::filesystem::path> ancestors;  // resolved, since a link may lead back to one

  void visit_folder(const std::filesystem::path& folder, const std::string& prefix) {
    const std::filesystem::path resolved = std::filesystem::canonical(folder);
    if (std::ranges::count(ancestors, resolved) > 0) return;
    ancestors.push_back(resolved);
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder))
      names.push_back(entry.path().filename().string());
    std::ranges::sort(names);  // so that the same file is the first to fail
    for (const std::string& name : names) visit(folder / name, prefix + name);
    ancestors.pop_back();
  }

  void visit(const std::filesystem::path& path, const std::string& name) {
    std::error_code ignored;
    const auto status = std::filesystem::status(path, ignored);
    const bool hidden = path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
    if (!hidden && is_directory(status)) return visit_folder(path, name + '/');
    // A dangling link that is named as a sample is an error, which reading it gives.
    const bool is_candidate = is_regular_file(status) || (!exists(status) && is_named_as_sample(path));
    found[!hidden && is_candidate ? kind_of_file(path) : FileKind::other].push_back(name);
  }

  std::vector<std::string> skipped() {
    std::vector<std::string> notes;
    if (const auto& pictures = found[FileKind::unreadable_picture]; !pictures.empty()) {
      notes.push_back(fmt::format("skipped {} picture{} that Nopal can't read: {} ({} is {}; JPEG and PNG are read)",
                                  pictures.size(), pictures.size() == 1 ? "" : "s", first_few(pictures), pictures[0],
                                  picture_format(read_file(root / pictures[0]).text())));
    }
    if (const auto& strays = found[FileKind::other]; !strays.empty()) {
      notes.push_back(
          fmt::format("skipped {} stray file{}: {}", strays.size(), strays.size() == 1 ? "" : "s", first_few(strays)));
    }
    return notes;
  }
};

}  // namespace

bool has_tensor_extension(const std::filesystem::path& path) { return lower_case(path.extension().string()) == ".pb"; }

FileKind kind_of_file(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  if (is_npy(file)) return FileKind::npy;
  if (is_wav(file)) return FileKind::wav;
  if (has_tensor_extension(path)) return FileKind::onnx_tensor;
  const std::string_view format = picture_format(file.text());
  if (!format.empty()) return can_decode(format) ? FileKind::picture : FileKind::unreadable_picture;
  if (!is_named_as_sample(path)) return FileKind::other;  // many a stray file is a zip archive
  if (file.text().starts_with("PK")) return FileKind::npz;

  if (file.text().starts_with("version https://git-lfs")) {
    throw Error("{}: it is a Git LFS pointer, not the file itself", path.string()).advise("run 'git lfs pull'");
  }
  if (file.size() == 0) throw Error("{}: the file is empty", path.string()).advise("replace it, or remove it");
  throw Error("{}: its contents are not those of a {} file", path.string(), path.extension().string())
      .advise("replace it, or remove it");
}

SampleFiles find_sample_files(const std::filesystem::path& folder) {
  FolderWalk walk{folder};
  try {
    walk.visit_folder(folder, "");
  } catch (const std::filesystem::filesystem_error& failure) {
    throw Error("{}: can't read the folder: {}", (failure.path1().empty() ? folder : failure.path1()).string(),
                failure.code().message())
        .advise("check that you may read it");
  }
  SampleFiles files;
  for (const FileKind kind : {FileKind::picture, FileKind::npy, FileKind::npz, FileKind::onnx_tensor, FileKind::wav}) {
    if (walk.found[kind].empty()) continue;
    if (!files.names.empty()) {
      throw Error("{}: the folder mixes kinds of samples, such as {} and {}", folder.string(), files.names[0],
                  walk.found[kind][0])
          .advise("keep one kind in it: pictures, WAV, .npy, .npz or .pb files");
    }
    files = {kind, std::move(walk.found[kind])};
  }
  for (const std::string& note : walk.skipped()) files.warnings.push_back(fmt::format("{}: {}", folder.string(), note));
  if (files.names.empty()) {
    const std::vector<std::string> notes = walk.skipped();
    throw Error("{}: the folder {}{}", folder.string(), notes.empty() ? "is empty" : "has no samples; ",
                fmt::join(notes, "; "))
        .advise("put JPEG, PNG, WAV, .npy, .npz or .pb files in it; raw float32 files need an input list");
  }
  std::ranges::sort(files.names);
  return files;
}

}  // namespace nopal
