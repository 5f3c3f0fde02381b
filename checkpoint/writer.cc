#include "checkpoint/writer.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/activity.h"
#include "base/status_macros.h"
#include "checkpoint/manifest.h"
#include "checkpoint/safetensors.h"
#include "parameters/declaration.h"

namespace baton::checkpoint {
namespace {

constexpr std::string_view kSharedFolderHint =
    "; every node must see the same checkpoint directory, and it must not be removed during a run";

// A shard's description, and the bytes of each of its pieces.
struct PendingShard {
  v1::ShardFile file;
  std::vector<std::string_view> contents;
};

bool AllFinite(const float* values, int64_t count) {
  // Without a branch and in blocks of a fixed size, so that the compiler vectorises it.
  constexpr int64_t kBlock = 64;
  constexpr uint32_t kExponent = 0x7f800000;
  const auto is_bad = [&](int64_t i) {
    return (std::bit_cast<uint32_t>(values[i]) & kExponent) == kExponent;
  };
  int bad = 0;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) bad |= static_cast<int>(is_bad(done + i));
  }
  for (; done < count; ++done) bad |= static_cast<int>(is_bad(done));
  return bad == 0;
}

// Cuts `slice` into pieces, between whole rows of the outermost dimension that allows it.
void AddPieces(const TensorSlice& slice, int64_t max_elements, PendingShard& shard) {
  int64_t row = 1;
  for (auto size = slice.box.shape.rbegin(); size != slice.box.shape.rend(); ++size) {
    if (*size == 0 || row * *size > max_elements) break;
    row *= *size;
  }
  const int64_t stride = max_elements / row * row;
  const int64_t elements = slice.box.elements();
  const float* data = slice.data;
  for (int64_t begin = 0; begin < elements; begin += stride) {
    for (const Box& box : SplitFlatRange(slice.box, begin, std::min(begin + stride, elements))) {
      v1::TensorPiece& piece = *shard.file.add_pieces();
      piece.set_name(slice.name);
      piece.set_kind(slice.kind);
      piece.mutable_global_shape()->Assign(slice.global_shape.begin(), slice.global_shape.end());
      piece.mutable_offsets()->Assign(box.offsets.begin(), box.offsets.end());
      piece.mutable_shape()->Assign(box.shape.begin(), box.shape.end());
      piece.set_crc32c(Crc32c(shard.contents.emplace_back(reinterpret_cast<const char*>(data),
                                                          box.elements() * sizeof(float))));
      data += box.elements();
    }
  }
}

// Returns the safetensors header, and records in the shard where everything lies.
std::string LayOut(PendingShard& shard) {
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> metadata = {
      {"format", "pt"}, {"baton_format_version", absl::StrCat(kFormatVersion)}};
  for (const v1::TensorPiece& piece : shard.file.pieces()) {
    const std::string key = PieceKey(piece);
    tensors.push_back({.name = key, .dtype = "F32", .shape = BoxOf(piece).shape});
    metadata[key] = absl::StrFormat("global_shape=%s crc32c=%d",
                                    absl::StrJoin(piece.global_shape(), ","), piece.crc32c());
  }
  std::string header = LayOutSafetensors(absl::MakeSpan(tensors), metadata);
  for (int i = 0; i < shard.file.pieces_size(); ++i) {
    shard.file.mutable_pieces(i)->set_file_offset(tensors[i].file_offset);
  }
  shard.file.set_header_size(std::ssize(header));
  shard.file.set_header_crc32c(Crc32c(header));
  shard.file.set_size(tensors.back().file_offset + std::ssize(shard.contents.back()));
  return header;
}

absl::Status CheckParameters(const v1::CheckpointManifest& manifest) {
  std::map<std::pair<std::string_view, v1::TensorKind>, absl::Span<const int64_t>> shapes;
  for (const v1::ShardFile& shard : manifest.shards()) {
    for (const v1::TensorPiece& piece : shard.pieces()) {
      shapes[{piece.name(), piece.kind()}] = piece.global_shape();
    }
  }
  for (const auto& parameter : DeclareParameters(manifest.job().model())) {
    for (const v1::TensorKind kind :
         {v1::TENSOR_KIND_WEIGHT, v1::TENSOR_KIND_EXP_AVG, v1::TENSOR_KIND_EXP_AVG_SQ}) {
      const auto found = shapes.find({parameter.name, kind});
      if (found == shapes.end() || found->second != parameter.shape) {
        return absl::InvalidArgumentError(absl::StrCat("no rank wrote the ", KindName(kind), " of ",
                                                       parameter.name, " ",
                                                       ShapeToString(parameter.shape)));
      }
    }
  }
  return absl::OkStatus();
}

