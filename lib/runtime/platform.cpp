#include "lib/runtime/platform.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cfenv>
#include <cinttypes>
#include <cstring>
#include <ctime>

namespace nopal::runtime {
namespace {

#if defined(__x86_64__)

constexpr uint64_t standard_float_mode = 0x9fc0;  // MXCSR: flush to zero, all traps masked, denormals are zero
uint64_t read_float_mode() { return __builtin_ia32_stmxcsr(); }
void write_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }

#elif defined(__aarch64__)

constexpr uint64_t standard_float_mode = 1 << 24;  // FPCR: flush to zero
uint64_t read_float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

#else

constexpr uint64_t standard_float_mode = FE_TONEAREST;
uint64_t read_float_mode() { return std::fegetround(); }
void write_float_mode(uint64_t mode) { std::fesetround(static_cast<int>(mode)); }

#endif

Status unreadable(const char* cause) { return fail(NOPAL_UNREADABLE_FILE, "can't read it: %s", cause); }

}  // namespace

Status Pages::map(uint64_t bytes, int protection, int flags, int file) {
  release();
  if (bytes == 0) return NOPAL_OK;
  errno = ENOMEM;
  void* address = bytes <= PTRDIFF_MAX ? mmap(nullptr, bytes, protection, MAP_PRIVATE | flags, file, 0) : MAP_FAILED;
  if (address == MAP_FAILED) {
    return fail(NOPAL_OUT_OF_RESOURCES, "can't map %" PRIu64 " bytes: %s", bytes, std::strerror(errno));
  }
  mapping_ = used_ = {static_cast<std::byte*>(address), static_cast<size_t>(bytes)};
  return NOPAL_OK;
}

void Pages::release() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
  mapping_ = used_ = {};
}

Status Pages::map_file(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // or a named pipe would wait for its writer
  if (file < 0) return unreadable(std::strerror(errno));
  struct stat about{};
  const Status status = fstat(file, &about) != 0  ? unreadable(std::strerror(errno))
                        : S_ISDIR(about.st_mode)  ? unreadable("it is a folder")
                        : !S_ISREG(about.st_mode) ? unreadable("only a regular file can be mapped")
                                                  : map(about.st_size, PROT_READ, 0, file);
  close(file);
  return status;
}

// One huge page is faulted in several times faster than the small ones that it replaces, and spares the TLB. It is
// asked for wherever at least half of it would be used.
Status Pages::allocate(uint64_t bytes) {
  constexpr uint64_t huge_page = 2 << 20;
  const uint64_t huge_bytes = (bytes + huge_page / 2) / huge_page * huge_page;
  NOPAL_TRY(
      map(huge_bytes > 0 ? std::max(bytes, huge_bytes) + huge_page : bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1));
  if (huge_bytes == 0) return NOPAL_OK;
  used_ = mapping_.subspan(-reinterpret_cast<uintptr_t>(mapping_.data()) % huge_page, bytes);
#ifdef MADV_HUGEPAGE
  madvise(data(), huge_bytes, MADV_HUGEPAGE);
#endif
  return NOPAL_OK;
}

Status Pages::copy(std::span<const std::byte> bytes) {
  NOPAL_TRY(allocate(bytes.size()));
  std::ranges::copy(bytes, data());
  return NOPAL_OK;
}

Status Pages::make_executable() const {
  if (mprotect(data(), size(), PROT_READ | PROT_EXEC) != 0) {
    return fail(NOPAL_OUT_OF_RESOURCES, "the system refuses to make memory executable: %s", std::strerror(errno));
  }
  __builtin___clear_cache(reinterpret_cast<char*>(data()), reinterpret_cast<char*>(data() + size()));
  return NOPAL_OK;
}

Status Thread::start(void* (*main)(void*), void* argument) {
  const int cause = pthread_create(&handle_, nullptr, main, argument);
  started_ = cause == 0;
  return started_ ? NOPAL_OK : fail(NOPAL_OUT_OF_RESOURCES, "can't start a thread: %s", std::strerror(cause));
}

Thread::~Thread() {
  if (started_) pthread_join(handle_, nullptr);
}

WaitingRoom::~WaitingRoom() {
  pthread_cond_destroy(&changed_);
  pthread_mutex_destroy(&mutex_);
}

void WaitingRoom::sleep_until(FunctionRef<bool()> condition) {
  pthread_mutex_lock(&mutex_);
  while (!condition()) pthread_cond_wait(&changed_, &mutex_);
  pthread_mutex_unlock(&mutex_);
}

void WaitingRoom::wake_all() {
  // Once the lock has been free, whoever saw the condition false is asleep.
  pthread_mutex_lock(&mutex_);
  pthread_mutex_unlock(&mutex_);
  pthread_cond_broadcast(&changed_);
}

void pause_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // `yield` takes no time on most cores
#endif
}

void yield_cpu() { sched_yield(); }

uint64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

StandardFloatMode::StandardFloatMode() : callers_mode_(read_float_mode()) { write_float_mode(standard_float_mode); }
StandardFloatMode::~StandardFloatMode() { write_float_mode(callers_mode_); }

}  // namespace nopal::runtime
