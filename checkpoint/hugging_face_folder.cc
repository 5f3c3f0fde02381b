#include "checkpoint/hugging_face_folder.h"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "checkpoint/box.h"

namespace baton::checkpoint {
namespace {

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

}  // namespace

absl::StatusOr<TensorsByName> ListHuggingFaceTensors(const std::string& folder, FileSystem& files) {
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
  if (files.Exists(JoinPath(folder, kModulesFile))) shards.insert(kModulesFile);

  TensorsByName tensors;
  for (const std::string& shard : shards) {
    const std::string path = JoinPath(folder, shard);
    ASSIGN_OR_RETURN(const std::vector<StoredTensor> stored, ListSafetensors(path, files));
    for (const StoredTensor& tensor : stored) {
      const auto [entry, added] = tensors.emplace(tensor.name, LocatedTensor{path, tensor});
      if (!added) {
        return absl::InvalidArgumentError(
            absl::StrCat(tensor.name, " is in both ", entry->second.path, " and ", path));
      }
    }
  }
  return tensors;
}

absl::StatusOr<bool> HaveEqualValues(const LocatedTensor& a, const LocatedTensor& b,
                                     FileSystem& files) {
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

bool IsHuggingFaceFolder(const std::string& folder) {
  return LocalFileSystem().Exists(JoinPath(folder, kConfigFile));
}

}  // namespace baton::checkpoint