// Catches ranks that wrote to disks of their own.
absl::Status CheckVisible(const std::string& path, int64_t size, FileSystem& files) {
  const absl::StatusOr<std::unique_ptr<ReadableFile>> file = files.Open(path);
  if (!file.ok() && !absl::IsNotFound(file.status())) return file.status();
  if (file.ok() && (*file)->size() == size) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("rank 0 does not see the ", size, " bytes of ", path, kSharedFolderHint));
}

}  // namespace

absl::StatusOr<v1::RankShards> WriteShards(const CheckpointId& id, int rank,
                                           absl::Span<const TensorSlice> slices, FileSystem& files,
                                           int64_t max_piece_elements) {
  // The moments have a file of their own, so that the weights load without it.
  PendingShard model;
  PendingShard optimizer;
  model.file.set_name(ModelFile(rank));
  optimizer.file.set_name(OptimizerFile(rank));
  for (const TensorSlice& slice : slices) {
    if (!slice.box.FitsIn(slice.global_shape)) {
      return absl::InternalError(absl::StrCat(slice.box.ToString(), " is outside ", slice.name, " ",
                                              ShapeToString(slice.global_shape)));
    }
    if (!AllFinite(slice.data, slice.box.elements())) {
      return absl::AbortedError(
          absl::StrCat("the ", KindName(slice.kind), " of ", slice.name, " is not finite"));
    }
    Activity::Current().Tick();
    AddPieces(slice, max_piece_elements, slice.kind == v1::TENSOR_KIND_WEIGHT ? model : optimizer);
  }

  // The attempt's folder is the claim's to create: a rank that outlives it must not bring it back.
  const std::string folder = id.Path();
  absl::Status made = files.CreateDirectory(folder);
  if (absl::IsNotFound(made)) {
    return absl::FailedPreconditionError(absl::StrCat(made.message(), kSharedFolderHint));
  }
  if (!made.ok() && !absl::IsAlreadyExists(made)) return made;

  std::vector<std::string> created;
  absl::Cleanup undo = [&] {
    for (const std::string& path : created) files.Remove(path).IgnoreError();
  };
  v1::RankShards written;
  for (PendingShard* shard : {&model, &optimizer}) {
    if (shard->contents.empty()) continue;
    const std::string path = JoinPath(folder, shard->file.name());
    ASSIGN_OR_RETURN(const std::unique_ptr<WritableFile> file, files.Create(path));
    created.push_back(path);
    RETURN_IF_ERROR(file->Append(LayOut(*shard)));
    for (const std::string_view bytes : shard->contents) RETURN_IF_ERROR(file->Append(bytes));
    RETURN_IF_ERROR(file->Sync());
    *written.add_files() = std::move(shard->file);
  }
  RETURN_IF_ERROR(files.SyncDirectory(folder));
  std::move(undo).Cancel();
  return written;
}

absl::Status Commit(const CheckpointId& id, v1::CheckpointManifest manifest,
                    absl::Span<const v1::RankShards> shards, const History& history,
                    FileSystem& files) {
  const std::string folder = id.Path();
  manifest.set_attempt(id.attempt);
  manifest.set_step(id.step);
  manifest.clear_shards();
  for (const v1::RankShards& rank : shards) manifest.mutable_shards()->MergeFrom(rank.files());
  manifest.mutable_history()->set_name(kHistoryFile);
  manifest.mutable_history()->set_size(history.bytes());
  // One that no reader accepts would still make pruning remove the good ones.
  absl::Status whole = CheckManifest(manifest);
  whole.Update(CheckParameters(manifest));
  if (!whole.ok()) {
    return absl::InternalError(absl::StrCat("not committing ", folder, ": ", whole.message()));
  }
  for (const v1::ShardFile& shard : manifest.shards()) {
    RETURN_IF_ERROR(CheckVisible(JoinPath(folder, shard.name()), shard.size(), files));
  }

  ASSIGN_OR_RETURN(const auto history_file, files.Create(JoinPath(folder, kHistoryFile)));
  ASSIGN_OR_RETURN(const uint32_t checksum, history.WriteTo(*history_file));
  RETURN_IF_ERROR(history_file->Sync());
  manifest.mutable_history()->set_crc32c(checksum);

  ASSIGN_OR_RETURN(const std::string text, SerializeManifest(std::move(manifest)));
  const std::string path = JoinPath(folder, kManifestFile);
  const std::string partial = absl::StrCat(path, kPartialSuffix);
  RETURN_IF_ERROR(files.WriteAll(partial, text));
  // Everything that the manifest names is durable before the manifest can be.
  RETURN_IF_ERROR(files.SyncDirectory(folder));
  RETURN_IF_ERROR(files.SyncDirectory(AttemptPath(id.directory, id.attempt)));
  RETURN_IF_ERROR(files.Rename(partial, path));
  return files.SyncDirectory(folder);
}

}  // namespace baton::checkpoint
