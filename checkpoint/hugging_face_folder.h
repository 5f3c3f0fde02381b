#ifndef BATON_CHECKPOINT_HUGGING_FACE_FOLDER_H_
#define BATON_CHECKPOINT_HUGGING_FACE_FOLDER_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "checkpoint/safetensors.h"

namespace baton::checkpoint {

inline constexpr char kConfigFile[] = "config.json";
inline constexpr char kSingleFile[] = "model.safetensors";
inline constexpr char kIndexFile[] = "model.safetensors.index.json";
// Multi-token prediction modules that transformers would report as unexpected. No index names it.
inline constexpr char kModulesFile[] = "mtp.safetensors";

struct LocatedTensor {
  std::string path;
  StoredTensor tensor;
};
using TensorsByName = std::map<std::string, LocatedTensor>;

// Reads only headers. As in transformers, a single file wins over an index.
absl::StatusOr<TensorsByName> ListHuggingFaceTensors(const std::string& folder,
                                                     FileSystem& files = LocalFileSystem());

// Stops reading at the first difference.
absl::StatusOr<bool> HaveEqualValues(const LocatedTensor& a, const LocatedTensor& b,
                                     FileSystem& files = LocalFileSystem());

bool IsHuggingFaceFolder(const std::string& folder);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_HUGGING_FACE_FOLDER_H_
