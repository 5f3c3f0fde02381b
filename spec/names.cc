#include "spec/names.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace baton::spec {
namespace {

// Edits from `a` to `b`, where swapping two neighbours is one edit.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// Makes topK, top-k and top_k the same.
std::string Fold(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", ""}, {"-", ""}, {" ", ""}});
}

}  // namespace

std::string EnumName(const google::protobuf::EnumDescriptor& type, int number) {
  const google::protobuf::EnumValueDescriptor* value = type.FindValueByNumber(number);
  if (value == nullptr) return absl::StrCat(number);
  // Every enum starts with PREFIX_UNSPECIFIED.
  const size_t prefix = type.value(0)->name().rfind('_') + 1;
  return absl::AsciiStrToLower(value->name().substr(prefix));
}

std::string NearestName(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kLongestWord = 100;
  constexpr size_t kShortestPart = 4;
  if (word.size() > kLongestWord) return "";
  const std::string folded = Fold(word);
  std::string nearest;
  size_t least = kLongestWord;
  for (const std::string& candidate : candidates) {
    const std::string other = Fold(candidate);
    const size_t distance = EditDistance(folded, other);
    const bool is_part = std::min(folded.size(), other.size()) >= kShortestPart &&
                         (absl::StrContains(other, folded) || absl::StrContains(folded, other));
    if (distance < least && (is_part || distance <= std::max<size_t>(1, folded.size() / 3))) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace baton::spec
