#ifndef BATON_BASE_OWNED_FD_H_
#define BATON_BASE_OWNED_FD_H_

#include <unistd.h>

#include <utility>

namespace baton {

// Closes a file descriptor.
class OwnedFd {
 public:
  explicit OwnedFd(int fd = -1) : fd_(fd) {}
  OwnedFd(OwnedFd&& other) noexcept : fd_(other.Release()) {}
  OwnedFd& operator=(OwnedFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~OwnedFd() { Close(); }

  bool is_open() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }
  void Close() {
    if (is_open()) close(Release());
  }

 private:
  int fd_;
};

}  // namespace baton

#endif  // BATON_BASE_OWNED_FD_H_
