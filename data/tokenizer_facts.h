#ifndef BATON_DATA_TOKENIZER_FACTS_H_
#define BATON_DATA_TOKENIZER_FACTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace baton::data {

// The built-in tokenizer. Its ids are the 256 bytes, and one that ends a document.
inline constexpr std::string_view kBytesTokenizer = "bytes";

// The files beside a tokenizer file that may hold its settings, and that reading it also reads.
std::vector<std::string> SettingsFilesOf(const std::string& tokenizer_file);

// What can be known of a tokenizer without running it.
struct TokenizerFacts {
  // The path of its tokenizer.json; empty for `bytes`.
  std::string file;
  // One more than the highest id, added tokens included.
  int32_t vocab_size = 0;
  // Its end-of-sequence token, or else its separator, such as BERT's [SEP].
  std::optional<int32_t> end_of_document;
  std::optional<int32_t> padding;
  // <extra_id_i> is first_sentinel - i, for each i below `sentinels`, which may be 0.
  int32_t first_sentinel = 0;
  int32_t sentinels = 0;
  // Empty unless the library gives a token another id than the file does.
  std::string warning;
};

// `name` is `bytes`, a tokenizer.json or its folder. Needs no Python. Every error is
// InvalidArgument, and names the file.
absl::StatusOr<TokenizerFacts> ReadTokenizerFacts(const std::string& name);

}  // namespace baton::data

#endif  // BATON_DATA_TOKENIZER_FACTS_H_
