#include "controller/access_paths.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/terminal_text.h"
#include "baton/v1/job.pb.h"
#include "data/source_files.h"
#include "data/tokenizer_facts.h"
#include "spec/problems.h"

namespace baton::controller {
namespace {

namespace fs = std::filesystem;

// The kernel's limits.
constexpr int kMostLinks = 40;
constexpr size_t kLongestPath = 4095;
// A checkpoint directory holds attempts, steps and files, and no reader looks deeper.
constexpr int kFolderDepth = 3;

// Where `path` leads. Unlike weakly_canonical, it follows a link to nothing, through which a file
// could be created. Empty for a cycle.
std::optional<fs::path> FollowLinks(const fs::path& path) {
  std::deque<fs::path> parts(path.begin(), path.end());
  fs::path here;
  for (int links = 0; !parts.empty();) {
    const fs::path part = std::move(parts.front());
    parts.pop_front();
    if (part.empty() || part == ".") continue;
    here = part == ".." ? here.parent_path() : here / part;
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(here, not_a_link);
    if (not_a_link) continue;
    if (++links > kMostLinks) return std::nullopt;
    here = here.parent_path();
    parts.insert(parts.begin(), target.begin(), target.end());
  }
  return here;
}

absl::Status Refuse(const fs::path& path, std::string_view reason) {
  return absl::PermissionDeniedError(absl::StrCat(path.string(), " ", reason));
}

// The allowed folders as they are now, since they may be links or be mounted late.
class Fence {
 public:
  explicit Fence(const std::vector<std::string>& folders) {
    for (const std::string& folder : folders) {
      folders_.emplace_back(folder);
      if (const auto target = FollowLinks(folder)) folders_.push_back(*target);
    }
  }

  absl::Status CheckFile(const std::string& path) const {
    if (path.size() > kLongestPath || path.find('\0') != std::string::npos) {
      return absl::PermissionDeniedError("is not a valid path");
    }
    const fs::path written = path;
    // What it means depends on links that this machine may not see.
    if (std::ranges::find(written, "..") != written.end()) return Refuse(written, "contains `..`");
    // A link outside, such as /proc/self/cwd, may lead elsewhere on a worker.
    if (!Contains(written.lexically_normal()))
      return Refuse(written, "is not in an allowed folder");
    const std::optional<fs::path> target = FollowLinks(written);
    if (!target) return Refuse(written, "is in a cycle of links");
    return Contains(*target) ? absl::OkStatus() : Refuse(written, "leads outside through a link");
  }

  absl::Status CheckFolder(const std::string& path) const {
    RETURN_IF_ERROR(CheckFile(path));
    return CheckEntries(path, kFolderDepth);
  }

  // A tokenizer.json is read with the settings beside it.
  absl::Status CheckTokenizer(const std::string& path) const {
    RETURN_IF_ERROR(CheckFolder(path));
    for (const std::string& file : data::SettingsFilesOf(path)) RETURN_IF_ERROR(CheckFile(file));
    return absl::OkStatus();
  }

  absl::Status CheckSource(const std::string& path) const {
    RETURN_IF_ERROR(CheckFile(path));
    const absl::StatusOr<data::SourceFiles> files = data::FindSourceFiles(path);
    // In the first case only the workers may see the files, and in the second the job is invalid.
    if (absl::IsNotFound(files.status()) || absl::IsInvalidArgument(files.status())) {
      return absl::OkStatus();
    }
    if (!files.ok()) return Refuse(path, "cannot be listed by the controller");
    for (const std::string& file : files->paths) {
      if (files->format == data::SourceFormat::kText) {
        RETURN_IF_ERROR(CheckFile(file));
      } else {
        RETURN_IF_ERROR(CheckFile(file + ".bin"));
        RETURN_IF_ERROR(CheckFile(file + ".idx"));
      }
    }
    return absl::OkStatus();
  }

 private:
  bool Contains(const fs::path& path) const {
    return std::ranges::any_of(folders_, [&](const fs::path& folder) {
      return std::ranges::mismatch(folder, path).in1 == folder.end();
    });
  }

  absl::Status CheckEntries(const fs::path& folder, int depth) const {
    std::error_code error;
    std::error_code ignored;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->is_symlink(ignored)) RETURN_IF_ERROR(CheckFile(entry->path()));
      if (depth > 1 && entry->is_directory(ignored)) {
        RETURN_IF_ERROR(CheckEntries(entry->path(), depth - 1));
      }
    }
    return absl::OkStatus();
  }

  std::vector<fs::path> folders_;
};

}  // namespace

absl::StatusOr<AllowedPaths> AllowedPaths::Create(const std::vector<std::string>& folders) {
  AllowedPaths allowed;
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::path path = fs::absolute(folder, error).lexically_normal();
    if (folder.empty() || error || (fs::exists(path, error) && !fs::is_directory(path, error))) {
      return absl::InvalidArgumentError(
          absl::StrCat("--allow-path takes a folder, which \"", folder, "\" is not"));
    }
    allowed.folders_.push_back(path.has_filename() ? path : path.parent_path());
  }
  return allowed;
}

absl::Status AllowedPaths::Check(const v1::JobSpec& job) const {
  if (folders_.empty()) return absl::OkStatus();
  const Fence fence(folders_);
  std::string problems;
  const auto check = [&](std::string_view key, const std::string& path, auto method) {
    // An empty one is refused later, as missing.
    if (path.empty()) return;
    const absl::Status status = (fence.*method)(path);
    if (!status.ok()) absl::StrAppend(&problems, "\n  ", key, ": ", TerminalLine(status.message()));
  };
  check("model.init_from", job.model().init_from(), &Fence::CheckFolder);
  for (int i = 0; i < job.data().sources_size(); ++i) {
    check(spec::ItemKey("data.sources", i, "path"), job.data().sources(i).path(),
          &Fence::CheckSource);
  }
  for (int i = 0; i < job.data().validation_sources_size(); ++i) {
    check(spec::ItemKey("data.validation_sources", i, "path"),
          job.data().validation_sources(i).path(), &Fence::CheckSource);
  }
  if (job.data().tokenizer() != data::kBytesTokenizer) {
    check("data.tokenizer", job.data().tokenizer(), &Fence::CheckTokenizer);
  }
  check("checkpoint.directory", job.checkpoint().directory(), &Fence::CheckFolder);
  check("trace.file", job.trace().file(), &Fence::CheckFile);
  if (problems.empty()) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("this controller allows only paths in ",
                                                  absl::StrJoin(folders_, ", "), ":", problems));
}

}  // namespace baton::controller
