#ifndef BATON_WORKER_COMM_SHARED_PAGES_H_
#define BATON_WORKER_COMM_SHARED_PAGES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/owned_fd.h"

namespace baton::comm {

// Memory that one process writes and others of the same user on the same machine read. It is in no
// file system, so it needs no room in /dev/shm, and a crash leaves nothing behind.
class SharedPages {
 public:
  // What another process needs to find it. The token tells it from anything on another machine.
  struct Address {
    int64_t process = 0;
    int64_t descriptor = 0;
    int64_t token = 0;
  };

  // Each returns null if that cannot be done.
  static std::unique_ptr<SharedPages> Create(size_t bytes);
  static std::unique_ptr<SharedPages> Open(const Address& address, size_t bytes);

  SharedPages(const SharedPages&) = delete;
  SharedPages& operator=(const SharedPages&) = delete;
  ~SharedPages();

  char* data() const { return data_ + kHeaderBytes; }
  const Address& address() const { return address_; }

  // Beside the data are two counters, which only the creator raises. They may wrap around.
  enum Counter { kWritten, kTaken };
  void Raise(Counter counter) const;
  // Until it has reached `count`. Throws if the creator goes away first.
  void Await(Counter counter, uint32_t count) const;

 private:
  static constexpr size_t kHeaderBytes = 64;

  SharedPages(char* data, size_t bytes, const Address& address, OwnedFd descriptor)
      : data_(data), bytes_(bytes), address_(address), descriptor_(std::move(descriptor)) {}

  static std::unique_ptr<SharedPages> Map(OwnedFd descriptor, const Address& address, size_t bytes,
                                          int access);
  uint32_t* Place(Counter counter) const { return reinterpret_cast<uint32_t*>(data_) + counter; }

  char* data_;
  size_t bytes_;
  Address address_;
  OwnedFd descriptor_;
};

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_SHARED_PAGES_H_
