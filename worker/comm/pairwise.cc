#include "worker/comm/pairwise.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <utility>

namespace baton::comm {
namespace {

// A pipeline's messages have tag 0.
constexpr int kTag = 1;
// A piece is merged while it is still in the cache, and the next one arrives meanwhile.
constexpr int64_t kPieceBytes = 2 << 20;
// Up to this many elements, ATen starts no threads, which would compete with those that train.
constexpr int64_t kSerialElements = 32768;

class QueuedWork final : public c10d::Work {
 public:
  void Finish(const std::exception_ptr& error) {
    if (error) {
      future_->setError(error);
    } else {
      future_->markCompleted();
    }
    finish(error);
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 private:
  const c10::intrusive_ptr<c10::ivalue::Future> future_ =
      c10::make_intrusive<c10::ivalue::Future>(c10::NoneType::get());
};

std::vector<at::Tensor> Pieces(const at::Tensor& flat) {
  return flat.split(kPieceBytes / flat.element_size());
}

void Copy(const at::Tensor& place, const at::Tensor& piece) {
  if (place.const_data_ptr() == piece.const_data_ptr() || place.numel() == 0) return;
  std::memcpy(place.mutable_data_ptr(), piece.const_data_ptr(), place.nbytes());
}

void Add(const at::Tensor& place, const at::Tensor& piece) {
  for (int64_t first = 0; first < place.size(0); first += kSerialElements) {
    place.slice(0, first, first + kSerialElements)
        .add_(piece.slice(0, first, first + kSerialElements));
  }
}

// Room for the `count`th piece, in one of two halves of `memory`.
at::Tensor RoomFor(const at::Tensor& piece, char* memory, int64_t count) {
  return at::from_blob(memory + count % 2 * kPieceBytes, piece.sizes(), piece.options());
}

void WaitForAll(const std::vector<PairwiseCollectives::WorkPointer>& works) {
  for (const auto& work : works) work->wait();
}

}  // namespace

// Terms are added in a fixed order, so that a sum has the same bits every time and by either route.
PairwiseCollectives::WorkPointer PairwiseCollectives::ReduceScatter(const at::Tensor& own,
                                                                    const at::Tensor& all) {
  return Enqueue([this, sum = own.view(-1), all] {
    Copy(sum, PartOf(all, Peer(0)));
    if (UsesSharedMemory()) {
      return Relay([&](int rank) { return PartOf(all, rank); }, [&](int) { return sum; }, Add);
    }
    std::vector<WorkPointer> sends;
    for (int distance = 1; distance < backend_.getSize(); ++distance) {
      for (const at::Tensor& piece : Pieces(PartOf(all, Peer(distance)))) {
        sends.push_back(Send(piece, Peer(distance)));
      }
    }
    AddArrivals(sum);
    WaitForAll(sends);
  });
}

PairwiseCollectives::WorkPointer PairwiseCollectives::AllGather(const at::Tensor& all,
                                                                const at::Tensor& own) {
  return Enqueue([this, part = own.view(-1), all] { Gather(all, part); });
}

bool PairwiseCollectives::SuitsSmallSum(const at::Tensor& terms) const {
  constexpr int kMostRanks = 8;
  return terms.is_contiguous() && backend_.getSize() <= kMostRanks &&
         terms.numel() * backend_.getSize() <= kSerialElements;
}

PairwiseCollectives::WorkPointer PairwiseCollectives::SmallSum(const at::Tensor& terms) {
  const at::Tensor sum = terms.detach().view(-1);
  return Enqueue([this, sum, all = sum.new_empty({backend_.getSize() * sum.size(0)})] {
    Gather(all, sum);
    Copy(sum, PartOf(all, 0));
    for (int rank = 1; rank < backend_.getSize(); ++rank) Add(sum, PartOf(all, rank));
  });
}

void PairwiseCollectives::Gather(const at::Tensor& all, const at::Tensor& own) {
  if (!UsesSharedMemory()) return Spread(all, own);
  Copy(PartOf(all, Peer(0)), own);
  Relay([&](int) { return own; }, [&](int rank) { return PartOf(all, rank); }, Copy);
}

void PairwiseCollectives::AddArrivals(const at::Tensor& sum) {
  struct Arrival {
    at::Tensor place, piece;
    WorkPointer work;
  };
  const auto add = [](const Arrival& arrival) {
    if (!arrival.work) return;
    arrival.work->wait();
    Add(arrival.place, arrival.piece);
  };
  scratch_.resize(2 * kPieceBytes);
  Arrival previous;
  int64_t count = 0;
  for (int distance = 1; distance < backend_.getSize(); ++distance) {
    for (const at::Tensor& place : Pieces(sum)) {
      const at::Tensor piece = RoomFor(place, scratch_.data(), count++);
      add(std::exchange(previous, {place, piece, Receive(piece, Peer(-distance))}));
    }
  }
  add(previous);
}

void PairwiseCollectives::Spread(const at::Tensor& all, const at::Tensor& own) {
  std::vector<WorkPointer> messages;
  for (int distance = 1; distance < backend_.getSize(); ++distance) {
    messages.push_back(Receive(PartOf(all, Peer(-distance)), Peer(-distance)));
    messages.push_back(Send(own, Peer(distance)));
  }
  Copy(PartOf(all, Peer(0)), own);
  WaitForAll(messages);
}

bool PairwiseCollectives::UsesSharedMemory() {
  if (!shares_) shares_ = may_share_ && MapEachOthersPages();
  return *shares_;
}

// Returns whether every rank could.
bool PairwiseCollectives::MapEachOthersPages() {
  const int size = backend_.getSize();
  const auto tell_all = [&]<typename Value>(Value own) {
    std::vector<Value> all(size);
    Spread(at::from_blob(all.data(), {size * int64_t{sizeof own}}, at::kByte),
           at::from_blob(&own, {int64_t{sizeof own}}, at::kByte));
    return all;
  };
  std::unique_ptr<SharedPages> own = SharedPages::Create(2 * kPieceBytes);
  for (const SharedPages::Address& address :
       tell_all(own ? own->address() : SharedPages::Address())) {
    pages_by_rank_.push_back(SharedPages::Open(address, 2 * kPieceBytes));
  }
  pages_by_rank_[Peer(0)] = std::move(own);
  const char failed = std::ranges::any_of(pages_by_rank_, std::logical_not()) ? 1 : 0;
  if (std::ranges::count(tell_all(failed), 1) == 0) return true;
  pages_by_rank_.clear();
  return false;
}

// A piece is left in this rank's pages, for the other to take. All ranks count pieces alike.
void PairwiseCollectives::Relay(const Parts& outgoing, const Parts& places, Merge merge) {
  const SharedPages& own = *pages_by_rank_[Peer(0)];
  for (int distance = 1; distance < backend_.getSize(); ++distance) {
    const SharedPages& theirs = *pages_by_rank_[Peer(-distance)];
    const std::vector<at::Tensor> leaving = Pieces(outgoing(Peer(distance)));
    const std::vector<at::Tensor> arriving = Pieces(places(Peer(-distance)));
    for (size_t i = 0; i < leaving.size(); ++i, ++relayed_) {
      const int last_taker = std::exchange(takers_[relayed_ % 2], Peer(distance));
      pages_by_rank_[last_taker]->Await(SharedPages::kTaken, relayed_ - 1);
      Copy(RoomFor(leaving[i], own.data(), relayed_), leaving[i]);
      own.Raise(SharedPages::kWritten);
      theirs.Await(SharedPages::kWritten, relayed_ + 1);
      merge(arriving[i], RoomFor(arriving[i], theirs.data(), relayed_));
      own.Raise(SharedPages::kTaken);
    }
  }
}

PairwiseCollectives::WorkPointer PairwiseCollectives::Enqueue(std::function<void()> operation) {
  auto work = c10::make_intrusive<QueuedWork>();
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
  }
  {
    const std::scoped_lock lock(mutex_);
    queue_.emplace_back([work, operation = std::move(operation)]() mutable {
      std::exception_ptr error;
      try {
        // Its tensors are let go before anyone hears of the end.
        std::exchange(operation, nullptr)();
      } catch (...) {
        error = std::current_exception();
      }
      work->Finish(error);
    });
  }
  queued_.notify_one();
  return work;
}

void PairwiseCollectives::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [this] { return !queue_.empty(); })) {
    const std::function<void()> next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    next();
    lock.lock();
  }
}

at::Tensor PairwiseCollectives::PartOf(const at::Tensor& all, int rank) const {
  return all.view({backend_.getSize(), all.numel() / backend_.getSize()})[rank];
}

int PairwiseCollectives::Peer(int distance) const {
  return (backend_.getRank() + backend_.getSize() + distance) % backend_.getSize();
}

PairwiseCollectives::WorkPointer PairwiseCollectives::Send(const at::Tensor& tensor, int rank) {
  std::vector<at::Tensor> one = {tensor};
  return backend_.send(one, rank, kTag);
}

PairwiseCollectives::WorkPointer PairwiseCollectives::Receive(const at::Tensor& tensor, int rank) {
  std::vector<at::Tensor> one = {tensor};
  return backend_.recv(one, rank, kTag);
}

}  // namespace baton::comm
