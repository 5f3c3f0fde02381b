#include "worker/optimizer/state_io.h"

#include <ATen/ops/from_blob.h>

#include <array>
#include <new>
#include <utility>
#include <vector>

#include "base/activity.h"
#include "base/status_macros.h"

namespace baton::optimizer {
namespace {

std::array<std::pair<v1::TensorKind, at::Tensor>, 3> StateOf(const Slice& slice) {
  return {{{v1::TENSOR_KIND_WEIGHT, slice.state.master},
           {v1::TENSOR_KIND_EXP_AVG, slice.state.exp_avg},
           {v1::TENSOR_KIND_EXP_AVG_SQ, slice.state.exp_avg_sq}}};
}

std::vector<checkpoint::Box> BoxesOf(const Slice& slice) {
  return checkpoint::SplitFlatRange(slice.parameter->box, slice.begin, slice.end);
}

absl::Status Fill(const Slice& slice, const at::Tensor& tensor,
                  absl::FunctionRef<absl::Status(const checkpoint::Box&, float*)> read) {
  const at::Tensor host =
      tensor.is_cpu() ? tensor : tensor.new_empty(tensor.sizes(), at::device(at::kCPU));
  RETURN_IF_ERROR(checkpoint::ReadFlatRange(slice.parameter->box, slice.begin, slice.end,
                                            host.mutable_data_ptr<float>(),
                                            [&](const checkpoint::Box& box, float* place) {
                                              Activity::Current().Tick();
                                              return read(box, place);
                                            }));
  if (!tensor.is_cpu()) tensor.copy_(host);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadWeights(const checkpoint::WeightSource& source, ShardedAdamW& optimizer) {
  for (const Slice& slice : optimizer.held()) {
    RETURN_IF_ERROR(Fill(slice, slice.state.master, [&](const checkpoint::Box& box, float* place) {
      return source.Read(slice.parameter->declaration, box, place);
    }));
  }
  optimizer.Restore(/*updates=*/0);
  return absl::OkStatus();
}

absl::Status ReadState(const checkpoint::Reader& reader, bool with_moments,
                       ShardedAdamW& optimizer) {
  for (const Slice& slice : optimizer.held()) {
    for (const auto& [kind, tensor] : StateOf(slice)) {
      if (kind != v1::TENSOR_KIND_WEIGHT && !with_moments) {
        tensor.zero_();
        continue;
      }
      RETURN_IF_ERROR(Fill(slice, tensor, [&](const checkpoint::Box& box, float* place) {
        return reader.ReadTensor(slice.parameter->declaration, kind, box, place);
      }));
    }
  }
  return absl::OkStatus();
}

absl::Span<const checkpoint::TensorSlice> HostState::Copy() {
  if (copy_ == nullptr) {
    int64_t elements = 0;
    for (const Slice& slice : optimizer_.owned()) {
      for (const auto& [kind, tensor] : StateOf(slice)) elements += tensor.numel();
    }
    copy_.reset(new (std::nothrow) float[elements]);
    TORCH_CHECK_WITH(OutOfMemoryError, copy_ != nullptr, "out of memory: a save takes a copy of ",
                     elements * sizeof(float), " bytes on the host; see checkpoint.background");
  }
  float* end = copy_.get();
  return Describe([&](const at::Tensor& tensor) {
    at::from_blob(end, tensor.sizes(), at::kFloat).copy_(tensor);
    return std::exchange(end, end + tensor.numel());
  });
}

absl::Span<const checkpoint::TensorSlice> HostState::View() {
  const std::vector<Slice>& owned = optimizer_.owned();
  if (!owned.empty() && !owned.front().state.master.is_cpu()) return Copy();
  return Describe([](const at::Tensor& tensor) { return tensor.const_data_ptr<float>(); });
}

absl::Span<const checkpoint::TensorSlice> HostState::Describe(
    absl::FunctionRef<const float*(const at::Tensor&)> on_host) {
  slices_.clear();
  for (const Slice& slice : optimizer_.owned()) {
    const ParameterDeclaration& declaration = slice.parameter->declaration;
    for (const auto& [kind, tensor] : StateOf(slice)) {
      const float* place = on_host(tensor);
      for (const checkpoint::Box& box : BoxesOf(slice)) {
        slices_.push_back({declaration.name, kind, declaration.shape, box, place});
        place += box.elements();
      }
    }
    Activity::Current().Tick();
  }
  return slices_;
}

}  // namespace baton::optimizer
