#ifndef BATON_WORKER_COMM_RECORDING_BACKEND_H_
#define BATON_WORKER_COMM_RECORDING_BACKEND_H_

#include <limits>
#include <memory>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <tuple>
#include <utility>
#include <vector>

#include "schedules/deadlock.h"

namespace baton::comm {

// For tests: notes each operation for CheckForDeadlock, then passes it on. Gloo would run orders
// that hang on NCCL.
class RecordingBackend final : public c10d::Backend {
 public:
  // `members` are the group's global ranks. `log` is shared by one rank's groups.
  RecordingBackend(std::shared_ptr<c10d::Backend> inner, schedules::Group group,
                   std::vector<int> members, std::vector<schedules::Operation>& log)
      : Backend(inner->getRank(), inner->getSize()),
        inner_(std::move(inner)),
        group_(group),
        members_(std::move(members)),
        log_(log) {}

  const std::string getBackendName() const override { return "recording"; }

  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<at::Tensor>& tensors,
                                           const c10d::AllreduceOptions& options) override {
    Note("all-reduce", tensors[0], tensors[0].sizes());
    return inner_->allreduce(tensors, options);
  }

  c10::intrusive_ptr<c10d::Work> _reduce_scatter_base(
      at::Tensor& output, at::Tensor& input, const c10d::ReduceScatterOptions& options) override {
    Note("reduce-scatter", input, input.sizes());
    return inner_->_reduce_scatter_base(output, input, options);
  }

  c10::intrusive_ptr<c10d::Work> _allgather_base(at::Tensor& output, at::Tensor& input,
                                                 const c10d::AllgatherOptions& options) override {
    Note("all-gather", output, output.sizes());
    return inner_->_allgather_base(output, input, options);
  }

  c10::intrusive_ptr<c10d::Work> alltoall_base(at::Tensor& output, at::Tensor& input,
                                               std::vector<int64_t>& output_rows,
                                               std::vector<int64_t>& input_rows,
                                               const c10d::AllToAllOptions& options) override {
    // Ranks send different numbers of rows, but the same kind of row.
    Note("all-to-all", input, input.sizes().slice(1));
    return inner_->alltoall_base(output, input, output_rows, input_rows, options);
  }

  bool supportsCoalescing() const override { return true; }

  void startCoalescing() override {
    log_.emplace_back(schedules::PeerExchange{});
    group_of_messages_ = c10::make_intrusive<Messages>();
  }

  c10::intrusive_ptr<c10d::Work> send(std::vector<at::Tensor>& tensors, int peer,
                                      int tag) override {
    std::get<schedules::PeerExchange>(log_.back()).sends.push_back(Describe(tensors[0], peer));
    std::vector<at::Tensor> host = {tensors[0].cpu()};
    group_of_messages_->Add(inner_->send(host, peer, tag), host[0], {});
    return nullptr;
  }

  c10::intrusive_ptr<c10d::Work> recv(std::vector<at::Tensor>& tensors, int peer,
                                      int tag) override {
    std::get<schedules::PeerExchange>(log_.back()).receives.push_back(Describe(tensors[0], peer));
    std::vector<at::Tensor> host = {tensors[0].new_empty(tensors[0].sizes(), at::device(at::kCPU))};
    group_of_messages_->Add(inner_->recv(host, peer, tag), host[0], tensors[0]);
    return nullptr;
  }

  c10::intrusive_ptr<c10d::Work> endCoalescing() override { return std::move(group_of_messages_); }

 private:
  // Messages go through host copies, since Gloo sends nothing else. A receiver that reads before
  // it has waited therefore sees NaN.
  class Messages final : public c10d::Work {
   public:
    void Add(c10::intrusive_ptr<c10d::Work> work, at::Tensor host, at::Tensor destination) {
      if (destination.defined()) destination.fill_(std::numeric_limits<float>::quiet_NaN());
      messages_.emplace_back(std::move(work), std::move(host), std::move(destination));
    }

    bool wait(std::chrono::milliseconds) override {
      for (const auto& [work, host, destination] : messages_) {
        work->wait();
        if (destination.defined()) destination.copy_(host);
      }
      return true;
    }

   private:
    std::vector<std::tuple<c10::intrusive_ptr<c10d::Work>, at::Tensor, at::Tensor>> messages_;
  };

  schedules::PeerMessage Describe(const at::Tensor& tensor, int peer) const {
    return {members_[peer], c10::str(tensor.scalar_type(), tensor.sizes())};
  }

  void Note(const char* operation, const at::Tensor& tensor, at::IntArrayRef shape) {
    log_.emplace_back(
        schedules::Collective{group_, c10::str(operation, " of ", tensor.scalar_type(), shape)});
  }

  std::shared_ptr<c10d::Backend> inner_;
  schedules::Group group_;
  std::vector<int> members_;
  c10::intrusive_ptr<Messages> group_of_messages_;
  std::vector<schedules::Operation>& log_;
};

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_RECORDING_BACKEND_H_
