#include "cli/model/model_text.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "cli/data/token_text.h"
#include "parameters/declaration.h"
#include "spec/yaml.h"

namespace baton::cli {
namespace {

using data::Specials;

constexpr std::string_view kSentinelStart = "<extra_id_";

// As transformers does, it reads config.json only without a generation_config.json.
absl::Status AddPublishedEnds(const std::string& folder, data::TokenIds& ends) {
  FileSystem& files = LocalFileSystem();
  std::string path = JoinPath(folder, "generation_config.json");
  if (!files.Exists(path)) path = JoinPath(folder, "config.json");
  if (!files.Exists(path)) return absl::OkStatus();
  spec::Problems problems(path);
  const std::shared_ptr<const spec::YamlNode> root = spec::ReadYamlFile(path, problems);
  if (root == nullptr) return problems.ToStatus();
  const spec::YamlNode* value = root->Find("eos_token_id");
  if (value == nullptr || value->is_empty()) return absl::OkStatus();

  std::vector<std::optional<int64_t>> ids;
  if (value->kind != spec::YamlNode::Kind::kList) ids.push_back(value->AsInteger());
  for (const auto& item : value->items) ids.push_back(item->AsInteger());
  for (const std::optional<int64_t>& id : ids) {
    if (!id || *id > std::numeric_limits<int32_t>::max()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ":", value->line, ": eos_token_id must be an id or a list of ids"));
    }
    if (*id >= 0) ends.push_back(static_cast<int32_t>(*id));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelText> ModelText::Open(const StoredModel& model) {
  ModelText text;
  ASSIGN_OR_RETURN(text.tokenizer_, data::Tokenizer::Open(model.tokenizer));
  // Baton's own training puts nothing before a document.
  text.marks_beginning_ = !IsT5(model.shape) && (!model.checkpoint || model.shape.has_init_from());
  if (text.facts().first_sentinel != model.special_tokens.first_sentinel()) {
    text.appended_ = model.special_tokens;
  }
  return text;
}

absl::StatusOr<data::TokenIds> ModelText::EncodeWithSentinels(std::string_view text) const {
  data::TokenIds ids;
  const auto append = [&](std::string_view piece) -> absl::Status {
    ASSIGN_OR_RETURN(const data::TokenIds more, tokenizer_->Encode(piece, Specials::kWithout));
    ids.insert(ids.end(), more.begin(), more.end());
    return absl::OkStatus();
  };
  for (size_t at = 0; (at = text.find(kSentinelStart, at)) != std::string_view::npos;) {
    const size_t digits = at + kSentinelStart.size();
    const size_t close = text.find('>', digits);
    int32_t number = 0;
    if (close == std::string_view::npos ||
        !absl::SimpleAtoi(text.substr(digits, close - digits), &number) || number < 0 ||
        number >= appended_.sentinels()) {
      at = digits;
      continue;
    }
    RETURN_IF_ERROR(append(text.substr(0, at)));
    ids.push_back(appended_.first_sentinel() - number);
    text.remove_prefix(close + 1);
    at = 0;
  }
  RETURN_IF_ERROR(append(text));
  return ids;
}

absl::StatusOr<data::TokenIds> ModelText::EncodePrompt(std::string_view text) const {
  ASSIGN_OR_RETURN(data::TokenIds ids, EncodeWithSentinels(text));
  if (!marks_beginning_) return ids;
  // What follows the text would tell the model that it is over.
  ASSIGN_OR_RETURN(data::TokenIds marked, tokenizer_->Encode(text, Specials::kWith));
  if (ids.empty()) {
    if (!marked.empty() && marked.back() == facts().end_of_document) marked.pop_back();
  } else {
    marked.erase(std::ranges::find_end(marked, ids).end(), marked.end());
  }
  return marked;
}

absl::StatusOr<std::string> ModelText::Decode(std::span<const int32_t> ids) const {
  return TokenText(std::vector<int64_t>(ids.begin(), ids.end()), tokenizer_.get(), appended_);
}

absl::StatusOr<data::TokenIds> EndTokens(const StoredModel& model, const ModelText* text) {
  data::TokenIds ends;
  if (model.special_tokens.has_end_of_document()) {
    ends.push_back(model.special_tokens.end_of_document());
  } else if (text != nullptr && text->facts().end_of_document) {
    ends.push_back(*text->facts().end_of_document);
  }
  if (!model.checkpoint) {
    RETURN_IF_ERROR(AddPublishedEnds(model.folder, ends));
  } else if (model.shape.has_init_from() && model.tokenizer != data::kBytesTokenizer) {
    RETURN_IF_ERROR(AddPublishedEnds(model.shape.init_from(), ends));
  }
  return ends;
}

}  // namespace baton::cli
