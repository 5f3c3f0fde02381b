#include "cli/export/command.h"

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "checkpoint/reader.h"
#include "cli/byte_size.h"
#include "cli/checkpoint/selection.h"
#include "cli/export/carried_files.h"
#include "cli/export/config_files.h"
#include "cli/export/family.h"
#include "cli/export/tensor_files.h"
#include "cli/signals.h"
#include "spec/names.h"

namespace baton::cli {
namespace {

struct Report {
  std::string folder;
  std::string checkpoint;
  int64_t step = 0;
  std::string model_type;
  std::string dtype;
  std::string source;
  int64_t tensors = 0;
  int64_t bytes = 0;
  std::vector<std::string> files;
  Warnings warnings;
};

absl::StatusOr<v1::Dtype> ParseDtype(const std::string& text) {
  const std::string name = absl::AsciiStrToLower(text);
  if (name.empty()) return v1::DTYPE_UNSPECIFIED;
  if (name == "fp32" || name == "float32") return v1::DTYPE_FP32;
  if (name == "bf16" || name == "bfloat16") return v1::DTYPE_BF16;
  if (name == "fp16" || name == "float16") return v1::DTYPE_FP16;
  return absl::InvalidArgumentError(
      absl::StrCat("--dtype is \"", text, "\"; give fp32, bf16 or fp16"));
}

// The reader keeps a live job from pruning the checkpoint.
absl::StatusOr<std::unique_ptr<checkpoint::Reader>> OpenCheckpoint(const ExportOptions& options) {
  const absl::StatusOr<Selection> selection = SelectCheckpoints(options.path, options.step);
  if (absl::IsNotFound(selection.status())) {
    return absl::InvalidArgumentError(selection.status().message());
  }
  RETURN_IF_ERROR(selection.status());
  if (selection->folders.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(selection->root, " holds no checkpoint"));
  }
  auto reader = checkpoint::Reader::Open(selection->folders.back().path);
  // The latest is only pruned once a newer one is whole.
  if (absl::IsNotFound(reader.status()) && !options.step) {
    return checkpoint::Reader::Open(selection->root);
  }
  return reader;
}

absl::Status WriteTensors(const TensorPlan& plan, const checkpoint::Reader& reader,
                          const std::atomic<bool>& stopped, StagedFolder& folder, Report& report) {
  constexpr absl::Duration kProgressInterval = absl::Seconds(5);
  for (const PlannedShard& shard : plan.shards) {
    report.tensors += std::ssize(shard.tensors);
    for (const PlannedTensor& tensor : shard.tensors) report.bytes += tensor.bytes();
  }
  absl::Time last_shown = absl::Now();
  return AddTensorFiles(plan, reader, folder, [&](int64_t written) {
    if (absl::Now() - last_shown >= kProgressInterval) {
      last_shown = absl::Now();
      PrintMessage(
          absl::StrCat("Written ", FormatBytes(written), " of ", FormatBytes(report.bytes)));
    }
    return stopped ? absl::CancelledError("interrupted; nothing was exported") : absl::OkStatus();
  });
}

absl::Status Run(const ExportOptions& options, const std::atomic<bool>& stopped, Report& report) {
  if (options.out.empty()) return absl::InvalidArgumentError("--out is empty; name a folder");
  ASSIGN_OR_RETURN(const v1::Dtype dtype, ParseDtype(options.dtype));
  std::optional<int64_t> max_shard_bytes;
  if (!options.max_shard_size.empty()) {
    ASSIGN_OR_RETURN(max_shard_bytes, ParseByteSize("--max-shard-size", options.max_shard_size));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<checkpoint::Reader> reader, OpenCheckpoint(options));
  v1::JobSpec job = reader->manifest().job();
  RETURN_IF_ERROR(reader->CheckWeights(job.model()));
  if (dtype != v1::DTYPE_UNSPECIFIED) job.mutable_precision()->set_dtype(dtype);
  if (options.without_mtp) job.mutable_model()->clear_mtp();

  ASSIGN_OR_RETURN(const std::optional<Source> found,
                   FindSource(job.model(), options.source, report.warnings));
  const Source* source = found ? &*found : nullptr;
  ASSIGN_OR_RETURN(spec::Family family, ChooseFamily(job.model()));
  // A family with experts can hold a model that has none.
  if (source != nullptr && source->same_shape) family = source->config.family;
  if (job.model().moe().eval_capacity_factor() > 0) {
    report.warnings.emplace_back(
        "transformers 5 drops no tokens, so its loss can differ from the job's validation loss, "
        "which has an eval_capacity_factor");
  }
  if (family == spec::Family::kT5 && job.model().scale_output() != job.model().tie_embeddings()) {
    report.warnings.emplace_back(
        "this T5 needs transformers 5: earlier ones scale the output exactly when the embeddings "
        "are tied");
  }

  ASSIGN_OR_RETURN(const std::unique_ptr<StagedFolder> folder, StagedFolder::Begin(options.out));
  ASSIGN_OR_RETURN(const Json::Members token_ids,
                   AddCarriedFiles(job, source, *folder, report.warnings));
  RETURN_IF_ERROR(WriteTensors(PlanTensors(job, family, source, max_shard_bytes), *reader, stopped,
                               *folder, report));
  RETURN_IF_ERROR(AddConfigFiles(job, family, source, token_ids, *folder));
  RETURN_IF_ERROR(folder->Commit());

  report.folder = folder->path();
  report.checkpoint = reader->path();
  report.step = reader->manifest().step();
  report.model_type = spec::ModelType(family);
  report.dtype = spec::EnumName(job.precision().dtype());
  report.source = source == nullptr ? "" : source->folder;
  report.files = folder->names();
  return absl::OkStatus();
}

Json ToJson(const Report& report) {
  const auto as_is = [](const std::string& text) { return text; };
  return Json::Object({{"folder", report.folder},
                       {"checkpoint", report.checkpoint},
                       {"step", report.step},
                       {"model_type", report.model_type},
                       {"dtype", report.dtype},
                       {"source", Json::TextOrNull(report.source)},
                       {"tensors", report.tensors},
                       {"tensor_bytes", report.bytes},
                       {"files", Json::Array(report.files, as_is)},
                       {"warnings", Json::Array(report.warnings, as_is)}});
}

}  // namespace

Exit Export(const ExportOptions& options) {
  std::atomic<bool> stopped = false;
  CatchSignals();
  const SignalWatcher watcher([&](Request) { stopped = true; });
  Report report;
  if (const absl::Status status = Run(options, stopped, report); !status.ok()) return Fail(status);

  for (const std::string& warning : report.warnings) PrintMessage("Warning: " + warning);
  PrintResult(options.json
                  ? ToJson(report).text()
                  : absl::StrFormat("Exported step %d to %s: %s in %s, %s of %s", report.step,
                                    report.folder, report.model_type, report.dtype,
                                    Plural(report.tensors, "tensor"), FormatBytes(report.bytes)));
  return Exit::kSuccess;
}

}  // namespace baton::cli
