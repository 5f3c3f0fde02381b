#include "base/file_faults.h"

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/status_macros.h"

namespace baton::testing {

class FaultyFileSystem::CountedFile final : public ReadableFile {
 public:
  CountedFile(std::unique_ptr<ReadableFile> file, int64_t& bytes_read)
      : file_(std::move(file)), bytes_read_(bytes_read) {}

  int64_t size() const override { return file_->size(); }
  absl::Status Read(int64_t offset, int64_t count, void* destination) const override {
    bytes_read_ += count;
    return file_->Read(offset, count, destination);
  }

 private:
  std::unique_ptr<ReadableFile> file_;
  int64_t& bytes_read_;
};

class FaultyFileSystem::TrackedFile final : public WritableFile {
 public:
  TrackedFile(FaultyFileSystem& owner, std::string path, std::unique_ptr<WritableFile> file)
      : owner_(owner), path_(std::move(path)), file_(std::move(file)) {}

  absl::Status Append(std::string_view bytes) override {
    RETURN_IF_ERROR(owner_.BeginChange(path_));
    if (owner_.disk_full_) return absl::ErrnoToStatus(ENOSPC, "cannot write " + path_);
    size_ += std::ssize(bytes);
    return file_->Append(bytes);
  }

  absl::Status Sync() override {
    RETURN_IF_ERROR(owner_.BeginChange(path_));
    owner_.synced_sizes_[path_] = size_;
    return absl::OkStatus();
  }

 private:
  FaultyFileSystem& owner_;
  std::string path_;
  std::unique_ptr<WritableFile> file_;
  int64_t size_ = 0;
};

void FaultyFileSystem::DropUnsyncedData() {
  std::error_code already_gone;
  for (const auto& [path, size] : synced_sizes_) {
    std::filesystem::resize_file(path, size, already_gone);
  }
}

void FaultyFileSystem::DropUnsyncedNames() {
  std::error_code already_gone;
  for (; !unsynced_names_.empty(); unsynced_names_.pop_back()) {
    const NewName& name = unsynced_names_.back();
    if (name.renamed_from.empty()) {
      std::filesystem::remove_all(name.path, already_gone);
    } else {
      std::filesystem::rename(name.path, name.renamed_from, already_gone);
    }
  }
}

absl::StatusOr<std::unique_ptr<ReadableFile>> FaultyFileSystem::Open(const std::string& path) {
  ASSIGN_OR_RETURN(std::unique_ptr<ReadableFile> file, real_.Open(path));
  return std::make_unique<CountedFile>(std::move(file), bytes_read_);
}

absl::StatusOr<std::unique_ptr<WritableFile>> FaultyFileSystem::Create(const std::string& path) {
  RETURN_IF_ERROR(BeginChange(path));
  ASSIGN_OR_RETURN(std::unique_ptr<WritableFile> file, real_.Create(path));
  synced_sizes_[path] = 0;
  unsynced_names_.push_back({path, ""});
  return std::make_unique<TrackedFile>(*this, path, std::move(file));
}

absl::Status FaultyFileSystem::CreateDirectory(const std::string& path) {
  RETURN_IF_ERROR(BeginChange(path));
  RETURN_IF_ERROR(real_.CreateDirectory(path));
  unsynced_names_.push_back({path, ""});
  return absl::OkStatus();
}

absl::Status FaultyFileSystem::Rename(const std::string& from, const std::string& to) {
  RETURN_IF_ERROR(BeginChange(from));
  RETURN_IF_ERROR(real_.Rename(from, to));
  if (const auto moved = synced_sizes_.extract(from)) synced_sizes_[to] = moved.mapped();
  unsynced_names_.push_back({to, from});
  return absl::OkStatus();
}

absl::Status FaultyFileSystem::Remove(const std::string& path) {
  RETURN_IF_ERROR(BeginChange(path));
  return real_.Remove(path);
}

absl::Status FaultyFileSystem::SyncDirectory(const std::string& path) {
  RETURN_IF_ERROR(BeginChange(path));
  std::erase_if(unsynced_names_, [&](const NewName& name) {
    return std::filesystem::path(name.path).parent_path() == path;
  });
  return absl::OkStatus();
}

absl::Status FaultyFileSystem::BeginChange(const std::string& path) {
  if (changes_left_.has_value() && (*changes_left_)-- <= 0) died_ = true;
  return died_ ? absl::UnavailableError("killed before changing " + path) : absl::OkStatus();
}

}  // namespace baton::testing
