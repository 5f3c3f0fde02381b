#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "spec/text.h"
#include "spec/yaml.h"
#include "spec/yaml_gauge.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace baton::spec {
namespace {

using Kind = YamlNode::Kind;
using NodePointer = std::shared_ptr<const YamlNode>;

// yaml-cpp's own tree can hold cycles, ignores merge keys, and cannot tell `key:` from `key: null`.
// Like the parser that calls it, this throws YAML::ParserException.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text), gauge_(text) {}

  NodePointer root() const { return root_; }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // A blank value's mark is at whatever follows it.
    const std::string_view rest = text_.substr(std::min<size_t>(mark.pos, text_.size()));
    const bool written = rest.starts_with('~') || absl::StartsWithIgnoreCase(rest, "null");
    gauge_.Scalar(mark, anchor, 0);
    Add(Start(written ? Kind::kNull : Kind::kBlank, mark), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "an alias contains itself");
    gauge_.Alias(mark, anchor);
    Add(found->second, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                const std::string& value) override {
    gauge_.Scalar(mark, anchor, value.size());
    const std::shared_ptr<YamlNode> node = Start(Kind::kScalar, mark);
    node->text = value;
    Add(node, anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    gauge_.Open(mark, anchor);
    open_.push_back({Start(Kind::kList, mark), anchor, mark});
  }

  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    gauge_.Open(mark, anchor);
    open_.push_back({Start(Kind::kMap, mark), anchor, mark});
  }

  void OnSequenceEnd() override { Close(); }

  void OnMapEnd() override {
    YamlNode& map = *open_.back().node;
    const std::vector<NodePointer> items = std::exchange(map.items, {});
    std::vector<NodePointer> merged;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      const NodePointer& value = items[i + 1];
      if (items[i]->text != "<<") {
        map.entries.push_back({items[i]->text, items[i]->line, value});
      } else if (value->kind == Kind::kList) {
        merged.insert(merged.end(), value->items.begin(), value->items.end());
      } else {
        merged.push_back(value);
      }
    }
    if (!merged.empty()) Merge(merged, map);
    Close();
  }

 private:
  struct OpenNode {
    std::shared_ptr<YamlNode> node;
    YAML::anchor_t anchor;
    YAML::Mark mark;
  };

  static std::shared_ptr<YamlNode> Start(Kind kind, const YAML::Mark& mark) {
    auto node = std::make_shared<YamlNode>();
    node->kind = kind;
    node->line = mark.line + 1;
    return node;
  }

  // A map's own keys win, and then those of earlier sources.
  void Merge(const std::vector<NodePointer>& sources, YamlNode& map) {
    std::set<std::string> present;
    for (const YamlNode::Entry& entry : map.entries) present.insert(entry.key);
    for (const NodePointer& source : sources) {
      if (source->kind != Kind::kMap) {
        throw YAML::ParserException(open_.back().mark, "`<<` must merge a section of keys");
      }
      for (const YamlNode::Entry& entry : source->entries) {
        if (!present.contains(entry.key)) map.entries.push_back(entry);
      }
      for (const YamlNode::Entry& entry : source->entries) present.insert(entry.key);
    }
  }

  void Close() {
    gauge_.Close();
    const OpenNode closed = std::move(open_.back());
    open_.pop_back();
    Add(closed.node, closed.anchor);
  }

  // A map collects keys and values in `items` until it ends.
  void Add(const NodePointer& node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (open_.empty()) {
      root_ = node;
    } else {
      open_.back().node->items.push_back(node);
    }
  }

  std::string_view text_;
  std::vector<OpenNode> open_;
  std::map<YAML::anchor_t, NodePointer> anchors_;
  YamlGauge gauge_;
  NodePointer root_ = std::make_shared<YamlNode>();
};

// Slips of copying and pasting, for which yaml-cpp's own errors would be baffling. Empty if none.
std::string_view FindSlip(std::string_view line, bool is_json) {
  const std::string_view content = absl::StripLeadingAsciiWhitespace(line);
  if (content.empty() || content.starts_with('#')) return "";
  if (!is_json && line.find('\t') < line.size() - content.size()) {
    return "this line is indented with a tab; YAML needs spaces";
  }
  if (content.starts_with("\u00A0") || content.find(":\u00A0") < content.find('#')) {
    return "this line has a no-break space where a plain space belongs";
  }
  if (content.starts_with("```")) return "remove this Markdown code fence";
  if (content.starts_with("//") || content.starts_with("/* ")) return "comments start with #";
  return "";
}

bool CheckLines(std::string_view text, Problems& problems) {
  const bool is_json = absl::StripLeadingAsciiWhitespace(text).starts_with('{');
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (const std::string_view slip = FindSlip(line, is_json); !slip.empty()) {
      problems.ErrorAt(number, "", std::string(slip));
      return false;
    }
  }
  return true;
}

std::string Explain(const YAML::Exception& error) {
  if (error.msg == YAML::ErrorMsg::END_OF_MAP || error.msg == YAML::ErrorMsg::END_OF_SEQ) {
    return "this line's indentation does not match the lines before it";
  }
  if (error.msg == YAML::ErrorMsg::MAP_VALUE) {
    return "unexpected `:`; check the indentation, and the `: ` of the key on the line before";
  }
  if (error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW) return "a `,` or `}` is missing before this";
  if (error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW) return "a `,` or `]` is missing before this";
  return error.msg;
}

NodePointer Parse(const std::string& text, Problems& problems) {
  const int last_line =
      1 + static_cast<int>(std::ranges::count(absl::StripTrailingAsciiWhitespace(text), '\n'));
  std::istringstream stream(text);
  try {
    TreeBuilder first(text);
    TreeBuilder second(text);
    YAML::Parser parser(stream);
    parser.HandleNextDocument(first);
    if (parser.HandleNextDocument(second) && !second.root()->is_empty()) {
      problems.ErrorAt(second.root()->line, "",
                       "a second document starts here; a file holds one, indented evenly");
      return nullptr;
    }
    return first.root();
  } catch (const LimitExceeded& error) {
    problems.ErrorAt(std::clamp(error.mark.line + 1, 1, last_line), "", error.msg);
  } catch (const YAML::Exception& error) {
    problems.ErrorAt(std::clamp(error.mark.line + 1, 1, last_line), "",
                     absl::StrCat("not valid YAML or JSON: ", Explain(error)));
  }
  return nullptr;
}

}  // namespace

NodePointer ReadYamlFile(const std::string& path, Problems& problems) {
  const absl::StatusOr<std::string> text = ReadSmallText(path);
  if (!text.ok()) {
    problems.ErrorAt(0, "", std::string(text.status().message()));
    return nullptr;
  }
  return CheckLines(*text, problems) ? Parse(*text, problems) : nullptr;
}

}  // namespace baton::spec
