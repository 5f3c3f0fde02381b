#include "cli/data/subject.h"

#include <fstream>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cli/checked_job.h"
#include "preflight/job_data.h"
#include "spec/job_file.h"
#include "spec/resolve.h"

namespace baton::cli {

bool NamesJobFile(const std::string& path) {
  if (absl::EndsWithIgnoreCase(path, ".json")) {
    // JSON Lines may have this name too, and then starts with a whole object that is no job.
    std::string line;
    std::getline(std::ifstream(path), line);
    return !absl::StripAsciiWhitespace(line).ends_with('}') ||
           absl::StrContains(line, "\"training\":");
  }
  return path == "/dev/stdin" || absl::EndsWithIgnoreCase(path, ".yaml") ||
         absl::EndsWithIgnoreCase(path, ".yml");
}

std::optional<JobData> OpenJobData(const std::string& job_file) {
  spec::Problems problems(job_file);
  v1::JobSpec job = spec::Resolve(spec::ReadJobFile(problems), problems);
  std::unique_ptr<data::Corpus> corpus = preflight::OpenData(job, problems);
  PrintProblems(problems);
  if (problems.error_count() > 0 || corpus == nullptr) return std::nullopt;
  return JobData{std::move(job), std::move(corpus)};
}

absl::StatusOr<data::Source> OpenLoneSource(const std::string& path, const std::string& tokenizer) {
  data::TextOptions text;
  if (!tokenizer.empty()) text.tokenizer = tokenizer;
  const absl::StatusOr<data::SourceFiles> files = data::FindSourceFiles(path);
  absl::StatusOr<data::Source> source =
      files.ok() ? data::Source::Open(*files, std::numeric_limits<int32_t>::max(), text)
                 : files.status();
  if (!source.ok()) return absl::InvalidArgumentError(source.status().message());
  return source;
}

}  // namespace baton::cli
