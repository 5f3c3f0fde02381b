#include "checkpoint/reader.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "checkpoint/directory.h"
#include "checkpoint/manifest.h"
#include "checkpoint/safetensors.h"

namespace baton::checkpoint {
namespace {

absl::Status Damaged(std::string_view path, std::string_view why) {
  return absl::DataLossError(absl::StrCat(path, " is damaged: ", why));
}

absl::Status CheckSize(std::string_view path, int64_t size, int64_t expected) {
  if (size == expected) return absl::OkStatus();
  return Damaged(path, absl::StrCat("it has ", size, " bytes, and the manifest says ", expected));
}

bool HoldsWeights(const v1::ShardFile& shard) {
  return std::ranges::any_of(shard.pieces(), [](const v1::TensorPiece& piece) {
    return piece.kind() == v1::TENSOR_KIND_WEIGHT;
  });
}

// A piece's checksum vouches for its bytes, and only the header for whose bytes they are.
bool Describes(std::string_view header, const v1::ShardFile& shard) {
  const absl::StatusOr<std::vector<StoredTensor>> tensors = ListSafetensors(header, shard.size());
  const auto same = [](const StoredTensor& tensor, const v1::TensorPiece& piece) {
    return tensor.name == PieceKey(piece) && tensor.file_offset == piece.file_offset() &&
           std::ranges::equal(tensor.shape, piece.shape());
  };
  return tensors.ok() && std::ranges::equal(*tensors, shard.pieces(), same);
}

class FolderReader final : public Reader {
 public:
  FolderReader(std::string path, v1::CheckpointManifest manifest, std::unique_ptr<FileLock> lock,
               FileSystem& files)
      : path_(std::move(path)),
        manifest_(std::move(manifest)),
        lock_(std::move(lock)),
        files_(files),
        header_verified_(manifest_.shards_size()) {
    for (int shard = 0; shard < manifest_.shards_size(); ++shard) {
      for (const v1::TensorPiece& piece : manifest_.shards(shard).pieces()) {
        tensors_[{piece.name(), piece.kind()}].push_back({shard, &piece, BoxOf(piece)});
      }
    }
  }

  const std::string& path() const override { return path_; }
  const v1::CheckpointManifest& manifest() const override { return manifest_; }

  absl::Status CheckFiles(bool with_optimizer) const override {
    for (const v1::ShardFile& shard : manifest_.shards()) {
      if (!with_optimizer && !HoldsWeights(shard)) continue;
      const absl::Status status = CheckFile(shard.name(), shard.size());
      if (absl::IsNotFound(status) && !HoldsWeights(shard)) {
        return absl::NotFoundError(absl::StrCat(
            status.message(),
            "; to resume without the optimizer files, set `checkpoint.load_optimizer: false`"));
      }
      RETURN_IF_ERROR(status);
    }
    return CheckFile(manifest_.history().name(), manifest_.history().size());
  }

  std::vector<absl::Status> Verify() const override {
    std::vector<absl::Status> errors = {ReadHistory().status()};
    for (int shard = 0; shard < manifest_.shards_size(); ++shard) {
      errors.push_back(VerifyShard(shard));
    }
    std::erase(errors, absl::OkStatus());
    return errors;
  }

  absl::Status CheckWeights(const v1::Model& model) const override {
    std::set<std::string, std::less<>> declared;
    for (const ParameterDeclaration& parameter : DeclareParameters(model)) {
      RETURN_IF_ERROR(Find(parameter, v1::TENSOR_KIND_WEIGHT).status());
      declared.insert(parameter.name);
    }
    for (const auto& [key, pieces] : tensors_) {
      if (key.second == v1::TENSOR_KIND_WEIGHT && !declared.contains(key.first)) {
        return absl::InvalidArgumentError(
            absl::StrCat(path_, " holds ", key.first, ", which the model would drop"));
      }
    }
    for (const v1::ShardFile& shard : manifest_.shards()) {
      if (HoldsWeights(shard)) RETURN_IF_ERROR(CheckFile(shard.name(), shard.size()));
    }
    return absl::OkStatus();
  }

