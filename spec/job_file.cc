#include "spec/job_file.h"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "data/tokenizer_facts.h"
#include "spec/read_message.h"
#include "spec/yaml.h"
#include "utf8_validity.h"

namespace baton::spec {
namespace {

namespace fs = std::filesystem;

// Follows a link only where `..` comes after it, since other machines may mount its target
// elsewhere.
fs::path Walk(fs::path from, const fs::path& path) {
  for (const fs::path& part : path) {
    std::error_code error;
    if (part == "..") {
      const fs::path target = fs::is_symlink(from, error) ? fs::canonical(from, error) : from;
      from = (target.empty() ? from : target).parent_path();
    } else if (!part.empty() && part != ".") {
      from /= part;
    }
  }
  return from;
}

// A job that is piped in has no folder, and uses the current one.
fs::path FolderOf(const std::string& file) {
  std::error_code error;
  const bool piped = file == "/dev/stdin" || !fs::is_regular_file(file, error);
  return Walk(fs::current_path(error), piped ? "" : fs::path(file).parent_path());
}

absl::StatusOr<std::string> Absolute(const fs::path& folder, std::string path) {
  if (path == "~" || path.starts_with("~/")) {
    const char* home = std::getenv("HOME");
    if (home == nullptr) return absl::InvalidArgumentError("starts with ~, but HOME is not set");
    path.replace(0, 1, home);
  }
  path = Walk(folder, path);
  if (utf8_range::IsStructurallyValid(path)) return path;
  return absl::InvalidArgumentError("lies in a folder whose name is not valid UTF-8");
}

class PathResolver {
 public:
  explicit PathResolver(Problems& problems)
      : problems_(problems), folder_(FolderOf(problems.file())) {}

  void MakeAbsolute(std::string_view key, std::string& path) const {
    absl::StatusOr<std::string> absolute = Absolute(folder_, path);
    problems_.Check(key, absolute.status());
    path = std::move(absolute).value_or("");
  }

 private:
  Problems& problems_;
  const fs::path folder_;
};

}  // namespace

v1::JobSpec ReadJobFile(Problems& problems) {
  const std::shared_ptr<const YamlNode> root = ReadYamlFile(problems.file(), problems);
  if (root == nullptr) {
    problems.Doubt("");
    return {};
  }
  v1::JobSpec job = ReadJobMessage(*root, problems);

  const PathResolver paths(problems);
  if (job.model().has_init_from()) {
    paths.MakeAbsolute("model.init_from", *job.mutable_model()->mutable_init_from());
  }
  for (int i = 0; i < job.data().sources_size(); ++i) {
    std::string& path = *job.mutable_data()->mutable_sources(i)->mutable_path();
    if (!path.empty()) paths.MakeAbsolute(ItemKey("data.sources", i, "path"), path);
  }
  for (int i = 0; i < job.data().validation_sources_size(); ++i) {
    std::string& path = *job.mutable_data()->mutable_validation_sources(i)->mutable_path();
    if (!path.empty()) paths.MakeAbsolute(ItemKey("data.validation_sources", i, "path"), path);
  }
  if (job.data().has_tokenizer() && job.data().tokenizer() != data::kBytesTokenizer) {
    paths.MakeAbsolute("data.tokenizer", *job.mutable_data()->mutable_tokenizer());
  }
  if (!job.checkpoint().has_directory()) {
    job.mutable_checkpoint()->set_directory(job.name());
    if (job.name().empty()) problems.Doubt("checkpoint.directory");
  }
  paths.MakeAbsolute("checkpoint.directory", *job.mutable_checkpoint()->mutable_directory());
  if (job.has_trace()) {
    if (!job.trace().has_file()) {
      job.mutable_trace()->set_file(job.name() + "-trace.json");
    }
    paths.MakeAbsolute("trace.file", *job.mutable_trace()->mutable_file());
  }
  return job;
}

absl::StatusOr<std::string> AbsolutePath(std::string_view path) {
  std::error_code error;
  const fs::path current = fs::current_path(error);
  if (path.empty() || (error && !path.starts_with('/'))) {
    return absl::InvalidArgumentError(absl::StrCat("`", path, "` is not a path"));
  }
  absl::StatusOr<std::string> absolute = Absolute("/", current / path);
  if (absolute.ok()) return absolute;
  return absl::InvalidArgumentError(absl::StrCat(path, " ", absolute.status().message()));
}

}  // namespace baton::spec
