#include "formats/data/file_range.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>

#include "lib/support/error.h"
#include "lib/support/files.h"

namespace nopal {

FileRange FileRange::whole(const std::filesystem::path& path) { return {path, 0, read_file(path).size()}; }

FileRange FileRange::temporary(const std::function<void(const ChunkReader&)>& fill) {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr && *variable != 0 ? variable : "/tmp";
  const auto failure = [&] {
    return Error("can't write a temporary file in {}: {}", folder, std::generic_category().message(errno))
        .advise("set TMPDIR to a folder that has room, or save the data uncompressed");
  };
  std::string name = folder + "/nopal-XXXXXX";
  const int descriptor = ::mkstemp(name.data());
  std::FILE* opened = descriptor < 0 ? nullptr : ::fdopen(descriptor, "wb");
  if (opened == nullptr) throw failure();
  ::unlink(name.c_str());

  FileRange range{fmt::format("/dev/fd/{}", descriptor), 0, 0, std::shared_ptr<std::FILE>(opened, std::fclose)};
  fill([&](std::span<const std::byte> chunk) {
    if (std::fwrite(chunk.data(), 1, chunk.size(), opened) != chunk.size()) throw failure();
    range.size += chunk.size();
  });
  if (std::fflush(opened) != 0) throw failure();
  return range;
}

Bytes FileRange::map() const {
  const Bytes file = read_file(path);
  if (file.size() < offset + size) throw Error("the file shrank while it was being read").advise("try again");
  return file.slice(offset, size);
}

void FileRange::for_each_chunk(const ChunkReader& read) const {
  constexpr size_t chunk = size_t{4} << 20;
  for (size_t done = 0; done < size; done += chunk) read(map().slice(done, std::min(chunk, size - done)).view());
}

}  // namespace nopal
