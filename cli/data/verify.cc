#include "cli/data/verify.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/data/inputs.h"
#include "cli/data/work_progress.h"
#include "cli/json.h"
#include "data/token_check.h"
#include "data/tokenizer_facts.h"

namespace baton::cli {
namespace {

// Empty if there is none.
std::string ProblemOf(const absl::StatusOr<data::TokenCheck>& check,
                      std::optional<int32_t> vocab_size) {
  if (!check.ok()) return std::string(check.status().message());
  if (!check->first_stray) return "";
  return absl::StrCat(
      check->first_stray->Describe(), ", outside ",
      vocab_size ? absl::StrCat("the vocabulary of ", *vocab_size) : "any vocabulary",
      "; the file has ", Plural(check->stray_ids, "such id"));
}

std::string Describe(const std::string& prefix, const data::TokenCheck& check) {
  return absl::StrCat(prefix, ": ok, ", Plural(check.documents, "document"), " and ",
                      Plural(check.tokens, "token"),
                      check.highest_id ? absl::StrCat(", with ids up to ", *check.highest_id) : "");
}

Json ToJson(const std::string& prefix, const absl::StatusOr<data::TokenCheck>& check,
            const std::string& problem) {
  Json::Members members = {
      {"prefix", prefix}, {"ok", problem.empty()}, {"error", Json::TextOrNull(problem)}};
  if (!check.ok()) return Json::Object(members);
  const std::optional<data::StrayId>& stray = check->first_stray;
  const Json first =
      stray ? Json::Object({{"document", stray->document}, {"id", stray->id}}) : Json();
  members.insert(members.end(), {{"documents", check->documents},
                                 {"tokens", check->tokens},
                                 {"highest_id", Json::OrNull(check->highest_id)},
                                 {"stray_ids", check->stray_ids},
                                 {"first_stray", first}});
  return Json::Object(members);
}

// For the progress alone. A pair that cannot be opened is reported in its turn.
int64_t CountTokens(const std::vector<std::string>& prefixes) {
  int64_t tokens = 0;
  for (const std::string& prefix : prefixes) {
    const auto file = data::OpenMegatronFile(prefix, data::IndexCheck::kAsRead);
    if (file.ok()) tokens += (*file)->tokens();
  }
  return tokens;
}

}  // namespace

absl::StatusOr<Exit> VerifyTokens(const VerifyTokensOptions& options, bool json) {
  ASSIGN_OR_RETURN(const std::vector<std::string> prefixes,
                   FindInputs(options.inputs, data::SourceFormat::kTokens));
  std::optional<int32_t> vocab_size = options.vocab_size;
  if (options.tokenizer) {
    ASSIGN_OR_RETURN(const data::TokenizerFacts facts,
                     data::ReadTokenizerFacts(*options.tokenizer));
    vocab_size = facts.vocab_size;
  }

  WorkProgress progress(CountTokens(prefixes));
  int64_t read = 0;
  const auto report = [&](int64_t tokens) {
    read += tokens;
    progress.Update(read, read);
  };
  std::vector<Json> files;
  int64_t failed = 0;
  for (const std::string& prefix : prefixes) {
    const absl::StatusOr<data::TokenCheck> check = data::CheckTokenFile(
        prefix, vocab_size.value_or(std::numeric_limits<int32_t>::max()), report);
    const std::string problem = ProblemOf(check, vocab_size);
    if (!problem.empty()) {
      ++failed;
      PrintMessage(problem);
    }
    if (json) {
      files.push_back(ToJson(prefix, check, problem));
    } else {
      PrintResult(problem.empty() ? Describe(prefix, *check) : absl::StrCat(prefix, ": failed"));
    }
  }
  if (json) {
    PrintResult(Json::Object({{"ok", failed == 0},
                              {"vocab_size", Json::OrNull(vocab_size)},
                              {"files", Json::Array(files)}})
                    .text());
  } else if (prefixes.size() > 1) {
    PrintResult(absl::StrCat(failed, " of ", prefixes.size(), " failed"));
  }
  return failed == 0 ? Exit::kSuccess : Exit::kFailed;
}

}  // namespace baton::cli
