#ifndef BATON_SPEC_YAML_H_
#define BATON_SPEC_YAML_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spec/problems.h"

namespace baton::spec {

// A YAML or JSON value, with aliases and merge keys applied. Aliases share nodes, but never in a
// cycle.
struct YamlNode {
  // kBlank is a key with nothing after it; kNull is `null` or `~` written out.
  enum class Kind { kBlank, kNull, kScalar, kList, kMap };

  struct Entry {
    std::string key;
    int line;
    std::shared_ptr<const YamlNode> value;
  };

  Kind kind = Kind::kBlank;
  int line = 1;
  std::string text;
  std::vector<std::shared_ptr<const YamlNode>> items;
  // In the file's order, with any duplicates.
  std::vector<Entry> entries;

  bool is_empty() const { return kind == Kind::kBlank || kind == Kind::kNull; }
  // The value of a map's last entry for `key`, or null.
  const YamlNode* Find(std::string_view key) const;

  // Accepts 1e-3, 1_000, 0x10, .inf and .nan, quoted or not.
  std::optional<double> AsNumber() const;
  // Any number that is whole and fits, so also 1e3.
  std::optional<int64_t> AsInteger() const;
  // Accepts true, false, yes, no, on and off, in any case.
  std::optional<bool> AsBool() const;
  // For a message: the quoted text, "a list" and so on.
  std::string Describe() const;
};

// Reads one document in UTF-8 or UTF-16. On failure it reports why and returns null.
std::shared_ptr<const YamlNode> ReadYamlFile(const std::string& path, Problems& problems);

}  // namespace baton::spec

#endif  // BATON_SPEC_YAML_H_
