#include "cli/export/carried_files.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "cli/export/tokenizer_json.h"
#include "data/tokenizer_facts.h"
#include "parameters/declaration.h"

namespace baton::cli {
namespace {

constexpr std::string_view kTokenizerFile = "tokenizer.json";
constexpr std::string_view kSettingsFile = "tokenizer_config.json";
constexpr std::string_view kTemplatesFolder = "additional_chat_templates";
constexpr std::string_view kVocabularyFiles[] = {
    kTokenizerFile, "tokenizer.model", "spiece.model", "tiktoken.model",
    "tekken.json",  "vocab.json",      "vocab.txt"};
constexpr std::string_view kOtherTokenizerFiles[] = {
    kSettingsFile, "special_tokens_map.json", "added_tokens.json",
    "merges.txt",  "chat_template.jinja",     "chat_template.json"};

bool IsOfTokenizer(std::string_view name) {
  return std::ranges::count(kVocabularyFiles, name) > 0 ||
         std::ranges::count(kOtherTokenizerFiles, name) > 0;
}

// A config's auto_map may name the code.
bool IsLicenceOrCode(std::string_view name) {
  return name.starts_with("LICENSE") || name.starts_with("NOTICE") ||
         name.starts_with("USE_POLICY") ||
         (name.ends_with(".py") &&
          (name.starts_with("modeling_") || name.starts_with("configuration_") ||
           name.starts_with("tokenization_")));
}

// Leaves out files that the export already has. `inner` is a subfolder of both, or empty.
absl::Status CopyFiles(const std::filesystem::path& from, const std::filesystem::path& inner,
                       absl::FunctionRef<bool(std::string_view)> wanted, StagedFolder& folder) {
  FileSystem& files = LocalFileSystem();
  if (!files.Exists(from / inner)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(from / inner));
  for (const std::string& name : names) {
    const std::string relative = inner / name;
    if (!wanted(name) || std::ranges::count(folder.names(), relative) > 0) continue;
    ASSIGN_OR_RETURN(const FileInfo info, files.Stat(from / relative));
    if (!info.is_directory) RETURN_IF_ERROR(folder.Copy(from / relative, relative));
  }
  return absl::OkStatus();
}

absl::Status CopyTokenizer(const std::string& from, StagedFolder& folder) {
  RETURN_IF_ERROR(CopyFiles(from, "", IsOfTokenizer, folder));
  return CopyFiles(
      from, kTemplatesFolder, [](std::string_view name) { return name.ends_with(".jinja"); },
      folder);
}

bool HasTokenizer(const Source* source) {
  return source != nullptr && std::ranges::any_of(kVocabularyFiles, [&](std::string_view name) {
           return LocalFileSystem().Exists(JoinPath(source->folder, name));
         });
}

// A base model and its instruction-tuned one often differ only in the files beside tokenizer.json.
bool IsSourcesOwn(const std::filesystem::path& file, const Source* source) {
  if (source == nullptr) return false;
  FileSystem& files = LocalFileSystem();
  const auto same = [&](const std::string& ours, std::string_view name) {
    const auto theirs = files.ReadAll(JoinPath(source->folder, name));
    return theirs.ok() && theirs == files.ReadAll(ours);
  };
  if (!same(file, kTokenizerFile)) return false;
  return file.filename() != kTokenizerFile ||
         std::ranges::all_of(kOtherTokenizerFiles, [&](std::string_view name) {
           const std::string ours = file.parent_path() / name;
           return !files.Exists(ours) || same(ours, name);
         });
}

// The tokenizer that an export gets.
struct Choice {
  // Where the files beside its tokenizer.json are; empty if it has none.
  std::string folder = {};
  // Known if the job has used it.
  std::optional<data::TokenizerFacts> facts = std::nullopt;
  bool of_source = false;
};

Choice ChooseTokenizer(const std::string& name, const Source* source, Warnings& warnings) {
  Choice inherited = HasTokenizer(source) ? Choice{source->folder, {}, true} : Choice{};
  if (name.empty()) {
    if (inherited.of_source) return inherited;
    warnings.emplace_back("the export has no tokenizer, because the job named none");
    return {};
  }
  if (name == data::kBytesTokenizer && inherited.of_source) {
    warnings.emplace_back("the job trained on bytes, but the export has its source's tokenizer");
    return inherited;
  }
  absl::StatusOr<data::TokenizerFacts> facts = data::ReadTokenizerFacts(name);
  // It may have moved with the source.
  if (!facts.ok() && inherited.of_source) {
    facts = data::ReadTokenizerFacts(source->folder);
    if (!facts.ok()) return inherited;
  }
  if (!facts.ok()) {
    warnings.push_back(
        absl::StrCat("the export has no tokenizer, because ", facts.status().message()));
    return {};
  }
  const std::filesystem::path file = facts->file;
  if (IsSourcesOwn(file, source)) return {source->folder, *facts, true};
  return {file.filename() == kTokenizerFile ? file.parent_path() : "", *facts, false};
}

// Left to choose by model_type, transformers would rebuild the tokenizer in that family's way.
absl::Status WriteSettings(const Choice& choice, const JsonObject& tokenizer, bool changed,
                           std::optional<int> end_of_document, StagedFolder& folder) {
  JsonObject settings;
  const std::string path = JoinPath(choice.folder, kSettingsFile);
  if (!choice.folder.empty() && LocalFileSystem().Exists(path)) {
    ASSIGN_OR_RETURN(settings, JsonObject::Read(path));
  }
  if (!changed && (choice.of_source || settings.Find("tokenizer_class"))) return absl::OkStatus();
  settings.Set("tokenizer_class", "PreTrainedTokenizerFast");
  if (!settings.Find("eos_token") && end_of_document) {
    settings.Set("eos_token", AddedToken(tokenizer, *end_of_document));
  }
  if (!settings.Find("pad_token") && choice.facts && choice.facts->padding) {
    settings.Set("pad_token", AddedToken(tokenizer, *choice.facts->padding));
  }
  return folder.Write(kSettingsFile, settings.Text());
}

absl::Status AddTokenizer(const Choice& choice, const v1::SpecialTokens& tokens,
                          std::optional<int> end_of_document, StagedFolder& folder) {
  if (choice.facts) {
    const std::string& file = choice.facts->file;
    ASSIGN_OR_RETURN(JsonObject tokenizer,
                     file.empty() ? BytesTokenizerJson() : JsonObject::Read(file));
    const bool changed = AppendSpecialTokens(tokens, *choice.facts, tokenizer) || file.empty();
    RETURN_IF_ERROR(changed ? folder.Write(kTokenizerFile, tokenizer.Text())
                            : folder.Copy(file, kTokenizerFile));
    RETURN_IF_ERROR(WriteSettings(choice, tokenizer, changed, end_of_document, folder));
  }
  return choice.folder.empty() ? absl::OkStatus() : CopyTokenizer(choice.folder, folder);
}

Json::Members T5TokenIds(const v1::SpecialTokens& tokens, const Choice& choice,
                         const Source* source) {
  Json::Members ids;
  const v1::SpecialTokens* before = source == nullptr ? nullptr : &source->config.special_tokens;
  if (before == nullptr || before->end_of_document() != tokens.end_of_document()) {
    ids.emplace_back("eos_token_id", tokens.end_of_document());
  }
  // transformers cannot make a decoder's input without these two.
  if (before == nullptr || before->decoder_start() != tokens.decoder_start() ||
      !source->config_json.Find("decoder_start_token_id")) {
    ids.emplace_back("decoder_start_token_id", tokens.decoder_start());
  }
  if (before == nullptr) {
    const std::optional<int> padding = choice.facts ? choice.facts->padding : std::nullopt;
    ids.emplace_back("pad_token_id", padding.value_or(tokens.decoder_start()));
  }
  return ids;
}

}  // namespace

absl::StatusOr<Json::Members> AddCarriedFiles(const v1::JobSpec& job, const Source* source,
                                              StagedFolder& folder, Warnings& warnings) {
  const Choice choice = ChooseTokenizer(job.data().tokenizer(), source, warnings);
  const v1::SpecialTokens& tokens = job.data().special_tokens();
  std::optional<int> end_of_document = choice.facts ? choice.facts->end_of_document : std::nullopt;
  const bool own_end = tokens.has_end_of_document() && end_of_document != tokens.end_of_document();
  if (own_end) end_of_document = tokens.end_of_document();
  if (choice.facts && choice.facts->sentinels > 0 && tokens.sentinels() > 0 &&
      tokens.first_sentinel() != choice.facts->first_sentinel) {
    warnings.push_back(absl::StrCat(
        "the job's sentinels count down from id ", tokens.first_sentinel(),
        ", and are not the tokenizer's <extra_id_N>; a job that goes on from the export needs the "
        "same data.special_tokens"));
  }
  RETURN_IF_ERROR(AddTokenizer(choice, tokens, end_of_document, folder));

  const bool replaces_tokenizer = choice.facts && !choice.facts->file.empty() && !choice.of_source;
  if (source != nullptr) {
    if (!replaces_tokenizer) RETURN_IF_ERROR(CopyTokenizer(source->folder, folder));
    RETURN_IF_ERROR(CopyFiles(source->folder, "", IsLicenceOrCode, folder));
  }
  if (IsT5(job.model())) return T5TokenIds(tokens, choice, source);
  if (!end_of_document || (source != nullptr && !replaces_tokenizer && !own_end))
    return Json::Members();
  return Json::Members{{"eos_token_id", *end_of_document}};
}

}  // namespace baton::cli
