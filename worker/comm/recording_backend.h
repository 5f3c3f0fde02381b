#ifndef BATON_WORKER_COMM_RECORDING_BACKEND_H_
#define BATON_WORKER_COMM_RECORDING_BACKEND_H_

#include <memory>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <utility>
#include <vector>

#include "schedules/deadlock.h"

namespace baton::comm {

// For tests: notes each operation for CheckForDeadlock, then passes it on. Gloo would run orders
// that hang on NCCL.
class RecordingBackend final : public c10d::Backend {
 public:
  // `log` is shared by one rank's groups.
  RecordingBackend(std::shared_ptr<c10d::Backend> inner, schedules::Group group,
                   std::vector<schedules::Operation>& log)
      : Backend(inner->getRank(), inner->getSize()),
        inner_(std::move(inner)),
        group_(group),
        log_(log) {}

  // Not "gloo", so that callers issue what they would on NCCL.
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

 private:
  void Note(const char* operation, const at::Tensor& tensor, at::IntArrayRef shape) {
    log_.emplace_back(
        schedules::Collective{group_, c10::str(operation, " of ", tensor.scalar_type(), shape)});
  }

  std::shared_ptr<c10d::Backend> inner_;
  schedules::Group group_;
  std::vector<schedules::Operation>& log_;
};

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_RECORDING_BACKEND_H_
