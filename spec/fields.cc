#include "spec/fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/text_format.h"
#include "parameters/declaration.h"
#include "spec/layers.h"
#include "spec/names.h"

namespace baton::spec {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Field {
  const Message* message;
  const FieldDescriptor* descriptor;

  const google::protobuf::Reflection& reflection() const { return *message->GetReflection(); }
  bool is_set() const {
    return descriptor->is_repeated() ? reflection().FieldSize(*message, descriptor) > 0
                                     : reflection().HasField(*message, descriptor);
  }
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

// What the shape keys that `model` may leave out stand for.
v1::Model AbsentParts(const v1::Model& model) {
  v1::Model absent;
  const auto add = [&](std::string_view text) {
    CHECK(google::protobuf::TextFormat::MergeFromString(text, &absent));
  };
  add(R"pb(
    activation: ACTIVATION_SWIGLU
    qk_norm: false
    latent_attention { query_rank: 0 interleaved: false }
    moe {
      gate: GATE_TOP_K
      score: SCORE_SOFTMAX
      selection_bias: false
      num_groups: 1
      routed_scale: 1
      num_shared_experts: 0
      residual: false
      dense_layers: 0
      layer_interval: 1
    }
    mtp { depth: 0 }
  )pb");
  add(IsT5(model) ? "rope_theta: 0"
                  : "num_decoder_layers: 0 scale_output: false "
                    "relative_positions { buckets: 0 max_distance: 0 }");
  if (!model.has_latent_attention())
    add("latent_attention { kv_rank: 0 rope_dim: 0 value_dim: 0 }");
  if (!HasDenseMlp(model)) add("ffn_hidden_size: 0");
  if (FewestExperts(model) == 0) add("moe { top_k: 0 expert_hidden_size: 0 renormalize: false }");
  if (model.moe().num_groups() <= 1) add("moe { top_groups: 1 group_score_experts: 0 }");
  return absent;
}

}  // namespace

v1::Model WithWholeShape(const v1::Model& model) {
  v1::Model whole = AbsentParts(model);
  whole.MergeFrom(model);
  return whole;
}

bool HasWholeShape(const v1::Model& model) {
  v1::JobSpec job;
  *job.mutable_model() = WithWholeShape(model);
  return std::ranges::all_of(kShapeKeys, [&](std::string_view key) {
    return IsSet(job, key) || key.starts_with("model.rope_scaling") ||
           key == "model.moe.experts_by_layer";
  });
}

bool IsSet(const v1::JobSpec& job, std::string_view key) { return FindField(job, key).is_set(); }

std::optional<std::string> ValueText(const v1::JobSpec& job, std::string_view key) {
  const Field field = FindField(job, key);
  if (!field.is_set()) return std::nullopt;
  if (field.descriptor->is_repeated()) {
    const auto items =
        field.reflection().GetRepeatedFieldRef<int32_t>(*field.message, field.descriptor);
    return absl::StrCat("[", absl::StrJoin(std::vector(items.begin(), items.end()), ", "), "]");
  }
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
