#ifndef BATON_SPEC_FIELDS_H_
#define BATON_SPEC_FIELDS_H_

#include <optional>
#include <string>
#include <string_view>

#include "baton/v1/job.pb.h"

namespace baton::spec {

// The keys that make a model the model it is. `init_from` fixes them, and a resume cannot change
// them. The other keys of `model` are training settings.
inline constexpr std::string_view kShapeKeys[] = {
    "model.architecture",    "model.num_layers",
    "model.hidden_size",     "model.num_attention_heads",
    "model.num_kv_heads",    "model.head_dim",
    "model.qk_norm",         "model.vocab_size",
    "model.tie_embeddings",  "model.norm_epsilon",
    "model.rope_theta",      "model.moe.num_experts",
    "model.moe.top_k",       "model.moe.expert_hidden_size",
    "model.moe.renormalize", "model.mtp.depth",
};

// Sets the shape keys that a model from an earlier release or from Hugging Face cannot have.
v1::Model WithWholeShape(v1::Model model);

// These take the full key of a single value, such as "model.moe.top_k", and are empty if it is
// unset.

// As a job file would write it. Different values give different text.
std::optional<std::string> ValueText(const v1::JobSpec& job, std::string_view key);
std::optional<double> NumberAt(const v1::JobSpec& job, std::string_view key);

// `text` is a valid number, enum value or list, as a job file would write it, or "" to unset `key`.
void SetValue(v1::JobSpec& job, std::string_view key, std::string_view text);

// The shortest text that reads back as `number`, without an exponent if it is a modest whole
// number.
std::string NumberText(double number);

}  // namespace baton::spec

#endif  // BATON_SPEC_FIELDS_H_
