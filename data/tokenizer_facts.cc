#include "data/tokenizer_facts.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "data/text/decoding.h"
#include "simdjson.h"

namespace baton::data {
namespace {

namespace ondemand = simdjson::ondemand;
using Names = std::initializer_list<std::string_view>;

constexpr char kFileName[] = "tokenizer.json";

struct Vocabulary {
  absl::flat_hash_map<std::string, int32_t> ids;
  absl::flat_hash_set<int32_t> added;
  int32_t size = 0;
  std::string renumbering;

  void Add(std::string_view token, int64_t id) {
    if (id < 0 || id >= std::numeric_limits<int32_t>::max()) {
      throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
    }
    ids[token] = id;
    size = std::max<int32_t>(size, id + 1);
  }

  std::optional<int32_t> FindFirst(Names tokens) const {
    for (const std::string_view token : tokens) {
      if (const auto found = ids.find(token); found != ids.end()) return found->second;
    }
    return std::nullopt;
  }
};

// What the files beside a tokenizer.json say, by key: "eos_token", "eos_token_id" and so on.
struct Settings {
  absl::flat_hash_map<std::string, std::string> tokens;
  absl::flat_hash_map<std::string, int64_t> ids;
};

// On-demand parsing leaves alone what is not asked for, such as a model_max_length of 10^30.
template <typename Read>
absl::Status ReadJsonObject(const std::string& path, std::string_view what, Read read) {
  ASSIGN_OR_RETURN(std::string text, ReadText(path));
  try {
    ondemand::parser parser;
    ondemand::document document = parser.iterate(simdjson::pad(text));
    read(document.get_object().value());
  } catch (const simdjson::simdjson_error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not ", what, " (", error.what(), ")"));
  }
  return absl::OkStatus();
}

void ReadVocabulary(ondemand::object tokenizer, Vocabulary& vocabulary) {
  int64_t entries = 0;
  ondemand::value listed = tokenizer["model"]["vocab"];
  if (listed.type() == ondemand::json_type::array) {
    // Unigram: [token, score] pairs in the order of their ids.
    for (ondemand::array pair : listed.get_array()) vocabulary.Add(pair.at(0), entries++);
  } else {
    for (ondemand::field entry : listed.get_object()) {
      const std::string_view token = entry.unescaped_key();
      vocabulary.Add(token, entry.value().get_int64());
      ++entries;
    }
  }

  ondemand::array added;
  if (tokenizer["added_tokens"].get(added) != simdjson::SUCCESS) return;
  // As the library does, this numbers a new token after the others, whatever id the file gives it.
  int64_t next = entries;
  for (ondemand::object entry : added) {
    const int64_t listed_id = entry["id"];
    const std::string_view token = entry["content"];
    if (token.empty()) continue;
    if (!vocabulary.ids.contains(token)) vocabulary.Add(token, next++);
    const int32_t id = vocabulary.ids[token];
    vocabulary.added.insert(id);
    if (id != listed_id && vocabulary.renumbering.empty()) {
      vocabulary.renumbering = absl::StrCat(" lists the added token ", token, " with id ",
                                            listed_id, ", but the tokenizers library gives it ", id,
                                            "; to keep an id, give it in model.vocab too");
    }
  }
}

// A token is a string or {"content": string}, and an id a number or a list of them.
void ReadSettings(ondemand::object file, Settings& settings) {
  for (ondemand::field field : file) {
    const std::string key(field.unescaped_key().value());
    ondemand::value value = field.value();
    const ondemand::json_type type = value.type();
    if (key.ends_with("_token")) {
      std::string_view token;
      const simdjson::error_code error =
          type == ondemand::json_type::object ? value["content"].get(token) : value.get(token);
      if (!error) settings.tokens.try_emplace(key, token);
    } else if (key.ends_with("_token_id")) {
      int64_t id = 0;
      const simdjson::error_code error =
          type == ondemand::json_type::array ? value.at(0).get(id) : value.get(id);
      if (!error) settings.ids.try_emplace(key, id);
    }
  }
}

absl::StatusOr<Settings> ReadSettingsBeside(const std::filesystem::path& file) {
  Settings settings;
  for (const std::string& path : SettingsFilesOf(file)) {
    if (!LocalFileSystem().Exists(path)) continue;
    RETURN_IF_ERROR(ReadJsonObject(
        path, "a JSON object", [&](ondemand::object object) { ReadSettings(object, settings); }));
  }
  return settings;
}

// `role` is "eos", "sep" or "pad".
std::optional<int32_t> FindSpecial(const Vocabulary& vocabulary, const Settings& settings,
                                   std::string_view role, Names usual) {
  if (const auto named = settings.tokens.find(absl::StrCat(role, "_token"));
      named != settings.tokens.end()) {
    if (const std::optional<int32_t> id = vocabulary.FindFirst({named->second})) return id;
  }
  std::optional<int32_t> configured;
  if (const auto id = settings.ids.find(absl::StrCat(role, "_token_id"));
      id != settings.ids.end() && id->second >= 0 && id->second < vocabulary.size) {
    configured = id->second;
  }
  // An id that names an ordinary token may only be the default of the model's config class.
  if (configured && vocabulary.added.contains(*configured)) return configured;
  const std::optional<int32_t> by_name = vocabulary.FindFirst(usual);
  return by_name ? by_name : configured;
}

absl::StatusOr<std::string> FindFile(const std::string& name) {
  FileSystem& files = LocalFileSystem();
  const absl::StatusOr<FileInfo> info = files.Stat(name);
  if (absl::IsNotFound(info.status())) {
    return absl::NotFoundError(absl::StrCat(
        name, " does not exist; a tokenizer is `bytes`, a tokenizer.json or its folder"));
  }
  RETURN_IF_ERROR(info.status());
  if (!info->is_directory && !name.ends_with(".model")) return name;
  if (std::string file = JoinPath(name, kFileName); files.Exists(file)) return file;
  return absl::NotFoundError(absl::StrCat(
      name, info->is_directory ? " has no" : " is not a", " tokenizer.json; transformers converts ",
      "other formats with AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"));
}

absl::StatusOr<TokenizerFacts> ReadFacts(const std::string& name) {
  TokenizerFacts facts;
  ASSIGN_OR_RETURN(facts.file, FindFile(name));
  Vocabulary vocabulary;
  RETURN_IF_ERROR(
      ReadJsonObject(facts.file, "a Hugging Face tokenizer with a model.vocab",
                     [&](ondemand::object object) { ReadVocabulary(object, vocabulary); }));
  if (vocabulary.size == 0) {
    return absl::InvalidArgumentError(absl::StrCat(facts.file, " has an empty vocabulary"));
  }
  ASSIGN_OR_RETURN(const Settings settings, ReadSettingsBeside(facts.file));

  facts.vocab_size = vocabulary.size;
  if (!vocabulary.renumbering.empty()) facts.warning = facts.file + vocabulary.renumbering;
  facts.end_of_document = FindSpecial(vocabulary, settings, "eos",
                                      {"<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>",
                                       "<eos>", "</s>", "[EOS]", "<|eos|>", "<eod>"});
  if (!facts.end_of_document) {
    facts.end_of_document = FindSpecial(vocabulary, settings, "sep", {"[SEP]"});
  }
  facts.padding = FindSpecial(vocabulary, settings, "pad", {"<pad>", "[PAD]", "<|pad|>"});
  facts.first_sentinel = vocabulary.FindFirst({"<extra_id_0>"}).value_or(0);
  while (vocabulary.FindFirst({absl::StrCat("<extra_id_", facts.sentinels, ">")}) ==
         facts.first_sentinel - facts.sentinels) {
    ++facts.sentinels;
  }
  return facts;
}

}  // namespace

absl::StatusOr<TokenizerFacts> ReadTokenizerFacts(const std::string& name) {
  if (name == kBytesTokenizer) {
    TokenizerFacts facts;
    facts.vocab_size = 257;
    facts.end_of_document = 256;
    return facts;
  }
  absl::StatusOr<TokenizerFacts> facts = ReadFacts(name);
  if (!facts.ok()) return absl::InvalidArgumentError(facts.status().message());
  return facts;
}

std::vector<std::string> SettingsFilesOf(const std::string& tokenizer_file) {
  const std::filesystem::path file = tokenizer_file;
  // A tokenizer under another name may share its folder with anything.
  if (file.filename() != kFileName) return {};
  const std::filesystem::path folder = file.parent_path();
  return {folder / "tokenizer_config.json", folder / "special_tokens_map.json",
          folder / "config.json"};
}

}  // namespace baton::data
