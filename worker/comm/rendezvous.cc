#include "worker/comm/rendezvous.h"

#include <algorithm>
#include <stdexcept>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "worker/comm/error.h"

namespace baton::comm {
namespace {

c10::intrusive_ptr<c10d::Store> OpenStore(const std::string& host, int port,
                                          std::optional<int> listener) {
  c10d::TCPStoreOptions options;
  options.port = port;
  options.isServer = listener.has_value();
  options.masterListenFd = listener;
  options.waitWorkers = false;
  options.timeout = kPeerTimeout;
  return Attempt(absl::StrCat("reaching rank 0 at ", host, ":", port),
                 [&] { return c10::make_intrusive<c10d::TCPStore>(host, options); });
}

}  // namespace

Rendezvous::Rendezvous(const c10::intrusive_ptr<c10d::Store>& store, const std::string& run,
                       int port, int rank, int ranks)
    : store_(c10::make_intrusive<c10d::PrefixStore>(run, store)),
      port_(port),
      rank_(rank),
      ranks_(ranks) {}

Rendezvous Rendezvous::Host(const std::string& host, const std::string& run, int ranks) {
  // Left to itself, TCPStore listens on every interface.
  const absl::StatusOr<Listener> listener = Listen(host);
  if (!listener.ok()) throw std::runtime_error(std::string(listener.status().message()));
  return {OpenStore(host, listener->port, listener->socket), run, listener->port, 0, ranks};
}

Rendezvous Rendezvous::Join(const std::string& host, int port, const std::string& run, int rank,
                            int ranks) {
  return {OpenStore(host, port, std::nullopt), run, port, rank, ranks};
}

Rendezvous Rendezvous::Branch(const std::string& name) const {
  return {Attempt("reaching rank 0 again", [&] { return store_->clone(); }), name, port_, rank_,
          ranks_};
}

c10::intrusive_ptr<c10d::Store> Rendezvous::Section(const std::string& key) const {
  return c10::make_intrusive<c10d::PrefixStore>(key, store_);
}

std::string Rendezvous::Broadcast(const std::string& value) {
  const std::string key = absl::StrCat("broadcast/", calls_++);
  return Attempt("hearing from rank 0", [&] {
    if (rank_ != 0) return store_->get_to_str(key);
    store_->set(key, value);
    broadcasts_.push_back(key);
    return value;
  });
}

std::vector<std::string> Rendezvous::Gather(const std::string& value) {
  const std::string prefix = absl::StrCat("gather/", calls_++, "/");
  return Attempt("reporting to rank 0", [&]() -> std::vector<std::string> {
    if (rank_ != 0) {
      // The store drops a connection that sends more than 8 MiB at once.
      constexpr size_t kPiece = 4 << 20;
      const std::string key = absl::StrCat(prefix, rank_);
      size_t sent = 0;
      do {
        const std::string_view piece = std::string_view(value).substr(sent, kPiece);
        store_->append(key, std::vector<uint8_t>(piece.begin(), piece.end()));
      } while ((sent += kPiece) < value.size());
      store_->set(key + "/whole", "");
      return {};
    }
    std::vector<std::string> values = {value};
    for (int rank = 1; rank < ranks_; ++rank) {
      const std::string key = absl::StrCat(prefix, rank);
      store_->wait({key + "/whole"});
      values.push_back(store_->get_to_str(key));
      store_->deleteKey(key);
      store_->deleteKey(key + "/whole");
    }
    // Every rank has come this far, and so has read them.
    for (const std::string& key : std::exchange(broadcasts_, {})) store_->deleteKey(key);
    return values;
  });
}

absl::Status Rendezvous::Agree(const absl::Status& status) {
  // A status travels as its code in one byte, and then its message.
  const std::string ok(1, static_cast<char>(absl::StatusCode::kOk));
  const std::vector<std::string> all =
      Gather(static_cast<char>(status.code()) + std::string(status.message()));
  const auto failed = std::ranges::find_if(all, [&](const std::string& one) { return one != ok; });
  const std::string agreed = Broadcast(failed == all.end() ? ok : *failed);
  return {static_cast<absl::StatusCode>(agreed[0]), agreed.substr(1)};
}

void Rendezvous::Leave() {
  Gather("done");
  Broadcast("all done");
  // The store goes with rank 0, which must therefore know that everyone has heard.
  Gather("heard");
}

}  // namespace baton::comm
