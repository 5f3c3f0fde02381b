#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "spec/yaml.h"

namespace baton::spec {
namespace {

std::string WithoutDigitSeparators(std::string_view text) {
  const bool misplaced = text.starts_with('_') || text.ends_with('_');
  return misplaced ? std::string(text) : absl::StrReplaceAll(text, {{"_", ""}});
}

}  // namespace

const YamlNode* YamlNode::Find(std::string_view key) const {
  const YamlNode* found = nullptr;
  for (const Entry& entry : entries) {
    if (entry.key == key) found = entry.value.get();
  }
  return found;
}

std::optional<double> YamlNode::AsNumber() const {
  if (kind != Kind::kScalar) return std::nullopt;
  const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(WithoutDigitSeparators(text)),
                                                {{".inf", "inf"}, {".nan", "nan"}});
  double value = 0;
  if (!absl::SimpleAtod(plain, &value)) return std::nullopt;
  return value;
}

std::optional<int64_t> YamlNode::AsInteger() const {
  if (kind != Kind::kScalar) return std::nullopt;
  if (int64_t exact = 0; absl::SimpleAtoi(WithoutDigitSeparators(text), &exact)) return exact;
  constexpr auto kLargestExact = static_cast<double>(1LL << std::numeric_limits<double>::digits);
  const std::optional<double> number = AsNumber();
  if (!number || *number != std::floor(*number) || std::abs(*number) > kLargestExact) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*number);
}

std::optional<bool> YamlNode::AsBool() const {
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

std::string YamlNode::Describe() const {
  constexpr size_t kLongest = 60;
  if (is_empty()) return "nothing";
  if (kind == Kind::kList) return "a list";
  if (kind == Kind::kMap) return "a section of keys";
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace baton::spec
