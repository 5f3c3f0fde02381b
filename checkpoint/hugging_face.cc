#include "checkpoint/hugging_face.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "checkpoint/hugging_face_names.h"
#include "checkpoint/safetensors.h"

namespace baton::checkpoint {
namespace {

constexpr char kSingleFile[] = "model.safetensors";
constexpr char kIndexFile[] = "model.safetensors.index.json";
constexpr char kEmbedding[] = "model.embed_tokens.weight";
constexpr char kOutput[] = "lm_head.weight";

struct Located {
  std::string path;
  StoredTensor tensor;
};
using TensorsByName = std::map<std::string, Located>;

absl::Status NoWeightsError(const std::string& folder, FileSystem& files) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  std::string message = absl::StrCat(folder, " has neither ", kSingleFile, " nor ", kIndexFile);
  for (const std::string& name : names) {
    if (name == kSingleFile || name == kIndexFile) {
      return files.Stat(JoinPath(folder, name)).status();  // A link to nothing.
    }
    if (name.starts_with("pytorch_model")) {
      absl::StrAppend(&message, "; Baton does not read pickled weights such as ", name,
                      ", so load the model in transformers and call save_pretrained");
      break;
    }
  }
  return absl::NotFoundError(message);
}

// As in transformers, a single file wins over an index.
absl::StatusOr<TensorsByName> ListTensors(const std::string& folder, FileSystem& files) {
  std::set<std::string> shards;
  if (files.Exists(JoinPath(folder, kSingleFile))) {
    shards.insert(kSingleFile);
  } else if (files.Exists(JoinPath(folder, kIndexFile))) {
    ASSIGN_OR_RETURN(const auto index, ReadSafetensorsIndex(JoinPath(folder, kIndexFile), files));
    for (const auto& [tensor, shard] : index) {
      // It would get past a controller's --allow-path.
      if (shard.find('/') != std::string::npos) {
        return absl::InvalidArgumentError(absl::StrCat(JoinPath(folder, kIndexFile), " puts ",
                                                       tensor, " in ", shard,
                                                       ", but shards must lie beside their index"));
      }
      shards.insert(shard);
    }
  } else {
    return NoWeightsError(folder, files);
  }

  TensorsByName tensors;
  for (const std::string& shard : shards) {
    const std::string path = JoinPath(folder, shard);
    ASSIGN_OR_RETURN(const std::vector<StoredTensor> stored, ListSafetensors(path, files));
    for (const StoredTensor& tensor : stored) {
      // Older folders store this buffer, which rope_theta determines.
      if (tensor.name.ends_with("rotary_emb.inv_freq")) continue;
      const auto [entry, added] = tensors.emplace(tensor.name, Located{path, tensor});
      if (!added) {
        return absl::InvalidArgumentError(
            absl::StrCat(tensor.name, " is in both ", entry->second.path, " and ", path));
      }
    }
  }
  return tensors;
}

HuggingFaceNaming DetectNaming(const TensorsByName& tensors) {
  using Experts = HuggingFaceNaming::Experts;
  const auto any_has = [&](std::string_view part) {
    return std::ranges::any_of(
        tensors, [&](const auto& entry) { return absl::StrContains(entry.first, part); });
  };
  HuggingFaceNaming naming{"mlp", Experts::kNamed};
  if (any_has(".block_sparse_moe.")) naming.block = "block_sparse_moe";
  if (any_has(".w1.weight")) naming.experts = Experts::kNumbered;
  if (any_has(".experts.gate_up_proj")) naming.experts = Experts::kFused;
  return naming;
}

absl::StatusOr<bool> HaveEqualValues(const Located& a, const Located& b, FileSystem& files) {
  if (a.tensor.shape != b.tensor.shape || !IsReadableAsFloat(a.tensor) ||
      !IsReadableAsFloat(b.tensor)) {
    return false;
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file_a, files.Open(a.path));
  ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file_b, files.Open(b.path));
  constexpr int64_t kChunk = int64_t{1} << 20;
  std::vector<float> values_a;
  std::vector<float> values_b;
  const int64_t elements = Box::Whole(a.tensor.shape).elements();
  for (int64_t first = 0; first < elements && values_a == values_b; first += kChunk) {
    const int64_t count = std::min(kChunk, elements - first);
    values_a.resize(count);
    values_b.resize(count);
    RETURN_IF_ERROR(ReadAsFloat(*file_a, a.tensor, first, count, values_a.data()));
    RETURN_IF_ERROR(ReadAsFloat(*file_b, b.tensor, first, count, values_b.data()));
  }
  return values_a == values_b;
}

