#include "worker/comm/shared_pages.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>

#include "absl/memory/memory.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"

namespace baton::comm {
namespace {

std::string NameOf(int64_t token) { return absl::StrCat("baton-", absl::Hex(token)); }

std::string PathOf(const SharedPages::Address& address) {
  return absl::StrCat("/proc/", address.process, "/fd/", address.descriptor);
}

// On another machine, or once the creator has gone, the same numbers may name some other file.
bool Exists(const SharedPages::Address& address) {
  std::error_code ignored;
  return std::filesystem::read_symlink(PathOf(address), ignored).string() ==
         absl::StrCat("/memfd:", NameOf(address.token), " (deleted)");
}

}  // namespace

std::unique_ptr<SharedPages> SharedPages::Create(size_t bytes) {
  const auto token = static_cast<int64_t>(absl::Uniform<uint64_t>(absl::BitGen()));
  OwnedFd file(memfd_create(NameOf(token).c_str(), MFD_CLOEXEC));
  if (!file.is_open() || ftruncate(file.get(), static_cast<off_t>(kHeaderBytes + bytes)) != 0) {
    return nullptr;
  }
  const Address address = {getpid(), file.get(), token};
  return Map(std::move(file), address, bytes, PROT_READ | PROT_WRITE);
}

std::unique_ptr<SharedPages> SharedPages::Open(const Address& address, size_t bytes) {
  if (!Exists(address)) return nullptr;
  OwnedFd file(open(PathOf(address).c_str(), O_RDONLY | O_CLOEXEC));
  return file.is_open() ? Map(std::move(file), address, bytes, PROT_READ) : nullptr;
}

std::unique_ptr<SharedPages> SharedPages::Map(OwnedFd descriptor, const Address& address,
                                              size_t bytes, int access) {
  void* data = mmap(nullptr, kHeaderBytes + bytes, access, MAP_SHARED, descriptor.get(), 0);
  if (data == MAP_FAILED) return nullptr;
  return absl::WrapUnique(
      new SharedPages(static_cast<char*>(data), bytes, address, std::move(descriptor)));
}

SharedPages::~SharedPages() { munmap(data_, kHeaderBytes + bytes_); }

void SharedPages::Raise(Counter counter) const {
  ++std::atomic_ref(*Place(counter));
  syscall(SYS_futex, Place(counter), FUTEX_WAKE, INT_MAX);
}

// std::atomic's wait does not reach across processes.
void SharedPages::Await(Counter counter, uint32_t count) const {
  constexpr timespec kBetweenLooks = {.tv_sec = 0, .tv_nsec = 50'000'000};
  for (bool gone = false;;) {
    const uint32_t seen = std::atomic_ref(*Place(counter));
    if (static_cast<int32_t>(seen - count) >= 0) return;
    if (gone) throw std::runtime_error("a peer on this machine has gone");
    gone = syscall(SYS_futex, Place(counter), FUTEX_WAIT, seen, &kBetweenLooks) != 0 &&
           !Exists(address_);
  }
}

}  // namespace baton::comm
