#include "checkpoint/history.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "base/status_macros.h"

namespace baton::checkpoint {
namespace {

void ClearLiveFields(v1::StepMetrics& step) {
  step.clear_phase_seconds();
  step.clear_expert_load();
  step.clear_fp8_errors();
  step.clear_model_flops_per_second();
  step.clear_mfu();
  step.clear_slowest_rank();
  step.clear_resident_bytes();
}

}  // namespace

History::History(const v1::MetricsHistory& steps, std::string scratch_folder)
    : scratch_folder_(std::move(scratch_folder)) {
  for (const v1::StepMetrics& step : steps.steps()) Add(step);
}

void History::Add(v1::StepMetrics step) {
  ClearLiveFields(step);
  // Serialized messages, joined, read as one with all their steps.
  v1::MetricsHistory one;
  *one.add_steps() = std::move(step);
  one.AppendToString(&newest_);
  if (memory_bytes() < spill_at_) return;
  if (const absl::Status spilled = Spill(); !spilled.ok()) {
    LOG_EVERY_N_SEC(WARNING, 600) << "Keeping the steps' metrics in memory: " << spilled.message();
  }
  spill_at_ = std::max(kPageBytes, 2 * memory_bytes());
}

absl::Status History::Spill() {
  if (scratch_ == nullptr) {
    ASSIGN_OR_RETURN(ScratchFile made, ScratchFile::Create(scratch_folder_));
    scratch_ = std::make_shared<ScratchFile>(std::move(made));
  }
  RETURN_IF_ERROR(scratch_->Write(spilled_bytes_, newest_));
  spilled_bytes_ += memory_bytes();
  spilled_checksum_ = absl::ExtendCrc32c(spilled_checksum_, newest_);
  newest_.clear();
  return absl::OkStatus();
}

std::unique_ptr<const History> History::Snapshot() const {
  return absl::WrapUnique(new History(*this));
}

absl::StatusOr<uint32_t> History::WriteTo(WritableFile& file) const {
  constexpr int64_t kCopyBytes = 4 * kPageBytes;
  absl::crc32c_t checksum{0};
  for (int64_t done = 0; done < spilled_bytes_; done += kCopyBytes) {
    ASSIGN_OR_RETURN(const std::string part,
                     scratch_->Read(done, std::min(kCopyBytes, spilled_bytes_ - done)));
    checksum = absl::ExtendCrc32c(checksum, part);
    RETURN_IF_ERROR(file.Append(part));
  }
  if (checksum != spilled_checksum_) {
    return absl::DataLossError("the temporary file with the steps' metrics is damaged");
  }
  RETURN_IF_ERROR(file.Append(newest_));
  return static_cast<uint32_t>(absl::ExtendCrc32c(checksum, newest_));
}

}  // namespace baton::checkpoint
