#include "spec/fields.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "spec/names.h"

namespace baton::spec {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Field {
  const Message* message;
  const FieldDescriptor* descriptor;

  const google::protobuf::Reflection& reflection() const { return *message->GetReflection(); }
  bool is_set() const { return reflection().HasField(*message, descriptor); }
};

Field FindField(const v1::JobSpec& job, std::string_view key) {
  Field field{&job, nullptr};
  for (const std::string_view name : absl::StrSplit(key, '.')) {
    if (field.descriptor != nullptr) {
      field.message = &field.reflection().GetMessage(*field.message, field.descriptor);
    }
    field.descriptor = field.message->GetDescriptor()->FindFieldByName(name);
    CHECK(field.descriptor != nullptr) << key;
  }
  return field;
}

}  // namespace

std::optional<std::string> ValueText(const v1::JobSpec& job, std::string_view key) {
  const Field field = FindField(job, key);
  if (!field.is_set()) return std::nullopt;
  switch (field.descriptor->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return field.reflection().GetBool(*field.message, field.descriptor) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_ENUM:
      return EnumName(*field.descriptor->enum_type(),
                      field.reflection().GetEnumValue(*field.message, field.descriptor));
    case FieldDescriptor::CPPTYPE_STRING:
      return field.reflection().GetString(*field.message, field.descriptor);
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat(field.reflection().GetInt64(*field.message, field.descriptor));
    default:
      return NumberText(*NumberAt(job, key));
  }
}

std::optional<double> NumberAt(const v1::JobSpec& job, std::string_view key) {
  const Field field = FindField(job, key);
  if (!field.is_set()) return std::nullopt;
  switch (field.descriptor->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return field.reflection().GetInt32(*field.message, field.descriptor);
    case FieldDescriptor::CPPTYPE_INT64:
      return field.reflection().GetInt64(*field.message, field.descriptor);
    default:
      return field.reflection().GetDouble(*field.message, field.descriptor);
  }
}

std::string NumberText(double number) {
  if (number == std::floor(number) && std::abs(number) <= 1e15) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace baton::spec
