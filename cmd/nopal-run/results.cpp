#include "cmd/nopal-run/results.h"

#include <unistd.h>

#include <set>
#include <system_error>
#include <utility>

#include "lib/support/error.h"
#include "lib/support/files.h"

namespace nopal {
namespace {

namespace fs = std::filesystem;

// A character of several UTF-8 bytes gives one underscore.
std::string stem_of(const std::string& name) {
  std::string stem;
  unsigned char previous = 0;
  for (const unsigned char byte : name) {
    const bool is_kept = (byte >= '0' && byte <= '9') || (byte >= 'A' && byte <= 'Z') || (byte >= 'a' && byte <= 'z');
    const bool continues = (byte & 0xc0) == 0x80 && previous >= 0x80;
    if (!continues) stem += is_kept ? static_cast<char>(byte) : '_';
    previous = byte;
  }
  return stem;
}

std::vector<std::string> file_names_for(std::span<const std::string> outputs) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const std::string& output : outputs) {
    const std::string base = stem_of(output);
    std::string stem = base;
    for (int count = 2; !taken.insert(stem).second; ++count) stem = fmt::format("{}_{}", base, count);
    names.push_back(stem + ".raw");
  }
  return names;
}

std::string folder_of_sample(size_t sample) { return fmt::format("Result_{}", sample); }

}  // namespace

ResultFolder::ResultFolder(fs::path folder, std::span<const std::string> output_names)
    : folder_(std::move(folder)),
      waiting_(folder_ / fmt::format(".nopal-{}.partial", ::getpid())),
      file_names_(file_names_for(output_names)) {
  std::error_code ignored;
  is_new_ = !fs::exists(folder_, ignored);
  make_folder(folder_);
  make_folder(waiting_);
}

ResultFolder::~ResultFolder() {
  std::error_code ignored;
  fs::remove_all(waiting_, ignored);
  if (is_new_) fs::remove(folder_, ignored);  // which does nothing once it holds results
}

void ResultFolder::add(std::span<const Array> outputs) {
  const fs::path sample = waiting_ / folder_of_sample(samples_++);
  make_folder(sample);
  for (size_t i = 0; i < outputs.size(); ++i) {
    write_file(sample / file_names_[i], cast(outputs[i], ElementType::f32).bytes.view());
  }
}

void ResultFolder::commit() const {
  for (size_t sample = 0; sample < samples_; ++sample) make_folder(folder_ / folder_of_sample(sample));
  for (size_t sample = 0; sample < samples_; ++sample) {
    for (const std::string& name : file_names_) {
      const fs::path file = fs::path(folder_of_sample(sample)) / name;
      std::error_code failure;
      fs::rename(waiting_ / file, folder_ / file, failure);
      if (failure) {
        throw Error("{}: can't write it: {}", (folder_ / file).string(), failure.message())
            .advise("name another --output_dir");
      }
    }
  }
}

}  // namespace nopal
