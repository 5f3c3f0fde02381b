#include "spec/problems.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace baton::spec {
namespace {

// "data.sources" for "data.sources[0]", "data" for that, and then "".
std::string_view Parent(std::string_view key) {
  const size_t end = key.find_last_of(".[");
  return key.substr(0, end == std::string_view::npos ? 0 : end);
}

}  // namespace

std::string_view SeverityName(Severity severity) {
  if (severity == Severity::kError) return "error";
  return severity == Severity::kWarning ? "warning" : "note";
}

void Problems::SetLine(std::string_view key, int line) { lines_[std::string(key)] = line; }

int Problems::LineOf(std::string_view key) const {
  for (;; key = Parent(key)) {
    if (const auto found = lines_.find(key); found != lines_.end()) return found->second;
    if (key.empty()) return 0;
  }
}

void Problems::Error(std::string_view key, std::string message) {
  ErrorAt(LineOf(key), key, std::move(message));
  Doubt(key);
}

void Problems::Warning(std::string_view key, std::string message) {
  problems_.push_back({Severity::kWarning, LineOf(key), std::string(key), std::move(message)});
}

void Problems::Note(std::string_view key, std::string message) {
  problems_.push_back({Severity::kNote, LineOf(key), std::string(key), std::move(message)});
}

void Problems::ErrorAt(int line, std::string_view key, std::string message) {
  problems_.push_back({Severity::kError, line, std::string(key), std::move(message)});
}

void Problems::Doubt(std::string_view key) { in_doubt_.emplace(key); }

bool Problems::Sound(std::initializer_list<std::string_view> keys) const {
  for (std::string_view key : keys) {
    for (const char* separator : {".", "["}) {
      const std::string prefix = absl::StrCat(key, separator);
      const auto inside = in_doubt_.lower_bound(prefix);
      if (inside != in_doubt_.end() && inside->starts_with(prefix)) return false;
    }
    for (;; key = Parent(key)) {
      if (in_doubt_.contains(key)) return false;
      if (key.empty()) break;
    }
  }
  return true;
}

int Problems::error_count() const {
  return static_cast<int>(std::ranges::count(problems_, Severity::kError, &Problem::severity));
}

std::vector<Problem> Problems::Sorted() const {
  std::vector<Problem> sorted = problems_;
  std::ranges::stable_sort(sorted, {}, &Problem::line);
  return sorted;
}

std::string Problems::Format(const Problem& problem) const {
  std::vector<std::string> parts;
  if (!file_.empty()) {
    parts.push_back(problem.line > 0 ? absl::StrCat(file_, ":", problem.line) : file_);
  }
  if (problem.severity != Severity::kError) parts.emplace_back(SeverityName(problem.severity));
  if (!problem.key.empty()) parts.push_back(problem.key);
  parts.push_back(problem.message);
  return absl::StrJoin(parts, ": ");
}

absl::Status Problems::ToStatus() const {
  std::vector<std::string> lines;
  for (const Problem& problem : Sorted()) {
    if (problem.severity == Severity::kError) lines.push_back(Format(problem));
  }
  return lines.empty() ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

bool Problems::Check(std::string_view key, const absl::Status& status) {
  for (const std::string_view line : absl::StrSplit(status.message(), '\n', absl::SkipEmpty())) {
    Error(key, std::string(line));
  }
  return status.ok();
}

std::string ItemKey(std::string_view list, int index, std::string_view field) {
  return absl::StrCat(list, "[", index, "].", field);
}

}  // namespace baton::spec
