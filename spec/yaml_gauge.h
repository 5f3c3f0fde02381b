#ifndef BATON_SPEC_YAML_GAUGE_H_
#define BATON_SPEC_YAML_GAUGE_H_

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "spec/limits.h"
#include "yaml-cpp/anchor.h"
#include "yaml-cpp/exceptions.h"

namespace baton::spec {

class LimitExceeded : public YAML::Exception {
 public:
  using YAML::Exception::Exception;
};

// Measures a document as if each alias were a copy of what it names. A few lines of aliases can
// stand for gigabytes, or nest deeply enough to overflow the stack. Throws LimitExceeded.
class YamlGauge {
 public:
  // yaml-cpp holds hundreds of bytes for each token inside brackets before it reports the first.
  explicit YamlGauge(std::string_view text) {
    const auto punctuation = std::ranges::count_if(
        text, [](char c) { return c == '[' || c == '{' || c == ',' || c == ':' || c == '?'; });
    // No value needs more than two of these.
    if (static_cast<size_t>(punctuation) > 2 * kMostValues) throw TooManyValues(YAML::Mark());
  }

  void Scalar(const YAML::Mark& mark, YAML::anchor_t anchor, size_t bytes) {
    const Extent extent = {.values = 1, .bytes = bytes};
    anchors_[anchor] = extent;
    Count(mark, extent);
  }

  void Alias(const YAML::Mark& mark, YAML::anchor_t anchor) { Count(mark, anchors_[anchor]); }

  void Open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    const Extent before = total_;
    Count(mark, {.values = 1, .depth = 1});
    open_.push_back({anchor, before});
  }

  void Close() {
    const Collection closed = open_.back();
    open_.pop_back();
    anchors_[closed.anchor] = {total_.values - closed.before.values,
                               total_.bytes - closed.before.bytes, closed.depth};
    Deepen(closed.depth);
  }

 private:
  struct Extent {
    size_t values = 0;
    size_t bytes = 0;
    int depth = 0;
  };
  struct Collection {
    YAML::anchor_t anchor;
    Extent before;
    int depth = 1;
  };

  static LimitExceeded TooManyValues(const YAML::Mark& mark) {
    return {mark, absl::StrCat("has more than ", kMostValues,
                               " keys and values, counting aliases as copies")};
  }

  void Deepen(int depth_of_item) {
    if (!open_.empty()) open_.back().depth = std::max(open_.back().depth, depth_of_item + 1);
  }

  void Count(const YAML::Mark& mark, const Extent& extent) {
    total_.values += extent.values;
    total_.bytes += extent.bytes;
    Deepen(extent.depth);
    if (std::ssize(open_) + extent.depth > kDeepestNesting) {
      throw LimitExceeded(mark, absl::StrCat("nested more than ", kDeepestNesting, " levels deep"));
    }
    if (total_.values > kMostValues) throw TooManyValues(mark);
    if (total_.bytes > kMostBytes) {
      throw LimitExceeded(mark, absl::StrCat("has more than ", kMostBytes >> 20,
                                             " MiB of text, counting aliases as copies"));
    }
  }

  Extent total_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Extent> anchors_;
};

}  // namespace baton::spec

#endif  // BATON_SPEC_YAML_GAUGE_H_
