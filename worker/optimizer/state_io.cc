#include "worker/optimizer/state_io.h"

#include <array>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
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
  auto* place = host.mutable_data_ptr<float>();
  for (const checkpoint::Box& box : BoxesOf(slice)) {
    RETURN_IF_ERROR(read(box, place));
    place += box.elements();
  }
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

absl::Status LoadState(const checkpoint::Reader& reader, ShardedAdamW& optimizer) {
  for (const Slice& slice : optimizer.held()) {
    for (const auto& [kind, tensor] : StateOf(slice)) {
      RETURN_IF_ERROR(Fill(slice, tensor, [&](const checkpoint::Box& box, float* place) {
        return reader.ReadTensor(slice.parameter->declaration, kind, box, place);
      }));
    }
  }
  optimizer.Restore(reader.manifest().optimizer_steps());
  return absl::OkStatus();
}

absl::StatusOr<v1::RankShards> SaveState(const ShardedAdamW& optimizer,
                                         const checkpoint::CheckpointId& id, int rank) {
  std::vector<at::Tensor> on_host;
  std::vector<checkpoint::TensorSlice> pieces;
  for (const Slice& slice : optimizer.owned()) {
    const spec::ParameterDeclaration& declaration = slice.parameter->declaration;
    for (const auto& [kind, tensor] : StateOf(slice)) {
      const auto* place = on_host.emplace_back(tensor.cpu()).const_data_ptr<float>();
      for (const checkpoint::Box& box : BoxesOf(slice)) {
        pieces.push_back({declaration.name, kind, declaration.shape, box, place});
        place += box.elements();
      }
    }
  }
  return checkpoint::WriteShards(id, rank, pieces);
}

}  // namespace baton::optimizer
