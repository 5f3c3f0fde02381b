#include "spec/model_keys.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "parameters/declaration.h"
#include "spec/fields.h"

namespace baton::spec {
namespace {

std::string Full(std::string_view key) { return absl::StrCat("model.", key); }

bool IsSection(std::string_view key) {
  const google::protobuf::FieldDescriptor* field = v1::Model::descriptor()->FindFieldByName(key);
  return field != nullptr && field->message_type() != nullptr;
}

}  // namespace

bool ModelKeys::Given(std::string_view key) const { return IsSet(given_, Full(key)); }

bool ModelKeys::Missing(std::string_view key) const { return !IsSet(job_, Full(key)); }

bool ModelKeys::Sound(std::initializer_list<std::string_view> keys) const {
  return std::ranges::all_of(keys, [&](auto key) { return problems_.Sound({Full(key)}); });
}

void ModelKeys::Error(std::string_view key, std::string message) {
  if (Sound({key})) problems_.Error(Full(key), std::move(message));
}

void ModelKeys::Warning(std::string_view key, std::string message) {
  if (Sound({key})) problems_.Warning(Full(key), std::move(message));
}

void ModelKeys::Note(std::string_view key, std::string message) {
  if (Sound({key})) problems_.Note(Full(key), std::move(message));
}

void ModelKeys::Forbid(std::string_view key, std::string_view message, std::string_view off) {
  if (Missing(key)) return;
  const std::optional<std::string> value =
      IsSection(key) ? std::nullopt : ValueText(job_, Full(key));
  if (Given(key) && value != off && value != "false") Error(key, std::string(message));
  SetValue(job_, Full(key), "");
}

bool ModelKeys::Require(std::string_view key, std::string_view message) {
  if (Missing(key)) Error(key, std::string(message));
  return Sound({key});
}

void ModelKeys::Default(std::string_view key, std::string_view text) {
  if (Missing(key)) SetValue(job_, Full(key), text);
}

bool ModelKeys::NeedsDeriving(std::string_view key,
                              std::initializer_list<std::string_view> inputs) {
  if (!Missing(key)) return false;
  if (!Sound(inputs)) problems_.Doubt(Full(key));
  return Sound({key});
}

int UsualWidth(const v1::Model& model, int parts) {
  constexpr int kAlignment = 16;
  const double matrices = IsGated(model.activation()) ? 3 : 2;
  const double width = 8.0 * model.hidden_size() / (matrices * parts);
  return static_cast<int>(std::ceil(width / kAlignment)) * kAlignment;
}

}  // namespace baton::spec
