#include "spec/rules_tokens.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "data/tokenizer_facts.h"
#include "parameters/declaration.h"
#include "spec/fields.h"

namespace baton::spec {
namespace {

constexpr std::string_view kTokenizer = "data.tokenizer";
constexpr std::string_view kVocabulary = "model.vocab_size";
constexpr std::string_view kSpecial = "data.special_tokens";
constexpr std::string_view kEnd = "data.special_tokens.end_of_document";
constexpr std::string_view kStart = "data.special_tokens.decoder_start";
constexpr std::string_view kFirstSentinel = "data.special_tokens.first_sentinel";
constexpr std::string_view kSentinels = "data.special_tokens.sentinels";
// As many as T5 has.
constexpr int kUsualSentinels = 100;

bool HasOwnTokenizer(const v1::Model& model) {
  const auto has = [&](std::string_view name) {
    return LocalFileSystem().Exists(JoinPath(model.init_from(), name));
  };
  return model.has_init_from() && (has("tokenizer.json") || has("tokenizer.model") ||
                                   has("spiece.model") || has("vocab.json") || has("vocab.txt"));
}

class TokenRules {
 public:
  TokenRules(v1::JobSpec& job, Content content, Problems& problems)
      : job_(job),
        model_(*job.mutable_model()),
        data_(*job.mutable_data()),
        content_(content),
        problems_(problems) {}

  void Resolve(int64_t spans) {
    ChooseTokenizer();
    ReadTokenizer();
    if (!problems_.Sound({kTokenizer, kSpecial, kVocabulary})) {
      if (!model_.has_vocab_size()) problems_.Doubt(kVocabulary);
      if (is_t5()) problems_.Doubt(kSpecial);
      return;
    }
    if (is_t5()) PlaceSentinels();
    ResolveEnd();
    if (is_t5() && !special().has_decoder_start()) {
      data_.mutable_special_tokens()->set_decoder_start(
          facts_ && facts_->padding ? *facts_->padding : special().end_of_document());
    }
    ResolveVocabulary();
    if (is_t5() && spans > 0 && problems_.Sound({kSpecial, kVocabulary})) CheckSentinels(spans);
  }

 private:
  bool is_t5() const { return IsT5(model_); }
  const v1::SpecialTokens& special() const { return data_.special_tokens(); }

  void ChooseTokenizer() {
    if (data_.has_tokenizer() || !problems_.Sound({kTokenizer})) return;
    if (content_ == Content::kSomeText && HasOwnTokenizer(model_)) {
      problems_.Error(kTokenizer,
                      "the model in init_from has its own tokenizer; name a tokenizer.json for it, "
                      "train on its token files, or write `tokenizer: bytes` to feed it bytes");
    } else if (content_ != Content::kOnlyTokens) {
      data_.set_tokenizer(data::kBytesTokenizer);
    }
  }

  void ReadTokenizer() {
    if (!problems_.Sound({kTokenizer})) return;
    // Token files do not record their vocabulary. Reading them names any id that is too large.
    if (!data_.has_tokenizer() && model_.has_vocab_size()) return;
    const std::string name(data_.has_tokenizer() ? data_.tokenizer() : data::kBytesTokenizer);
    const absl::StatusOr<data::TokenizerFacts> facts =
        name == data::kBytesTokenizer || name.starts_with('/')
            ? data::ReadTokenizerFacts(name)
            : absl::InvalidArgumentError("must be `bytes` or an absolute path");
    if (facts.ok()) {
      facts_ = *facts;
      return;
    }
    // A job that was resolved elsewhere has all that the tokenizer would tell.
    const bool resolved =
        model_.has_vocab_size() &&
        (!is_t5() || (special().has_end_of_document() && special().has_first_sentinel()));
    if (!resolved || content_ == Content::kSomeText) {
      problems_.Error(kTokenizer, std::string(facts.status().message()));
    } else if (content_ == Content::kOnlyTokens) {
      problems_.Warning(kTokenizer, absl::StrCat("is not used, because every source is a token "
                                                 "file, and it cannot be read: ",
                                                 facts.status().message()));
    }
  }

  // The ids below this are text. Without a tokenizer, the last ones are taken to be free.
  int TextIds() const {
    if (facts_) return facts_->vocab_size;
    const int size = model_.vocab_size();
    const int wanted = special().has_sentinels() ? special().sentinels() : kUsualSentinels;
    return size - std::min(wanted, special().has_sentinels() ? size - 1 : size / 2);
  }