// A tied weight may be stored under either name or both. Leaves only the embedding's.
absl::Status MergeTiedWeights(const std::string& folder, TensorsByName& tensors,
                              FileSystem& files) {
  const auto output = tensors.extract(kOutput);
  if (output.empty()) return absl::OkStatus();
  const auto [embedding, added] = tensors.emplace(kEmbedding, output.mapped());
  if (added) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool equal, HaveEqualValues(embedding->second, output.mapped(), files));
  if (equal) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(folder, ": the model ties its embeddings, but ", kOutput, " differs from ",
                   kEmbedding, "; set tie_word_embeddings to false in config.json"));
}

// Such as "missing: a; b; c; and 4 more".
void Summarize(std::string_view heading, const std::vector<std::string>& items,
               std::vector<std::string>& lines) {
  constexpr size_t kShown = 3;
  if (items.empty()) return;
  lines.push_back(absl::StrCat(
      heading, ": ", absl::StrJoin(absl::MakeConstSpan(items).subspan(0, kShown), "; "),
      items.size() > kShown ? absl::StrCat("; and ", items.size() - kShown, " more") : ""));
}

absl::Status CheckTensors(const std::string& folder, const v1::Model& model,
                          const HuggingFaceNaming& naming, const TensorsByName& tensors) {
  constexpr size_t kMostCounted = 100'000;
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::vector<std::string> unreadable;
  std::set<std::string> used;
  for (const spec::ParameterDeclaration& parameter : spec::DeclareParameters(model)) {
    for (const HuggingFaceTensor& wanted : HuggingFaceTensors(parameter, naming)) {
      used.insert(wanted.name);
      const auto found = tensors.find(wanted.name);
      if (found == tensors.end()) {
        missing.push_back(wanted.name);
      } else if (const StoredTensor& stored = found->second.tensor; !IsReadableAsFloat(stored)) {
        unreadable.push_back(absl::StrCat(wanted.name, " is ", stored.dtype));
      } else if (stored.shape != wanted.shape) {
        misshapen.push_back(absl::StrCat(wanted.name, " is ", ShapeToString(stored.shape), ", not ",
                                         ShapeToString(wanted.shape)));
      }
    }
    // A config can describe more tensors than memory could name.
    if (missing.size() > tensors.size() + kMostCounted) {
      return absl::InvalidArgumentError(absl::StrCat(
          folder, " lacks most of the tensors that its config describes, such as ", missing[0]));
    }
  }
  std::vector<std::string> unused;
  for (const auto& [name, located] : tensors) {
    if (!used.contains(name)) unused.push_back(name);
  }

  std::vector<std::string> lines;
  Summarize(folder + " lacks tensors", missing, lines);
  Summarize(folder + " has tensors of other shapes than its config gives", misshapen, lines);
  Summarize(folder + " has tensors that are not F32, BF16 or F16", unreadable, lines);
  Summarize(folder + " has tensors that the model would drop", unused, lines);
  return lines.empty() ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

class HuggingFaceWeights final : public WeightSource {
 public:
  HuggingFaceWeights(HuggingFaceNaming naming, TensorsByName tensors, FileSystem& files)
      : naming_(std::move(naming)), tensors_(std::move(tensors)), files_(files) {}

  absl::Status Read(const spec::ParameterDeclaration& parameter, const Box& box,
                    float* destination) const override {
    RETURN_IF_ERROR(CheckBox(parameter, box));
    for (const HuggingFaceTensor& wanted : HuggingFaceTensors(parameter, naming_)) {
      if (!Intersect(wanted.place, box)) continue;
      const auto found = tensors_.find(wanted.name);
      if (found == tensors_.end() || found->second.tensor.shape != wanted.shape) {
        return absl::InternalError(absl::StrCat(parameter.name, " is not of the opened model"));
      }
      const Located& located = found->second;
      ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, files_.Open(located.path));
      absl::Status status;
      ForEachSharedRun(wanted.place, box, [&](int64_t from, int64_t to, int64_t count) {
        if (status.ok()) status = ReadAsFloat(*file, located.tensor, from, count, destination + to);
      });
      RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

 private:
  const HuggingFaceNaming naming_;
  const TensorsByName tensors_;
  FileSystem& files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WeightSource>> OpenHuggingFace(const std::string& folder,
                                                              const v1::Model& model,
                                                              FileSystem& files) {
  ASSIGN_OR_RETURN(TensorsByName tensors, ListTensors(folder, files));
  if (model.tie_embeddings()) RETURN_IF_ERROR(MergeTiedWeights(folder, tensors, files));
  HuggingFaceNaming naming = DetectNaming(tensors);
  RETURN_IF_ERROR(CheckTensors(folder, model, naming, tensors));
  return std::make_unique<HuggingFaceWeights>(std::move(naming), std::move(tensors), files);
}

}  // namespace baton::checkpoint
