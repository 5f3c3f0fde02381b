#ifndef BATON_CLI_JSON_H_
#define BATON_CLI_JSON_H_

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "google/protobuf/message.h"

namespace baton::cli {

// A JSON value, held as its text on one line. Protobuf's own JSON does not suit scripts: it writes
// 64-bit integers as strings, and enums with their prefixes.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  // null
  Json() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that an object reads as a list of pairs.
  Json(bool value) : text_(value ? "true" : "false") {}
  template <std::integral Integer>
  Json(Integer value) : text_(std::to_string(value)) {}
  // null if it is not finite.
  Json(double value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  // NOLINTEND(google-explicit-constructor)

  static Json Object(const Members& members);
  static Json Array(const std::vector<Json>& items);
  template <typename Items, typename Convert>
  static Json Array(const Items& items, Convert convert) {
    std::vector<Json> converted;
    converted.reserve(items.size());
    for (const auto& item : items) converted.emplace_back(convert(item));
    return Array(converted);
  }
  static Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }
  template <typename T>
  static Json OrNull(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
  }
  // `text` is already JSON.
  static Json Verbatim(std::string text);
  // The fields that are set, written as in a job file. `message` has no maps or bytes.
  static Json FromMessage(const google::protobuf::Message& message);

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

}  // namespace baton::cli

#endif  // BATON_CLI_JSON_H_
