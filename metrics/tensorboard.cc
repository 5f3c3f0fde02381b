#include "metrics/tensorboard.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ranges>
#include <string_view>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "google/protobuf/unknown_field_set.h"
#include "metrics/fp8_errors.h"
#include "metrics/slowest_rank.h"

namespace baton::metrics {
namespace {

// TensorBoard's messages are built by field number, which spares a copy of its .proto files.
using Message = google::protobuf::UnknownFieldSet;
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
constexpr int kSummaryValue = 1;
enum ValueField { kTag = 1, kSimpleValue = 2 };
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

constexpr std::string_view kFilePrefix = "events.out.tfevents.";

std::string Serialize(const Message& message) {
  std::string bytes;
  message.SerializeToString(&bytes);
  return bytes;
}

template <typename Integer>
std::string_view BytesOf(const Integer& value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A record is a length and a payload, each followed by its CRC-32C in this disguise.
void AppendChecked(std::string_view bytes, std::string& out) {
  const uint32_t masked =
      std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xa282ead8;
  absl::StrAppend(&out, bytes, BytesOf(masked));
}

void AppendEvent(absl::Time time, int64_t step, EventField field, std::string_view content,
                 std::string& out) {
  Message event;
  event.AddFixed64(kWallTime,
                   std::bit_cast<uint64_t>(absl::ToDoubleSeconds(time - absl::UnixEpoch())));
  event.AddVarint(kStep, step);
  event.AddLengthDelimited(field, content);
  const std::string payload = Serialize(event);
  AppendChecked(BytesOf(uint64_t{payload.size()}), out);
  AppendChecked(payload, out);
}

std::string SummaryOf(const v1::StepMetrics& step) {
  Message summary;
  const auto add = [&](std::string_view tag, double value, bool present = true) {
    if (!present) return;
    Message entry;
    entry.AddLengthDelimited(kTag, tag);
    entry.AddFixed32(kSimpleValue, std::bit_cast<uint32_t>(static_cast<float>(value)));
    summary.AddLengthDelimited(kSummaryValue, Serialize(entry));
  };
  add("loss/lm", step.lm_loss());
  add("loss/aux", step.aux_loss());
  add("loss/encoder_aux", step.encoder_aux_loss(), step.has_encoder_aux_loss());
  add("loss/decoder_aux", step.decoder_aux_loss(), step.has_decoder_aux_loss());
  add("loss/mtp", step.mtp_loss(), step.has_mtp_loss());
  add("loss/validation", step.validation_loss(), step.has_validation_loss());
  add("loss/test", step.test_loss(), step.has_test_loss());
  for (const v1::SourceLoss& source : step.validation_losses()) {
    add(absl::StrCat("validation/", source.name()), source.loss());
  }
  add("optimizer/grad_norm", step.grad_norm());
  add("optimizer/learning_rate", step.learning_rate());
  add("optimizer/skipped", step.skipped());
  add("optimizer/loss_scale", step.loss_scale(), step.has_loss_scale());
  add("optimizer/zero_gradients", step.zero_gradients(), step.has_zero_gradients());
  add("routing/dropped_share", step.dropped_share(), step.has_dropped_share());
  add("speed/step_seconds", step.step_seconds());
  add("speed/tokens_per_second", step.tokens_per_second());
  add("speed/model_flops_per_second", step.model_flops_per_second(), step.has_mfu());
  add("speed/mfu", step.mfu(), step.has_mfu());
  if (const auto ratio = SlowestRankRatio(step)) add("speed/slowest_rank_ratio", *ratio);
  for (const auto& [phase, seconds] : step.phase_seconds()) add("phase_seconds/" + phase, seconds);
  add("memory/peak_tensor_bytes", step.peak_tensor_bytes(), step.has_peak_tensor_bytes());
  add("memory/resident_bytes", step.resident_bytes(), step.has_resident_bytes());
  for (const v1::ProductError& error : step.fp8_errors()) {
    for (const auto& [product, value] : ByProduct(error)) {
      add(absl::StrCat("fp8_error/", error.weight(), "/", product), value);
    }
  }
  return Serialize(summary);
}

// That of the last whole record; 0 if there is none, or the file cannot be read.
int64_t LastStepOf(const std::string& path) {
  constexpr int64_t kHead = sizeof(uint64_t) + sizeof(uint32_t);
  constexpr int64_t kFrame = kHead + sizeof(uint32_t);
  const absl::StatusOr<std::unique_ptr<ReadableFile>> opened = LocalFileSystem().Open(path);
  if (!opened.ok()) return 0;
  const ReadableFile& file = **opened;
  int64_t end = 0;
  int64_t last_start = 0;
  for (int64_t length = 0; file.Read(end, sizeof length, &length).ok() && length >= 0 &&
                           length <= file.size() - end - kFrame;) {
    last_start = std::exchange(end, end + kFrame + length);
  }
  std::string payload(std::max<int64_t>(0, end - last_start - kFrame), '\0');
  Message event;
  if (!file.Read(last_start + kHead, std::ssize(payload), payload.data()).ok() ||
      !event.ParseFromString(payload))
    return 0;
  for (int i = 0; i < event.field_count(); ++i) {
    const google::protobuf::UnknownField& field = event.field(i);
    if (field.number() == kStep && field.type() == field.TYPE_VARINT)
      return static_cast<int64_t>(field.varint());
  }
  return 0;
}

int64_t LastStepIn(const std::string& folder) {
  const std::vector<std::string> names =
      LocalFileSystem().List(folder).value_or(std::vector<std::string>());
  for (const std::string& name : std::views::reverse(names)) {
    const int64_t step = name.starts_with(kFilePrefix) ? LastStepOf(JoinPath(folder, name)) : 0;
    if (step > 0) return step;
  }
  return 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TensorBoardWriter>> TensorBoardWriter::Open(
    const std::string& folder, absl::Time start) {
  // TensorBoard reads a folder's files in the order of their names.
  const timeval now = absl::ToTimeval(absl::Now());
  const std::string name =
      absl::StrFormat("%s%010d.%06d.baton.%d", kFilePrefix, now.tv_sec, now.tv_usec, getpid());
  const auto create = [&]() -> absl::StatusOr<std::unique_ptr<WritableFile>> {
    RETURN_IF_ERROR(LocalFileSystem().CreateDirectories(folder));
    ASSIGN_OR_RETURN(auto file, LocalFileSystem().Create(JoinPath(folder, name)));
    std::string first;
    AppendEvent(start, 0, kFileVersion, "brain.Event:2", first);
    RETURN_IF_ERROR(file->Append(first));
    return file;
  };
  absl::StatusOr<std::unique_ptr<WritableFile>> file = create();
  if (file.ok())
    return std::make_unique<TensorBoardWriter>(*std::move(file), start, LastStepIn(folder));
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write TensorBoard's files: ", file.status().message()));
}

absl::Status TensorBoardWriter::Append(
    const google::protobuf::RepeatedPtrField<v1::StepMetrics>& steps) {
  std::string records;
  for (const v1::StepMetrics& step : steps) {
    time_ += absl::Seconds(step.step_seconds());
    if (!has_steps_ && step.phase_seconds().empty() && step.step() <= last_older_step_) continue;
    if (!std::exchange(has_steps_, true)) {
      // This voids what older files have from this step on.
      Message session;
      session.AddVarint(kSessionStatus, kSessionStart);
      AppendEvent(time_, step.step(), kSessionLog, Serialize(session), records);
    }
    AppendEvent(time_, step.step(), kSummary, SummaryOf(step), records);
  }
  return file_->Append(records);
}

}  // namespace baton::metrics
