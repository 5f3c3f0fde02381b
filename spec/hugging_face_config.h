#ifndef BATON_SPEC_HUGGING_FACE_CONFIG_H_
#define BATON_SPEC_HUGGING_FACE_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "baton/v1/job.pb.h"

namespace baton::spec {

struct HuggingFaceConfig {
  // Every shape key, and the balance coefficient in Baton's terms.
  v1::Model model;
  // As transformers counts it.
  double router_aux_loss_coef = 0;
  // A window only matters to sequences that are longer.
  std::optional<int64_t> sliding_window;
  int64_t max_position_embeddings = 0;
  std::optional<int64_t> pad_token_id;
};

// Reads the config.json of a Mixtral or Qwen3-MoE model as transformers would, with its defaults
// for missing keys. The error has a line for each key that is malformed or that Baton cannot
// honour.
absl::StatusOr<HuggingFaceConfig> ReadHuggingFaceConfig(const std::string& path);

}  // namespace baton::spec

#endif  // BATON_SPEC_HUGGING_FACE_CONFIG_H_
