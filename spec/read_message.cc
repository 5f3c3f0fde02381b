#include "spec/read_message.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "spec/limits.h"
#include "spec/names.h"
#include "spec/unknown_key.h"
#include "utf8_validity.h"

namespace baton::spec {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Kind = YamlNode::Kind;

// Aliases let a small file repeat its mistakes without end.
constexpr int kMostUnreadKeys = 200;

class Reader {
 public:
  explicit Reader(Problems& problems) : problems_(problems) {}

  void ReadSection(const YamlNode& node, const std::string& section, Message& message) {
    if (node.is_empty()) return;
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (auto* layout = google::protobuf::DynamicCastMessage<v1::Parallelism>(&message);
        layout != nullptr && node.kind != Kind::kMap) {
      if (absl::AsciiStrToLower(node.text) == "auto") return layout->set_automatic(true);
      return WrongType(node, section, "`auto`, or keys and values, such as {data: ...}");
    }
    if (node.kind != Kind::kMap) {
      return WrongType(node, section,
                       absl::StrCat("keys and values, such as {", type.field(0)->name(), ": ...}"));
    }
    std::map<std::string_view, int> seen;
    for (const YamlNode::Entry& entry : node.entries) {
      if (unread_keys_ >= kMostUnreadKeys) return problems_.Doubt("");
      // A home for anchors, as in Compose files.
      if (section.empty() && entry.key.starts_with("x-")) continue;
      const FieldDescriptor* field = type.FindFieldByName(entry.key);
      if (field == nullptr) {
        ReadUnknownKey(node, entry, section, message);
        continue;
      }
      const std::string key = JoinKey(section, entry.key);
      if (const auto [first, is_new] = seen.emplace(entry.key, entry.line); !is_new) {
        ++unread_keys_;
        problems_.ErrorAt(entry.line, key, absl::StrCat("already given on line ", first->second));
        problems_.Doubt(key);
        continue;
      }
      problems_.SetLine(key, entry.line);
      ReadField(*entry.value, key, *field, message);
    }
  }

 private:
  void ReadUnknownKey(const YamlNode& map, const YamlNode::Entry& entry, const std::string& section,
                      Message& message) {
    ++unread_keys_;
    KeyAdvice advice = AdviseOnUnknownKey(*message.GetDescriptor(), section, entry.key);
    problems_.ErrorAt(entry.line, JoinKey(section, absl::CHexEscape(entry.key.substr(0, 80))),
                      std::move(advice.message));
    if (advice.meant.empty()) return;

    // The keys inside a misspelt section can still be checked.
    const std::string name = advice.meant.substr(advice.meant.rfind('.') + 1);
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
    if (field != nullptr && advice.meant == JoinKey(section, name) && map.Find(name) == nullptr &&
        field->message_type() != nullptr && !field->is_repeated() &&
        entry.value->kind == Kind::kMap) {
      problems_.SetLine(advice.meant, entry.line);
      ReadField(*entry.value, advice.meant, *field, message);
    } else {
      problems_.Doubt(advice.meant);
    }
  }

  void ReadField(const YamlNode& node, const std::string& key, const FieldDescriptor& field,
                 Message& message) {
    if (node.kind == Kind::kNull) return;
    if (!field.is_repeated()) return ReadValue(node, key, field, message);
    if (node.kind != Kind::kList) {
      return WrongType(node, key,
                       field.cpp_type() == FieldDescriptor::CPPTYPE_INT32
                           ? "a list, such as [3, 4, 4, 3]"
                       : field.message_type() == nullptr
                           ? "a list, such as [90, 10, 0]"
                           : absl::StrCat("a list, such as [{",
                                          field.message_type()->field(0)->name(), ": ...}]"));
    }
    if (node.items.size() > kLongestList) {
      return problems_.Error(
          key, absl::StrCat("has ", node.items.size(), " items; the limit is ", kLongestList));
    }
    for (size_t i = 0; i < node.items.size(); ++i) {
      const std::string item = absl::StrCat(key, "[", i, "]");
      // A blank item's line is that of whatever follows it.
      if (node.items[i]->kind != Kind::kBlank) problems_.SetLine(item, node.items[i]->line);
      ReadValue(*node.items[i], item, field, message);
    }
  }

