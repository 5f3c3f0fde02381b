#ifndef BATON_DATA_TEXT_OPTIONS_H_
#define BATON_DATA_TEXT_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "data/tokenizer_facts.h"

namespace baton::data {

// How plain text and JSON Lines become tokens.
struct TextOptions {
  // `bytes`, a tokenizer.json or its folder.
  std::string tokenizer = std::string(kBytesTokenizer);
  // Appended to each document, in place of the tokenizer's own.
  std::optional<int32_t> end_of_document = std::nullopt;
  // The key of a JSON line that holds the document.
  std::string text_key = "text";
  bool skip_bad_lines = false;
  // Hears of each skipped line, as "FILE:LINE: what is wrong". Called by one thread at a time.
  std::function<void(std::string_view problem)> on_skipped_line = nullptr;
  // How many tokenizers may run at once. The tokens do not depend on it.
  int workers = 1;
};

}  // namespace baton::data

#endif  // BATON_DATA_TEXT_OPTIONS_H_
