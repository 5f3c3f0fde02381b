#include "cli/export/tensor_plan.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "checkpoint/hugging_face_names.h"

namespace baton::cli {
namespace {

using checkpoint::HuggingFaceNaming;
using checkpoint::TensorsByName;
using spec::Family;
using Tensors = std::vector<PlannedTensor>;

HuggingFaceNaming PublishedNaming(Family family) {
  if (family == Family::kMixtral)
    return {"block_sparse_moe", HuggingFaceNaming::Experts::kNumbered};
  return {family == Family::kT5 ? "DenseReluDense" : "mlp", HuggingFaceNaming::Experts::kNamed};
}

// transformers keeps two kinds of tensor wide, whatever the model's dtype.
std::string DtypeOf(std::string_view name, Family family, v1::Dtype dtype) {
  if (name.ends_with("e_score_correction_bias")) return "F32";
  if (dtype == v1::DTYPE_FP16) {
    return family == Family::kT5 && name.ends_with(".wo.weight") ? "F32" : "F16";
  }
  return dtype == v1::DTYPE_BF16 ? "BF16" : "F32";
}

PlannedTensor Named(std::string name, std::vector<int64_t> shape, int layer) {
  return {.stored = {.name = std::move(name), .dtype = "", .shape = std::move(shape)},
          .values = PlannedTensor::Zeros(),
          .layer = layer};
}

// transformers' DeepSeek-V3 always has a selection bias, and an MLP for its shared experts.
void AddDeepSeekStandIns(const v1::Model& model, Tensors& tensors) {
  const int64_t hidden = model.hidden_size();
  for (int layer = 0; layer < Blocks(model).layers(); ++layer) {
    const int experts = ExpertsOfLayer(model, layer);
    if (experts == 0) continue;
    const std::string mlp = absl::StrCat("model.layers.", layer, ".mlp.");
    if (!model.moe().selection_bias()) {
      tensors.push_back(Named(mlp + "gate.e_score_correction_bias", {experts}, layer));
    }
    if (model.moe().num_shared_experts() > 0) continue;
    tensors.push_back(Named(mlp + "shared_experts.gate_proj.weight", {0, hidden}, layer));
    tensors.push_back(Named(mlp + "shared_experts.up_proj.weight", {0, hidden}, layer));
    tensors.push_back(Named(mlp + "shared_experts.down_proj.weight", {hidden, 0}, layer));
  }
}

// Stores a shared table under the names that the source did.
void AddCopies(const v1::Model& model, Family family, const TensorsByName& source,
               Tensors& tensors) {
  // transformers ties the stacks' embeddings to each other only if it ties the output too.
  const bool all_needed = family == Family::kSwitch && !model.tie_embeddings();
  std::set<std::string> replaced;
  for (const checkpoint::HuggingFaceCopy& copy : checkpoint::HuggingFaceCopies(model)) {
    const bool of_module = copy.layer != kNoLayer;
    if (!all_needed && (source.empty() ? !of_module : !source.contains(copy.name))) continue;
    PlannedTensor tensor = *std::ranges::find_if(
        tensors, [&](const PlannedTensor& other) { return other.stored.name == copy.original; });
    tensor.stored.name = copy.name;
    tensor.layer = copy.layer;
    tensors.push_back(std::move(tensor));
    if (!all_needed && !of_module && !source.contains(copy.original))
      replaced.insert(copy.original);
  }
  std::erase_if(tensors, [&](const auto& tensor) { return replaced.contains(tensor.stored.name); });
}

std::vector<PlannedShard> ShardLikeSource(Tensors tensors, const TensorsByName& source) {
  std::map<std::string, Tensors> by_file;
  for (PlannedTensor& tensor : tensors) {
    const std::filesystem::path path = source.at(tensor.stored.name).path;
    by_file[path.filename()].push_back(std::move(tensor));
  }
  std::vector<PlannedShard> shards;
  shards.reserve(by_file.size());
  for (auto& [name, held] : by_file) shards.push_back({name, std::move(held)});
  return shards;
}

// A tensor that is larger than the limit gets a shard of its own.
std::vector<PlannedShard> ShardBySize(Tensors tensors, int64_t max_bytes) {
  std::vector<PlannedShard> shards(1);
  int64_t bytes = 0;
  for (PlannedTensor& tensor : tensors) {
    if (bytes > 0 && bytes + tensor.bytes() > max_bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    bytes += tensor.bytes();
    shards.back().tensors.push_back(std::move(tensor));
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    shards[i].name = shards.size() == 1
                         ? checkpoint::kSingleFile
                         : absl::StrFormat("model-%05d-of-%05d.safetensors", i + 1, shards.size());
  }
  return shards;
}

// Of the modules, transformers passes over only layer 61, where DeepSeek-V3's own lies.
Tensors TakeUnexpectedModules(const v1::Model& model, Tensors& tensors) {
  constexpr int kExpected = 61;
  const auto modules = std::ranges::stable_partition(tensors, [&](const PlannedTensor& tensor) {
    return tensor.layer < Blocks(model).main_layers() || tensor.layer == kExpected;
  });
  Tensors taken(std::move_iterator(modules.begin()), std::move_iterator(modules.end()));
  tensors.erase(modules.begin(), modules.end());
  return taken;
}

}  // namespace

TensorPlan PlanTensors(const v1::JobSpec& job, Family family, const Source* source,
                       std::optional<int64_t> max_shard_bytes) {
  constexpr int64_t kUsualShardBytes = 5'000'000'000;
  const v1::Model& model = job.model();
  const TensorsByName none;
  const TensorsByName& stored = source == nullptr ? none : source->tensors;
  const HuggingFaceNaming naming =
      stored.empty() ? PublishedNaming(family) : checkpoint::DetectNaming(stored);

  TensorPlan plan = {.parameters = DeclareParameters(model), .shards = {}};
  Tensors tensors;
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    const ParameterDeclaration& parameter = plan.parameters[i];
    for (const auto& part : checkpoint::HuggingFaceTensors(parameter, model, naming)) {
      tensors.emplace_back(Named(part.name, part.shape, parameter.layer)).values =
          PlannedTensor::Part{i, part.place};
    }
  }
  if (family == Family::kDeepSeekV3) AddDeepSeekStandIns(model, tensors);
  AddCopies(model, family, stored, tensors);
  for (PlannedTensor& tensor : tensors) {
    tensor.stored.dtype = DtypeOf(tensor.stored.name, family, job.precision().dtype());
  }
  for (const auto& [name, located] : stored) {
    if (checkpoint::IsLeftOver(name) && checkpoint::IsReadableAsFloat(located.tensor)) {
      tensors.push_back({.stored = located.tensor, .values = located});
    }
  }

  Tensors modules = TakeUnexpectedModules(model, tensors);
  const bool like_source =
      !max_shard_bytes && std::ranges::all_of(tensors, [&](const auto& tensor) {
        return stored.contains(tensor.stored.name);
      });
  plan.shards = like_source
                    ? ShardLikeSource(std::move(tensors), stored)
                    : ShardBySize(std::move(tensors), max_shard_bytes.value_or(kUsualShardBytes));
  if (!modules.empty()) plan.shards.push_back({checkpoint::kModulesFile, std::move(modules)});
  // Wide tensors come first, so that each is aligned for readers that map the file.
  for (PlannedShard& shard : plan.shards) {
    std::ranges::stable_partition(shard.tensors,
                                  [](const auto& tensor) { return tensor.stored.dtype == "F32"; });
  }
  return plan;
}

}  // namespace baton::cli
