#include "cli/json.h"

#include <cmath>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "spec/fields.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `index` is negative for a field that is not repeated.
Json FieldToJson(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  const bool single = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return single ? get.GetInt32(message, field) : get.GetRepeatedInt32(message, field, index);
    case FieldDescriptor::CPPTYPE_INT64:
      return single ? get.GetInt64(message, field) : get.GetRepeatedInt64(message, field, index);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return single ? get.GetDouble(message, field) : get.GetRepeatedDouble(message, field, index);
    case FieldDescriptor::CPPTYPE_BOOL:
      return single ? get.GetBool(message, field) : get.GetRepeatedBool(message, field, index);
    case FieldDescriptor::CPPTYPE_STRING:
      return single ? get.GetString(message, field) : get.GetRepeatedString(message, field, index);
    case FieldDescriptor::CPPTYPE_ENUM:
      return spec::EnumName(*field->enum_type(),
                            single ? get.GetEnumValue(message, field)
                                   : get.GetRepeatedEnumValue(message, field, index));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Json::FromMessage(single ? get.GetMessage(message, field)
                                      : get.GetRepeatedMessage(message, field, index));
    default:
      LOG(FATAL) << "no JSON form for the type of " << field->full_name();
  }
}

}  // namespace

Json::Json(double value) {
  if (std::isfinite(value)) text_ = spec::NumberText(value);
}

Json::Json(std::string_view value) : text_(JsonQuote(value)) {}

Json Json::Object(const Members& members) {
  std::string text;
  for (const auto& [key, value] : members) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", Json(key).text(), ": ", value.text());
  }
  return Verbatim(absl::StrCat("{", text, "}"));
}

Json Json::Array(const std::vector<Json>& items) {
  std::string text;
  for (const Json& item : items) absl::StrAppend(&text, text.empty() ? "" : ", ", item.text());
  return Verbatim(absl::StrCat("[", text, "]"));
}

Json Json::Verbatim(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::FromMessage(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  Members members;
  for (const FieldDescriptor* field : fields) {
    if (!field->is_repeated()) {
      members.emplace_back(field->name(), FieldToJson(message, field, -1));
      continue;
    }
    std::vector<Json> items(message.GetReflection()->FieldSize(message, field));
    for (size_t i = 0; i < items.size(); ++i) {
      items[i] = FieldToJson(message, field, static_cast<int>(i));
    }
    members.emplace_back(field->name(), Array(items));
  }
  return Object(members);
}

}  // namespace baton::cli
