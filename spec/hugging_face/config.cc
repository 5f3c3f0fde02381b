#include "spec/hugging_face/config.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file_system.h"
#include "base/status_macros.h"
#include "checkpoint/hugging_face_folder.h"
#include "parameters/declaration.h"
#include "spec/hugging_face/families.h"

namespace baton::spec {
namespace {

struct FamilyNames {
  Family family;
  std::string_view model_type;
  std::string_view model_class;
  // What early releases of transformers called the class.
  std::string_view old_class = {};
};

constexpr FamilyNames kFamilies[] = {
    {Family::kMixtral, "mixtral", "MixtralForCausalLM"},
    {Family::kQwen3Moe, "qwen3_moe", "Qwen3MoeForCausalLM"},
    {Family::kDeepSeekV3, "deepseek_v3", "DeepseekV3ForCausalLM"},
    {Family::kSwitch, "switch_transformers", "SwitchTransformersForConditionalGeneration"},
    {Family::kLlama, "llama", "LlamaForCausalLM", "LLaMAForCausalLM"},
    {Family::kQwen3, "qwen3", "Qwen3ForCausalLM"},
    {Family::kT5, "t5", "T5ForConditionalGeneration", "T5WithLMHeadModel"},
};

const FamilyNames& NamesOf(Family family) {
  return *std::ranges::find(kFamilies, family, &FamilyNames::family);
}

void RefuseInEveryFamily(const ConfigObject& config, const FamilyNames& names) {
  for (const std::string& name : config.Texts("architectures")) {
    if (name == names.model_class || name == names.old_class) continue;
    config.Refuse("architectures",
                  absl::StrCat("\"", name, "\" is not supported; only ", names.model_class, " is"));
  }
  if (config.Find("quantization_config")) {
    config.Refuse("quantization_config",
                  "quantized weights are not supported; use the model's bf16 release");
  }
  for (const std::string_view key : {"per_layer_config", "pruned_heads"}) {
    if (config.Find(key) && !config.Find(key)->entries.empty()) {
      config.Refuse(key, "settings for single layers are not supported");
    }
  }
}

// transformers 5 calls every T5 tied, and unties one whose stored tensors differ.
bool StoresOneTable(const checkpoint::TensorsByName& tensors, bool said_to_be_tied) {
  const auto output = tensors.find("lm_head.weight");
  if (output == tensors.end()) return true;
  if (!said_to_be_tied) return false;
  const auto embedding = tensors.find("shared.weight");
  return embedding == tensors.end() ||
         checkpoint::HaveEqualValues(embedding->second, output->second).value_or(true);
}

void ConsultWeights(const std::string& folder, HuggingFaceConfig& config) {
  v1::Model& model = config.model;
  if (config.family != Family::kT5 && model.mtp().depth() == 0) return;
  const auto tensors = checkpoint::ListHuggingFaceTensors(folder);
  if (!tensors.ok()) return;
  if (config.family == Family::kT5) {
    return model.set_tie_embeddings(StoresOneTable(*tensors, model.tie_embeddings()));
  }
  // save_pretrained keeps the modules in the config, but not their weights.
  int depth = 0;
  while (depth < model.mtp().depth() &&
         tensors->contains(
             absl::StrCat("model.layers.", model.num_layers() + depth, ".eh_proj.weight"))) {
    ++depth;
  }
  model.mutable_mtp()->set_depth(depth);
}

}  // namespace

std::string_view ModelType(Family family) { return NamesOf(family).model_type; }
std::string_view ModelClass(Family family) { return NamesOf(family).model_class; }

int CountMoeLayers(const v1::Model& model) {
  int count = 0;
  for (int layer = 0; layer < Blocks(model).main_layers(); ++layer) {
    count += ExpertsOfLayer(model, layer) > 0 ? 1 : 0;
  }
  return count;
}

void PlaceExperts(int experts, const std::vector<bool>& sparse, v1::Model& model) {
  const int first = static_cast<int>(std::ranges::find(sparse, true) - sparse.begin());
  if (experts == 0 || first == std::ssize(sparse)) {
    model.clear_moe();
    return model.mutable_moe()->set_num_experts(0);
  }
  v1::Moe& moe = *model.mutable_moe();
  moe.set_num_experts(experts);
  const auto fits = [&] {
    for (int layer = 0; layer < std::ssize(sparse); ++layer) {
      if (sparse[layer] != (ExpertsOfLayer(model, layer) > 0)) return false;
    }
    return true;
  };
  if (fits()) return model.clear_ffn_hidden_size();
  moe.set_dense_layers(first);
  if (fits()) return;
  moe.clear_dense_layers();
  moe.set_layer_interval(first + 1);
  if (fits()) return;
  moe.clear_layer_interval();
  for (const bool has_experts : sparse) moe.add_experts_by_layer(has_experts ? experts : 0);
}

absl::StatusOr<HuggingFaceConfig> ReadHuggingFaceConfig(const std::string& folder) {
  Problems problems(JoinPath(folder, checkpoint::kConfigFile));
  const std::shared_ptr<const YamlNode> root = ReadYamlFile(problems.file(), problems);
  if (root == nullptr) return problems.ToStatus();
  const ConfigObject config(*root, problems);

  const std::string type = config.Text("model_type", "");
  const FamilyNames* names = std::ranges::find(kFamilies, type, &FamilyNames::model_type);
  if (names == std::end(kFamilies)) {
    const auto append = [](std::string* out, const FamilyNames& known) {
      *out += known.model_type;
    };
    config.Refuse("model_type",
                  absl::StrCat(type.empty() ? "missing" : absl::StrCat(type, " is not supported"),
                               "; Baton reads ", absl::StrJoin(kFamilies, ", ", append)));
    return problems.ToStatus();
  }

  HuggingFaceConfig result = {.family = names->family};
  RefuseInEveryFamily(config, *names);
  if (result.family == Family::kT5 || result.family == Family::kSwitch) {
    ReadT5Config(config, result);
  } else {
    ReadDecoderConfig(config, result);
  }
  RETURN_IF_ERROR(problems.ToStatus());
  ConsultWeights(folder, result);

  v1::Moe& moe = *result.model.mutable_moe();
  if (moe.num_experts() == 0) {
    result.router_aux_loss_coef = result.router_z_loss_coef = std::nullopt;
    result.expert_capacity = std::nullopt;
  }
  // transformers pools all layers into one loss that is k when balanced; ours is 1 for each layer.
  if (result.router_aux_loss_coef) {
    moe.set_aux_loss_coeff(*result.router_aux_loss_coef * moe.top_k() /
                           CountMoeLayers(result.model));
  }
  if (result.router_z_loss_coef) {
    moe.set_z_loss_coeff(*result.router_z_loss_coef / CountMoeLayers(result.model));
  }
  return result;
}

}  // namespace baton::spec