  absl::Status ReadTensor(const ParameterDeclaration& parameter, v1::TensorKind kind,
                          const Box& box, float* destination) const override {
    RETURN_IF_ERROR(CheckBox(parameter, box));
    ASSIGN_OR_RETURN(const absl::Span<const Piece> pieces, Find(parameter, kind));
    // The pieces are in shard order, so one open file is enough however many ranks saved.
    std::unique_ptr<ReadableFile> file;
    int open_shard = -1;
    std::vector<float> values;
    for (const Piece& piece : pieces) {
      if (!Intersect(piece.box, box)) continue;
      if (std::exchange(open_shard, piece.shard) != piece.shard) {
        ASSIGN_OR_RETURN(file, OpenShard(piece.shard));
      }
      RETURN_IF_ERROR(ReadPiece(*file, piece, values));
      CopyShared(piece.box, values.data(), box, destination);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<v1::MetricsHistory> ReadHistory() const override {
    const std::string file = JoinPath(path_, manifest_.history().name());
    RETURN_IF_ERROR(CheckFile(manifest_.history().name(), manifest_.history().size()));
    ASSIGN_OR_RETURN(const std::string bytes, files_.ReadAll(file));
    v1::MetricsHistory history;
    if (Crc32c(bytes) != manifest_.history().crc32c() || !history.ParseFromString(bytes)) {
      return Damaged(file, "its checksum does not match");
    }
    return history;
  }

 private:
  struct Piece {
    int shard;
    const v1::TensorPiece* stored;
    Box box;
  };

  absl::StatusOr<absl::Span<const Piece>> Find(const ParameterDeclaration& parameter,
                                               v1::TensorKind kind) const {
    const auto found = tensors_.find({parameter.name, kind});
    if (found == tensors_.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path_, " holds no ", KindName(kind), " of ", parameter.name));
    }
    const absl::Span<const int64_t> shape = found->second.front().stored->global_shape();
    if (shape != parameter.shape) {
      return absl::InvalidArgumentError(absl::StrCat(path_, " holds ", parameter.name, " as ",
                                                     ShapeToString(shape), ", and the model needs ",
                                                     ShapeToString(parameter.shape)));
    }
    return absl::MakeConstSpan(found->second);
  }

  absl::Status ReadPiece(const ReadableFile& file, const Piece& piece,
                         std::vector<float>& values) const {
    values.resize(piece.box.elements());
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                                 values.size() * sizeof(float));
    RETURN_IF_ERROR(file.Read(piece.stored->file_offset(), std::ssize(bytes), values.data()));
    if (Crc32c(bytes) == piece.stored->crc32c()) return absl::OkStatus();
    return Damaged(
        JoinPath(path_, manifest_.shards(piece.shard).name()),
        absl::StrCat("the checksum of the ", KindName(piece.stored->kind()), " of ",
                     piece.stored->name(), " ", piece.box.ToString(), " does not match"));
  }

  absl::Status VerifyShard(int shard) const {
    ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, OpenShard(shard));
    std::vector<float> values;
    for (const v1::TensorPiece& piece : manifest_.shards(shard).pieces()) {
      RETURN_IF_ERROR(ReadPiece(*file, {shard, &piece, BoxOf(piece)}, values));
    }
    return absl::OkStatus();
  }

  absl::Status CheckFile(std::string_view name, int64_t size) const {
    const std::string file = JoinPath(path_, name);
    ASSIGN_OR_RETURN(const FileInfo info, files_.Stat(file));
    return CheckSize(file, info.size, size);
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenShard(int index) const {
    const v1::ShardFile& shard = manifest_.shards(index);
    const std::string shard_path = JoinPath(path_, shard.name());
    ASSIGN_OR_RETURN(std::unique_ptr<ReadableFile> file, files_.Open(shard_path));
    RETURN_IF_ERROR(CheckSize(shard_path, file->size(), shard.size()));
    if (!header_verified_[index]) {
      std::string header(shard.header_size(), '\0');
      RETURN_IF_ERROR(file->Read(0, shard.header_size(), header.data()));
      if (Crc32c(header) != shard.header_crc32c()) {
        return Damaged(shard_path, "the checksum of its header does not match");
      }
      if (!Describes(header, shard)) {
        return Damaged(shard_path, "its header and the manifest name different pieces");
      }
      header_verified_[index] = true;
    }
    return file;
  }

  const std::string path_;
  const v1::CheckpointManifest manifest_;
  const std::unique_ptr<FileLock> lock_;
  FileSystem& files_;
  // Points into manifest_.
  std::map<std::pair<std::string_view, v1::TensorKind>, std::vector<Piece>> tensors_;
  mutable std::vector<std::atomic<bool>> header_verified_;
};

absl::StatusOr<std::unique_ptr<Reader>> OpenFolder(const std::string& folder, FileSystem& files) {
  ASSIGN_OR_RETURN(std::unique_ptr<FileLock> lock, HoldCheckpoint(folder, files));
  ASSIGN_OR_RETURN(v1::CheckpointManifest manifest, ReadManifest(folder, files));
  return std::make_unique<FolderReader>(folder, std::move(manifest), std::move(lock), files);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> Reader::Open(const std::string& path, FileSystem& files) {
  // A live job may prune the latest checkpoint as it is found, but only once a newer one is whole.
  for (std::string tried;;) {
    ASSIGN_OR_RETURN(const std::string folder, FindCheckpoint(path, files));
    absl::StatusOr<std::unique_ptr<Reader>> reader = OpenFolder(folder, files);
    if (!absl::IsNotFound(reader.status()) || std::exchange(tried, folder) == folder) return reader;
  }
}

}  // namespace baton::checkpoint