  void PlaceSentinels() {
    v1::SpecialTokens& tokens = *data_.mutable_special_tokens();
    const int text_ids = TextIds();
    if (!facts_ && !(tokens.has_first_sentinel() && tokens.has_end_of_document())) GuessIds();
    const bool has_own = facts_ && facts_->sentinels >= std::max(1, tokens.sentinels());
    if (has_own && !tokens.has_first_sentinel()) tokens.set_first_sentinel(facts_->first_sentinel);
    if (tokens.has_sentinels()) {
      if (!tokens.has_first_sentinel())
        tokens.set_first_sentinel(text_ids + tokens.sentinels() - 1);
    } else if (has_own && tokens.first_sentinel() == facts_->first_sentinel) {
      tokens.set_sentinels(facts_->sentinels);
    } else if (tokens.has_first_sentinel()) {
      const bool appended = facts_ && tokens.first_sentinel() >= text_ids;
      tokens.set_sentinels(
          std::min(kUsualSentinels, tokens.first_sentinel() + 1 - (appended ? text_ids : 0)));
    } else {
      const int room = model_.has_vocab_size() ? model_.vocab_size() - text_ids : 0;
      tokens.set_sentinels(room > 0 ? std::min(room, kUsualSentinels) : kUsualSentinels);
      tokens.set_first_sentinel(text_ids + tokens.sentinels() - 1);
    }
  }

  // The ids that appending sentinels to a tokenizer like GPT-2's would have given.
  void GuessIds() {
    std::string guesses;
    if (!special().has_first_sentinel()) {
      guesses = absl::StrCat("ids ", TextIds(), " to ", model_.vocab_size() - 1, " as sentinels");
    }
    if (!special().has_end_of_document()) {
      const int lowest_sentinel =
          special().has_first_sentinel()
              ? special().first_sentinel() + 1 - (model_.vocab_size() - TextIds())
              : TextIds();
      data_.mutable_special_tokens()->set_end_of_document(std::max(0, lowest_sentinel - 1));
      absl::StrAppend(&guesses, guesses.empty() ? "" : " and ", "id ", special().end_of_document(),
                      " as end-of-document");
    }
    problems_.Warning(kSpecial, absl::StrCat("without a tokenizer, Baton takes ", guesses,
                                             "; name data.tokenizer, or give the ids here"));
  }

  void ResolveEnd() {
    if (special().has_end_of_document() || !facts_) return;
    if (facts_->end_of_document) {
      if (is_t5()) data_.mutable_special_tokens()->set_end_of_document(*facts_->end_of_document);
    } else if (is_t5() || content_ == Content::kSomeText) {
      problems_.Error(kEnd, "is required, because the tokenizer has no token that ends a text");
    }
  }

  void ResolveVocabulary() {
    constexpr std::string_view kIds[] = {kEnd, kStart, kFirstSentinel};
    const auto rows_for = [&](std::string_view key) {
      return static_cast<int>(NumberAt(job_, key).value_or(-1)) + 1;
    };
    if (!model_.has_vocab_size()) {
      int size = facts_ ? facts_->vocab_size : 0;
      for (const std::string_view key : kIds) size = std::max(size, rows_for(key));
      model_.set_vocab_size(size);
    }
    const int size = model_.vocab_size();
    if (facts_ && size < facts_->vocab_size && content_ != Content::kUnknown) {
      const std::string message =
          absl::StrCat("is ", size, ", but the ", facts_->file.empty() ? "bytes " : "",
                       "tokenizer needs at least ", facts_->vocab_size);
      // Token files need not use every id, and reading them names one that the model lacks.
      if (content_ == Content::kSomeText) return problems_.Error(kVocabulary, message);
      problems_.Warning(kVocabulary, message);
    }
    for (const std::string_view key : kIds) {
      if (rows_for(key) <= size || !problems_.Sound({key})) continue;
      problems_.Error(key, absl::StrCat("id ", rows_for(key) - 1, " is outside the model's ", size,
                                        " ids; raise model.vocab_size to ", rows_for(key),
                                        ", or name an id that the text does not use"));
    }
  }

  void CheckSentinels(int64_t spans) {
    const int first = special().first_sentinel();
    const int count = special().sentinels();
    if (count > first + 1) {
      return problems_.Error(kSentinels,
                             absl::StrCat(count, " do not fit: they count down from id ", first));
    }
    if (spans > count) {
      return problems_.Error(
          kSentinels,
          absl::StrCat("a sample has ", spans, " masked spans, but there are only ", count,
                       " sentinels; shorten data.sequence_length, lengthen data.span_corruption's "
                       "mean_span_length, or set `data.special_tokens.sentinels: ",
                       spans, "`"));
    }
    for (const auto& [key, id] : {std::pair(kEnd, special().end_of_document()),
                                  std::pair(kStart, special().decoder_start())}) {
      if (id <= first && id > first - spans) {
        return problems_.Error(key, absl::StrCat("id ", id, " is also sentinel ", first - id));
      }
    }
  }

  const v1::JobSpec& job_;
  v1::Model& model_;
  v1::Data& data_;
  const Content content_;
  Problems& problems_;
  // Absent if the job has no tokenizer that can be read from here, and then vocab_size is given.
  std::optional<data::TokenizerFacts> facts_;
};

}  // namespace

void ResolveTokens(v1::JobSpec& job, Content content, int64_t spans, Problems& problems) {
  TokenRules(job, content, problems).Resolve(spans);
}

}  // namespace baton::spec
