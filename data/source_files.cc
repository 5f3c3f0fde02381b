#include "data/source_files.h"

#include <fnmatch.h>

#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"
#include "base/file_system.h"
#include "base/status_macros.h"

namespace baton::data {
namespace {

bool HasWildcard(std::string_view path) { return path.find_first_of("*?[") != path.npos; }
bool IsTokenFile(std::string_view path) { return path.ends_with(".bin") || path.ends_with(".idx"); }
std::string PrefixOf(const std::string& token_file) {
  return token_file.substr(0, token_file.size() - 4);
}

// A pattern may leave out .bin and .idx, as a prefix does.
bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0 ||
         (IsTokenFile(name) && fnmatch(pattern.c_str(), PrefixOf(name).c_str(), FNM_PERIOD) == 0);
}

// Unlike glob(3), this knows **, and prefers a name that exists at every level, because a job's
// folder may well have brackets in its name.
absl::Status Expand(const std::string& path, absl::Span<const std::string> patterns,
                    std::set<std::string>& matches) {
  FileSystem& files = LocalFileSystem();
  const absl::StatusOr<FileInfo> info = files.Stat(path.empty() ? "." : path);
  if (patterns.empty()) {
    // A link to nothing matches too, so that it is reported and not quietly left out.
    if (!info.ok() || !info->is_directory) matches.insert(path);
    return absl::OkStatus();
  }
  if (!info.ok()) return absl::IsNotFound(info.status()) ? absl::OkStatus() : info.status();
  if (!info->is_directory) return absl::OkStatus();

  const std::string& pattern = patterns.front();
  const absl::Span<const std::string> rest = patterns.subspan(1);
  const std::string literal = JoinPath(path, pattern);
  if (files.Exists(literal)) return Expand(literal, rest, matches);
  if (rest.empty() && files.Exists(literal + ".idx")) {
    return Expand(literal + ".idx", rest, matches);
  }

  const bool recursive = pattern == "**";
  if (recursive && !rest.empty()) RETURN_IF_ERROR(Expand(path, rest, matches));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(path.empty() ? "." : path));
  for (const std::string& name : names) {
    if (!Matches(pattern, name)) continue;
    const std::string child = JoinPath(path, name);
    if (!recursive || rest.empty()) RETURN_IF_ERROR(Expand(child, rest, matches));
    if (!recursive) continue;
    // Links are not followed here, as they can form a cycle.
    if (const absl::StatusOr<FileInfo> below = files.Stat(child); below.ok() && !below->is_link) {
      RETURN_IF_ERROR(Expand(child, patterns, matches));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::set<std::string>> FindMatches(const std::string& path) {
  FileSystem& files = LocalFileSystem();
  const absl::StatusOr<FileInfo> info = files.Stat(path);
  if (info.ok() && !info->is_directory) return std::set{path};
  for (const char* extension : {".idx", ".bin"}) {
    if (files.Exists(path + extension)) return std::set{path + extension};
  }
  if (info.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " is a folder; name a file, or a glob such as ", JoinPath(path, "*.jsonl")));
  }
  if (!HasWildcard(path)) return info.status();

  const std::vector<std::string> patterns = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::set<std::string> matches;
  RETURN_IF_ERROR(Expand(path.starts_with('/') ? "/" : "", patterns, matches));
  if (matches.empty()) return absl::NotFoundError(absl::StrCat("no file matches ", path));
  return matches;
}

}  // namespace

absl::StatusOr<SourceFiles> FindSourceFiles(const std::string& path) {
  ASSIGN_OR_RETURN(const std::set<std::string> matches, FindMatches(path));
  std::set<std::string> prefixes;
  std::vector<std::string> texts;
  for (const std::string& match : matches) {
    if (IsTokenFile(match)) {
      prefixes.insert(PrefixOf(match));
    } else {
      texts.push_back(match);
    }
  }
  if (prefixes.empty()) return SourceFiles{SourceFormat::kText, texts};
  if (texts.empty()) return SourceFiles{SourceFormat::kTokens, {prefixes.begin(), prefixes.end()}};
  return absl::InvalidArgumentError(
      absl::StrCat(path, " matches both token files (", *prefixes.begin(), ".bin) and text (",
                   texts.front(), "); narrow it, or make them separate sources"));
}

absl::StatusOr<SourceFormat> DetectFormat(const std::string& path) {
  ASSIGN_OR_RETURN(const SourceFiles files, FindSourceFiles(path));
  return files.format;
}

}  // namespace baton::data