  void ReadValue(const YamlNode& node, const std::string& key, const FieldDescriptor& field,
                 Message& message) {
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return ReadSection(node, key,
                           field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                               : *reflection.MutableMessage(&message, &field));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        if (const std::optional<double> value = node.AsNumber(); !value) {
          WrongType(node, key, "a number");
        } else if (field.is_repeated()) {
          reflection.AddDouble(&message, &field, *value);
        } else {
          reflection.SetDouble(&message, &field, *value);
        }
        return;
      case FieldDescriptor::CPPTYPE_INT32:
        if (const auto value = ReadInteger<int32_t>(node, key); field.is_repeated()) {
          // A bad item keeps its place, so that the later ones keep their keys.
          reflection.AddInt32(&message, &field, value.value_or(0));
        } else if (value) {
          reflection.SetInt32(&message, &field, *value);
        }
        return;
      case FieldDescriptor::CPPTYPE_INT64:
        if (const auto value = ReadInteger<int64_t>(node, key)) {
          reflection.SetInt64(&message, &field, *value);
        }
        return;
      case FieldDescriptor::CPPTYPE_BOOL:
        if (!node.AsBool().has_value()) return WrongType(node, key, "true or false");
        return reflection.SetBool(&message, &field, *node.AsBool());
      case FieldDescriptor::CPPTYPE_STRING:
        if (node.text.empty()) return WrongType(node, key, "text");
        if (node.text.size() > kLongestText) {
          return problems_.Error(key, absl::StrCat("is ", node.text.size(),
                                                   " bytes long; the limit is ", kLongestText));
        }
        if (!utf8_range::IsStructurallyValid(node.text)) {
          return problems_.Error(key, "is not valid UTF-8; save the file as UTF-8");
        }
        if (std::ranges::any_of(node.text, absl::ascii_iscntrl)) {
          return WrongType(node, key, "one line of text without control characters");
        }
        return reflection.SetString(&message, &field, node.text);
      case FieldDescriptor::CPPTYPE_ENUM:
        return ReadEnum(node, key, field, message);
      default:
        LOG(FATAL) << "job files cannot express the type of " << field.full_name();
    }
  }

  template <typename Integer>
  std::optional<Integer> ReadInteger(const YamlNode& node, const std::string& key) {
    const std::optional<int64_t> value = node.AsInteger();
    if (value && std::in_range<Integer>(*value)) return static_cast<Integer>(*value);
    if (const std::optional<double> number = node.AsNumber();
        number && *number == std::floor(*number)) {
      problems_.Error(key, absl::StrCat(node.Describe(), " is too large"));
    } else {
      WrongType(node, key, "a whole number");
    }
    return std::nullopt;
  }

  void ReadEnum(const YamlNode& node, const std::string& key, const FieldDescriptor& field,
                Message& message) {
    const google::protobuf::EnumDescriptor& type = *field.enum_type();
    std::vector<std::string> choices;
    for (int i = 1; i < type.value_count(); ++i) {
      choices.push_back(EnumName(type, type.value(i)->number()));
      if (choices.back() == absl::AsciiStrToLower(node.text)) {
        return message.GetReflection()->SetEnum(&message, &field, type.value(i));
      }
    }
    WrongType(node, key, absl::StrCat("one of ", absl::StrJoin(choices, ", ")));
  }

  void WrongType(const YamlNode& node, const std::string& key, std::string_view expected) {
    problems_.Error(key, absl::StrCat("expected ", expected, ", but found ", node.Describe()));
  }

  Problems& problems_;
  int unread_keys_ = 0;
};

}  // namespace

v1::JobSpec ReadJobMessage(const YamlNode& root, Problems& problems) {
  v1::JobSpec job;
  problems.SetLine("", root.is_empty() ? 1 : root.line);
  Reader(problems).ReadSection(root, "", job);
  return job;
}

}  // namespace baton::spec
