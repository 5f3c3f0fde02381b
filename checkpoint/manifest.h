#ifndef BATON_CHECKPOINT_MANIFEST_H_
#define BATON_CHECKPOINT_MANIFEST_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file_system.h"
#include "baton/v1/checkpoint.pb.h"
#include "checkpoint/box.h"

namespace baton::checkpoint {

inline constexpr int kFormatVersion = 1;

// 16 MiB. A reader reads and verifies whole pieces, so this bounds its waste and its memory.
inline constexpr int64_t kMaxPieceElements = int64_t{1} << 22;

// "weight", "exp_avg" or "exp_avg_sq".
std::string KindName(v1::TensorKind kind);

Box BoxOf(const v1::TensorPiece& piece);
// Its name in its shard's header.
std::string PieceKey(const v1::TensorPiece& piece);

uint32_t Crc32c(std::string_view bytes);

// Whether the pieces cover each tensor that they name exactly once, and fill their files.
absl::Status CheckPieces(const v1::CheckpointManifest& manifest);
// That, and whether its names, counts and positions are possible.
absl::Status CheckManifest(const v1::CheckpointManifest& manifest);

// The contents of manifest.json, checksum included.
absl::StatusOr<std::string> SerializeManifest(v1::CheckpointManifest manifest);

// The manifest in a step folder. DataLoss if it is damaged, FailedPrecondition if a newer Baton
// wrote it.
absl::StatusOr<v1::CheckpointManifest> ReadManifest(const std::string& step_folder,
                                                    FileSystem& files = LocalFileSystem());

}  // namespace baton::checkpoint

#endif  // BATON_CHECKPOINT_MANIFEST_H_
