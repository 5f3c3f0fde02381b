#include "spec/fields.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/text_format.h"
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

v1::Model WithWholeShape(v1::Model model) {
  const int depth = model.mtp().depth();
  model.mutable_mtp()->set_depth(depth);
  return model;
}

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

void SetValue(v1::JobSpec& job, std::string_view key, std::string_view text) {
  Message* message = &job;
  const FieldDescriptor* field = nullptr;
  for (const std::string_view name : absl::StrSplit(key, '.')) {
    if (field != nullptr) message = message->GetReflection()->MutableMessage(message, field);
    field = message->GetDescriptor()->FindFieldByName(name);
    CHECK(field != nullptr) << key;
  }
  message->GetReflection()->ClearField(message, field);
  if (text.empty()) return;
  if (const google::protobuf::EnumDescriptor* type = field->enum_type()) {
    for (int i = 0; i < type->value_count(); ++i) {
      if (EnumName(*type, type->value(i)->number()) == text) text = type->value(i)->name();
    }
  }
  CHECK(google::protobuf::TextFormat::MergeFromString(absl::StrCat(field->name(), ": ", text),
                                                      message))
      << key;
}

std::string NumberText(double number) {
  if (number == std::floor(number) && std::abs(number) <= 1e15) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace baton::spec
