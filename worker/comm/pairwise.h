#ifndef BATON_WORKER_COMM_PAIRWISE_H_
#define BATON_WORKER_COMM_PAIRWISE_H_

#include <ATen/core/Tensor.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "worker/comm/shared_pages.h"

namespace c10d {
class Backend;
class Work;
}  // namespace c10d

namespace baton::comm {

// Reduce-scatter, all-gather and small sums of contiguous host tensors, as messages between each
// two ranks. Gloo's own reduce-scatter is an all-reduce of a copy, and its all-gather goes through
// one. The first two send half the bytes of an all-reduce each. They run in order on a thread of
// their own.
class PairwiseCollectives {
 public:
  using WorkPointer = c10::intrusive_ptr<c10d::Work>;

  // `backend` must outlive this object, and let any thread send and receive. With `may_share`,
  // messages go through shared memory if all ranks are on one machine.
  explicit PairwiseCollectives(c10d::Backend& backend, bool may_share = true)
      : backend_(backend), may_share_(may_share) {}

  // `own` may be this rank's part of `all`.
  WorkPointer ReduceScatter(const at::Tensor& own, const at::Tensor& all);
  WorkPointer AllGather(const at::Tensor& all, const at::Tensor& own);

  // Each rank gathers all the terms and adds them itself. That takes one exchange where a ring
  // takes two, and so suits sums whose time is all latency.
  bool SuitsSmallSum(const at::Tensor& terms) const;
  WorkPointer SmallSum(const at::Tensor& terms);

  // Known once an operation has finished.
  bool shares_memory() const { return shares_.value_or(false); }

 private:
  // Each gives the flat tensor for a rank.
  using Parts = std::function<at::Tensor(int)>;
  // Takes a piece that has arrived into its place.
  using Merge = void (*)(const at::Tensor& place, const at::Tensor& piece);

  WorkPointer Enqueue(std::function<void()> operation);
  void Serve(const std::stop_token& stop);

  void Gather(const at::Tensor& all, const at::Tensor& own);
  bool UsesSharedMemory();
  bool MapEachOthersPages();
  void Relay(const Parts& outgoing, const Parts& places, Merge merge);
  void AddArrivals(const at::Tensor& sum);
  void Spread(const at::Tensor& all, const at::Tensor& own);

  at::Tensor PartOf(const at::Tensor& all, int rank) const;
  // The rank `distance` after this one, in a ring. Every rank starts with another, to spread the
  // load.
  int Peer(int distance) const;
  WorkPointer Send(const at::Tensor& tensor, int rank);
  WorkPointer Receive(const at::Tensor& tensor, int rank);

  c10d::Backend& backend_;
  const bool may_share_;
  // Only the thread uses these.
  std::optional<bool> shares_;
  std::vector<std::unique_ptr<SharedPages>> pages_by_rank_;
  // The pieces relayed so far, and who was to take the last one from each half of the pages.
  uint32_t relayed_ = 0;
  std::array<int, 2> takers_ = {};
  std::vector<char> scratch_;

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::function<void()>> queue_;
  // Last, so that it ends first. It starts with the first operation.
  std::jthread thread_;
};

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_PAIRWISE_H_
