#include "metrics/step_json.h"

#include <charconv>
#include <cmath>
#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "metrics/fp8_errors.h"

namespace baton::metrics {
namespace {

// The shortest text that reads back as `value`, and as a float rather than an integer.
std::string Number(double value) {
  if (!std::isfinite(value)) return "null";
  char buffer[32];
  std::string text(buffer, std::to_chars(buffer, buffer + sizeof buffer, value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

void AppendKey(std::string* json, std::string_view key) {
  absl::StrAppend(json, JsonQuote(key), ":");
}

void AppendMember(std::string* json, std::string_view key, double value) {
  AppendKey(json, key);
  *json += Number(value);
}

}  // namespace

std::string Fp8ErrorsToJson(const v1::StepMetrics& step) {
  const auto product = [](std::string* out, const auto& named) {
    AppendMember(out, named.first, named.second);
  };
  const auto weight = [&](std::string* out, const v1::ProductError& error) {
    AppendKey(out, error.weight());
    absl::StrAppend(out, "{", absl::StrJoin(ByProduct(error), ",", product), "}");
  };
  return absl::StrCat("{", absl::StrJoin(step.fp8_errors(), ",", weight), "}");
}

std::string StepToJson(const v1::StepMetrics& step) {
  std::string json = absl::StrCat("{\"step\":", step.step());
  const auto add = [&json](std::string_view key, double value) {
    json += ',';
    AppendMember(&json, key, value);
  };
  add("lm_loss", step.lm_loss());
  add("aux_loss", step.aux_loss());
  if (step.has_encoder_aux_loss()) add("encoder_aux_loss", step.encoder_aux_loss());
  if (step.has_decoder_aux_loss()) add("decoder_aux_loss", step.decoder_aux_loss());
  if (step.has_mtp_loss()) add("mtp_loss", step.mtp_loss());
  add("grad_norm", step.grad_norm());
  add("learning_rate", step.learning_rate());
  add("step_seconds", step.step_seconds());
  add("tokens_per_second", step.tokens_per_second());
  if (step.has_mfu()) {
    add("model_flops_per_second", step.model_flops_per_second());
    add("mfu", step.mfu());
  }
  if (step.has_validation_loss()) add("validation_loss", step.validation_loss());
  if (!step.validation_losses().empty()) {
    const auto member = [](std::string* out, const v1::SourceLoss& source) {
      AppendMember(out, source.name(), source.loss());
    };
    absl::StrAppend(&json, ",\"validation_losses\":{",
                    absl::StrJoin(step.validation_losses(), ",", member), "}");
  }
  if (step.has_test_loss()) add("test_loss", step.test_loss());
  if (step.has_dropped_share()) add("dropped_share", step.dropped_share());
  if (step.has_loss_scale()) add("loss_scale", step.loss_scale());
  if (!step.fp8_errors().empty()) absl::StrAppend(&json, ",\"fp8_errors\":", Fp8ErrorsToJson(step));
  if (step.has_zero_gradients()) {
    absl::StrAppend(&json, ",\"zero_gradients\":", step.zero_gradients());
  }
  if (step.has_peak_tensor_bytes()) {
    absl::StrAppend(&json, ",\"peak_tensor_bytes\":", step.peak_tensor_bytes());
  }
  if (step.has_resident_bytes())
    absl::StrAppend(&json, ",\"resident_bytes\":", step.resident_bytes());
  if (step.has_slowest_rank()) {
    absl::StrAppend(&json, ",\"slowest_rank\":{\"rank\":", step.slowest_rank().rank());
    add("seconds", step.slowest_rank().seconds());
    add("median_seconds", step.slowest_rank().median_seconds());
    json += '}';
  }
  absl::StrAppend(&json, ",\"skipped\":", step.skipped() ? "true" : "false");
  if (!step.phase_seconds().empty()) {
    const std::map<std::string, double> sorted(step.phase_seconds().begin(),
                                               step.phase_seconds().end());
    const auto member = [](std::string* out, const auto& phase) {
      AppendMember(out, phase.first, phase.second);
    };
    absl::StrAppend(&json, ",\"phase_seconds\":{", absl::StrJoin(sorted, ",", member), "}");
  }
  return json + "}";
}

}  // namespace baton::metrics
