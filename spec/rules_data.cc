#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "data/source_files.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

constexpr std::string_view kTokenizer = "data.tokenizer";
constexpr std::string_view kVocabulary = "model.vocab_size";
// 256 bytes and end-of-document.
constexpr int kByteVocabulary = 257;

// kUnknown: no text, but a source that cannot be found from here.
enum class Content { kSomeText, kOnlyTokens, kUnknown };

Content ResolveSources(v1::Data& data, Problems& problems) {
  if (data.sources().empty() && problems.Sound({"data.sources"})) {
    problems.Error("data.sources", "is required, such as [{path: corpus.txt}]");
  }
  Content content = data.sources().empty() ? Content::kUnknown : Content::kOnlyTokens;
  for (int i = 0; i < data.sources_size(); ++i) {
    v1::DataSource& source = *data.mutable_sources(i);
    if (!source.has_weight()) source.set_weight(1);
    const std::string key = SourceKey(i, "path");
    if (problems.Sound({key}) && !source.path().starts_with('/')) {
      problems.Error(key, source.path().empty() ? "is required" : "must be an absolute path");
    }
    if (content == Content::kSomeText) continue;
    const absl::StatusOr<data::SourceFormat> format =
        problems.Sound({key}) ? data::DetectFormat(source.path()) : absl::NotFoundError("");
    if (!format.ok()) {
      content = Content::kUnknown;
    } else if (*format == data::SourceFormat::kText) {
      content = Content::kSomeText;
    }
  }
  return content;
}

void ResolveSplit(v1::Data& data, Problems& problems) {
  if (!problems.Sound({"data.split"})) return;
  if (data.split().empty()) data.add_split(100);
  if (data.split_size() > 3) {
    problems.Error("data.split", absl::StrCat("has ", data.split_size(),
                                              " shares; give at most 3: "
                                              "train, validation and test"));
  } else if (data.split(0) == 0) {
    problems.Error("data.split", "leaves nothing to train on; the first share must exceed 0");
  }
  while (data.split_size() < 3) data.add_split(0);
}

bool HasOwnTokenizer(const v1::Model& model) {
  const auto has = [&](std::string_view name) {
    return LocalFileSystem().Exists(JoinPath(model.init_from(), name));
  };
  return model.has_init_from() &&
         (has("tokenizer.json") || has("tokenizer.model") || has("vocab.json"));
}

void ResolveTokenizer(v1::JobSpec& job, Content content, Problems& problems) {
  v1::Data& data = *job.mutable_data();
  if (!problems.Sound({kTokenizer})) return;
  if (data.has_tokenizer() && data.tokenizer() != "bytes") {
    if (content == Content::kOnlyTokens && job.model().has_vocab_size()) return;
    problems.Error(
        kTokenizer,
        content == Content::kOnlyTokens
            ? "is not read by this release, even for the vocabulary's size; give model.vocab_size"
            : "only `bytes` is supported by this release; for another tokenizer, "
              "train on Megatron .bin/.idx token files");
  } else if (!data.has_tokenizer() && content == Content::kSomeText &&
             HasOwnTokenizer(job.model())) {
    problems.Error(kTokenizer,
                   "the model in init_from has its own tokenizer, which this release cannot apply "
                   "to text; train on its Megatron .bin/.idx token files, or write "
                   "`tokenizer: bytes` to feed it bytes anyway");
  } else if (content != Content::kOnlyTokens) {
    data.set_tokenizer("bytes");
  }
}

void ResolveVocabulary(v1::JobSpec& job, Content content, Problems& problems) {
  v1::Model& model = *job.mutable_model();
  if (!problems.Sound({kVocabulary})) return;
  if (!problems.Sound({kTokenizer})) {
    if (!model.has_vocab_size()) problems.Doubt(kVocabulary);
  } else if (!model.has_vocab_size()) {
    // Token files do not record it. Reading them names any id that is too large for this.
    model.set_vocab_size(kByteVocabulary);
  } else if (content == Content::kSomeText && model.vocab_size() < kByteVocabulary) {
    problems.Error(kVocabulary, absl::StrCat("is ", model.vocab_size(),
                                             ", but the bytes tokenizer "
                                             "needs at least ",
                                             kByteVocabulary));
  } else if (content == Content::kOnlyTokens && job.data().has_tokenizer() &&
             (job.data().tokenizer() != "bytes" || model.vocab_size() != kByteVocabulary)) {
    problems.Warning(kTokenizer, "is not used, because every source is a token file");
  }
}

}  // namespace

void ResolveData(v1::JobSpec& job, Problems& problems) {
  const Content content = ResolveSources(*job.mutable_data(), problems);
  ResolveSplit(*job.mutable_data(), problems);
  ResolveTokenizer(job, content, problems);
  ResolveVocabulary(job, content, problems);
}

}  // namespace baton::spec
