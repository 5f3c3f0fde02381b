#ifndef BATON_CHECKPOINT_SAFETENSORS_H_
#define BATON_CHECKPOINT_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/file_system.h"

namespace baton::checkpoint {

// The limit of the format's reference reader.
inline constexpr int64_t kMaxHeaderBytes = 100'000'000;

struct StoredTensor {
  std::string name;
  // As the format spells it, such as "BF16".
  std::string dtype;
  std::vector<int64_t> shape;
  // From the start of the file.
  int64_t file_offset = 0;
};

// The tensors of a safetensors file, whose header is checked against the file's size.
absl::StatusOr<std::vector<StoredTensor>> ListSafetensors(const std::string& path,
                                                          FileSystem& files);
// The same, from all the bytes before the data. Its errors do not name the file.
absl::StatusOr<std::vector<StoredTensor>> ListSafetensors(std::string_view start,
                                                          int64_t file_size);

// The weight_map of a model.safetensors.index.json: each tensor's file.
absl::StatusOr<std::map<std::string, std::string>> ReadSafetensorsIndex(const std::string& path,
                                                                        FileSystem& files);

// F32, BF16 and F16.
bool IsReadableAsFloat(const StoredTensor& tensor);

// Reads `count` elements from flat position `first`, widened to fp32.
absl::Status ReadAsFloat(const ReadableFile& file, const StoredTensor& tensor, int64_t first,
                         int64_t count, float* destination);

// The bytes that precede the data of `tensors`, stored in this order. Sets each file_offset.
std::string LayOutSafetensors(absl::Span<StoredTensor> tensors,
                              const std::map<std::string, std::string>& metadata);

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_SAFETENSORS_H_
