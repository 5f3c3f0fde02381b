#include "worker/comm/communicator.h"

#include <algorithm>
#include <iterator>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/activity.h"
#include "schedules/sharding.h"
#include "worker/comm/error.h"

namespace baton::comm {

void Pending::Add(Pending other) {
  std::ranges::move(other.operations_, std::back_inserter(operations_));
}

void Pending::WhenDone(const std::function<void()>& done) const {
  for (const Operation& operation : operations_) operation.when_done(done);
}

void Pending::Wait() {
  for (const Operation& operation : std::exchange(operations_, {})) operation.wait();
}

Communicator::Communicator(std::string_view name, std::shared_ptr<c10d::Backend> backend)
    : name_(name), backend_(std::move(backend)) {}

int Communicator::size() const { return connected() ? backend_->getSize() : 1; }

int Communicator::index() const { return connected() ? backend_->getRank() : 0; }

at::Tensor Communicator::OwnPart(const at::Tensor& flat) const {
  const int64_t length = flat.size(0) / size();
  return flat.narrow(0, index() * length, length);
}

template <typename Start>
Pending Communicator::Launch(std::string_view operation, std::vector<at::Tensor> tensors,
                             const Start& start) const {
  if (!connected()) return {};
  std::string description = absl::StrCat(operation, " in the ", name_, " group");
  Activity::Current().CountCollective(description);
  const c10::intrusive_ptr<c10d::Work> work = Attempt(description, [&] { return start(tensors); });
  return Pending(
      {.wait = [work, description = std::move(description),
                tensors = std::move(tensors)] { Attempt(description, [&] { work->wait(); }); },
       .when_done =
           [work](std::function<void()> done) {
             work->getFuture()->addCallback(
                 [done = std::move(done)](c10::ivalue::Future&) { done(); });
           }});
}

Pending Communicator::AllReduce(const at::Tensor& tensor) const {
  return Launch("all-reduce", {tensor},
                [&](auto& tensors) { return backend_->allreduce(tensors); });
}

Pending Communicator::AllReduceMax(const at::Tensor& tensor) const {
  c10d::AllreduceOptions options;
  options.reduceOp = c10d::ReduceOp::MAX;
  return Launch("all-reduce", {tensor},
                [&](auto& tensors) { return backend_->allreduce(tensors, options); });
}

Pending Communicator::ReduceScatter(const at::Tensor& flat) const {
  return Launch("reduce-scatter", {OwnPart(flat), flat}, [&](auto& tensors) {
    return backend_->_reduce_scatter_base(tensors[0], tensors[1]);
  });
}

Pending Communicator::AllGather(const at::Tensor& flat) const {
  return Launch("all-gather", {flat, OwnPart(flat)},
                [&](auto& tensors) { return backend_->_allgather_base(tensors[0], tensors[1]); });
}

Pending Communicator::AllToAll(const at::Tensor& input, std::vector<int64_t> input_rows,
                               const at::Tensor& output, std::vector<int64_t> output_rows) const {
  TORCH_CHECK(connected(), "an all-to-all needs a connected group");
  return Launch("all-to-all", {output, input}, [&](auto& tensors) {
    return backend_->alltoall_base(tensors[0], tensors[1], output_rows, input_rows);
  });
}

Pending Communicator::Exchange(const std::vector<PeerTensor>& sends,
                               const std::vector<PeerTensor>& receives) const {
  // NCCL would return no work to wait for.
  if (sends.empty() && receives.empty()) return {};
  const auto each_message = [&](const auto& visit) {
    for (const PeerTensor& message : receives) visit(message, /*sending=*/false);
    for (const PeerTensor& message : sends) visit(message, /*sending=*/true);
  };
  const auto post = [&](const PeerTensor& message, bool sending) {
    std::vector<at::Tensor> one = {message.tensor};
    return sending ? backend_->send(one, message.peer, /*tag=*/0)
                   : backend_->recv(one, message.peer, /*tag=*/0);
  };
  if (backend_->supportsCoalescing()) {
    std::vector<at::Tensor> tensors;
    each_message([&](const PeerTensor& message, bool) { tensors.push_back(message.tensor); });
    return Launch("a transfer", std::move(tensors), [&](auto&) {
      backend_->startCoalescing();
      each_message(post);
      return backend_->endCoalescing();
    });
  }
  // Gloo's messages do not block each other, so it needs no grouping.
  Pending pending;
  each_message([&](const PeerTensor& message, bool sending) {
    pending.Add(
        Launch("a transfer", {message.tensor}, [&](auto&) { return post(message, sending); }));
  });
  return pending;
}

Groups::Groups(const v1::JobSpec& job, int rank, const BackendFactory& factory) {
  const schedules::Mesh mesh(job.parallelism());
  for (const schedules::Group group : schedules::kAllGroups) {
    if (!schedules::UsesGroup(job, group)) continue;
    const std::string_view name = schedules::GroupName(group);
    const std::vector<int> members = mesh.Members(group, rank);
    const int index = std::ranges::find(members, rank) - members.begin();
    communicators_[static_cast<int>(group)] =
        Communicator(name, Attempt(absl::StrCat("connecting the ", name, " group"), [&] {
                       return factory(group, absl::StrCat(name, "/", members.front()), index,
                                      std::ssize(members));
                     }));
  }
}

}  // namespace baton::comm
