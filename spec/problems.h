#ifndef BATON_SPEC_PROBLEMS_H_
#define BATON_SPEC_PROBLEMS_H_

#include <functional>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace baton::spec {

// Only an error refuses a job. A note reports a value that was derived for it.
enum class Severity { kError, kWarning, kNote };

std::string_view SeverityName(Severity severity);

struct Problem {
  Severity severity;
  // Counts from 1; 0 where there is no file, or the file could not be read.
  int line;
  // Such as "data.sources[0].path"; empty for the file as a whole.
  std::string key;
  std::string message;
};

// Everything found in one job. It remembers which keys are in doubt, so that the checks that depend
// on them can be skipped and one mistake gives one error. Not thread-safe.
class Problems {
 public:
  // `file` starts each formatted line, if the job came from a file.
  explicit Problems(std::string file = "") : file_(std::move(file)) {}

  // A problem takes the line of its key or, if the file lacks that, of the section around it.
  void SetLine(std::string_view key, int line);

  // Also puts `key` in doubt.
  void Error(std::string_view key, std::string message);
  // An Error for each line of a failure. Returns whether `status` is OK.
  bool Check(std::string_view key, const absl::Status& status);
  void Warning(std::string_view key, std::string message);
  void Note(std::string_view key, std::string message);
  // Reports at `line` and puts nothing in doubt.
  void ErrorAt(int line, std::string_view key, std::string message);

  // Marks `key` and everything under it as unknown because of an error elsewhere.
  void Doubt(std::string_view key);
  // False if one of `keys`, a section around it or a key inside it is in doubt.
  bool Sound(std::initializer_list<std::string_view> keys) const;

  int error_count() const;
  // In the order of their lines.
  std::vector<Problem> Sorted() const;
  // "FILE:LINE: key: message", with "warning: " or "note: " before the key of a lesser problem.
  std::string Format(const Problem& problem) const;
  // InvalidArgument with one error a line, or OK.
  absl::Status ToStatus() const;

  const std::string& file() const { return file_; }

 private:
  int LineOf(std::string_view key) const;

  std::string file_;
  std::map<std::string, int, std::less<>> lines_;
  std::set<std::string, std::less<>> in_doubt_;
  std::vector<Problem> problems_;
};

// "data.sources[2].path" for ("data.sources", 2, "path").
std::string ItemKey(std::string_view list, int index, std::string_view field);

}  // namespace baton::spec

#endif  // BATON_SPEC_PROBLEMS_H_
