#include "worker/comm/communicator.h"

#include <algorithm>
#include <iterator>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/comm/error.h"

namespace baton::comm {

void Pending::Add(Pending other) { std::ranges::move(other.waits_, std::back_inserter(waits_)); }

void Pending::Wait() {
  for (const auto& wait : std::exchange(waits_, {})) wait();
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
  auto work = Attempt(description, [&] { return start(tensors); });
  return Pending([work = std::move(work), description = std::move(description),
                  tensors = std::move(tensors)] { Attempt(description, [&] { work->wait(); }); });
}

Pending Communicator::AllReduce(const at::Tensor& tensor) const {
  return Launch("all-reduce", {tensor},
                [&](auto& tensors) { return backend_->allreduce(tensors); });
}

Pending Communicator::ReduceScatter(const at::Tensor& flat) const {
  // Gloo's reduce-scatter is an all-reduce of a copy, and takes three times as long.
  if (connected() && backend_->getBackendName() == "gloo") return AllReduce(flat);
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

Groups::Groups(const schedules::Mesh& mesh, int rank, const BackendFactory& factory) {
  for (const schedules::Group group : schedules::kAllGroups) {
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
