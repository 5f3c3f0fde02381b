#include "cli/model/engine_child.h"

#include <unistd.h>

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/child_process.h"
#include "base/machine.h"
#include "base/message_channel.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "cli/local_machine.h"
#include "cli/output.h"
#include "metrics/kernel_fallback.h"
#include "parameters/declaration.h"
#include "spec/resolve.h"
#include "worker/agent/devices.h"

namespace baton::cli {
namespace {

absl::Status CheckWeightsFit(const v1::JobSpec& job, int64_t memory_bytes) {
  const bool narrow = job.precision().dtype() != v1::DTYPE_FP32;
  const int64_t bytes = CountParameters(job.model()).total * (narrow ? 2 : 4);
  if (memory_bytes == 0 || bytes <= memory_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the weights take ", FormatBytes(bytes), ", and ",
                   job.device() == v1::DEVICE_CUDA ? "the GPU" : "this machine", " has ",
                   FormatBytes(memory_bytes), narrow ? "" : "; --dtype bf16 halves them"));
}

absl::Status ToStatus(const v1::Failed& failed) {
  return failed.invalid_input() ? absl::InvalidArgumentError(failed.error())
                                : absl::InternalError(failed.error());
}

// Empty if the child ended without a last word.
std::optional<absl::StatusOr<v1::Runtime>> Converse(
    MessageChannel& channel, const v1::InferenceRequest& request,
    const std::function<absl::Status(const v1::InferenceEvent&)>& on_event) {
  if (!channel.Send(request).ok()) return std::nullopt;
  v1::Runtime runtime;
  for (v1::InferenceEvent event; channel.Receive(event);) {
    if (event.has_finished()) return runtime;
    if (event.has_failed()) return ToStatus(event.failed());
    if (event.has_loaded()) {
      runtime = event.loaded();
      for (const v1::KernelFallback& fallback : runtime.kernel_fallbacks()) {
        PrintMessage(HangingIndent("Warning: ", metrics::FallbackWarning(fallback)));
      }
    } else if (event.has_notice()) {
      PrintMessage(event.notice().text());
    } else if (absl::Status status = on_event(event); !status.ok()) {
      return status;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<v1::InferenceRequest> RequestOnThisMachine(const v1::JobSpec& job, int threads) {
  v1::DeviceReport devices;
  if (job.device() != v1::DEVICE_CPU) {
    ASSIGN_OR_RETURN(devices, agent::ProbeDevices());
  }
  ASSIGN_OR_RETURN(const agent::SlotPlan slot,
                   agent::PlanSlots(job.device(), /*slots=*/1, threads, devices, UsableCores()));
  v1::InferenceRequest request;
  *request.mutable_job() = spec::OnDevice(job, slot.device);
  request.set_threads(slot.threads);
  RETURN_IF_ERROR(CheckWeightsFit(
      request.job(), slot.device == v1::DEVICE_CPU ? MachineMemoryBytes() : slot.memory));
  return request;
}

absl::StatusOr<v1::Runtime> RunInEngine(
    const v1::InferenceRequest& request,
    const std::function<absl::Status(const v1::InferenceEvent&)>& on_event) {
  ASSIGN_OR_RETURN(const std::string engine, agent::FindEngine(""));
  ASSIGN_OR_RETURN(FdPair sockets, MakeSocketPair());
  static_assert(kEngineChannelFd == 3);
  ASSIGN_OR_RETURN(const pid_t child,
                   Spawn({.arguments = {engine, "--infer"},
                          .environment = {},
                          .descriptors = {STDERR_FILENO, STDERR_FILENO, sockets.child.get()}}));
  sockets.child.Close();
  MessageChannel channel(sockets.parent.Release());
  const std::optional<absl::StatusOr<v1::Runtime>> outcome = Converse(channel, request, on_event);
  if (!outcome) AwaitEnd(child);
  const int wait_status = Reap(child);
  return outcome.value_or(
      absl::InternalError(absl::StrCat("baton-engine ", DescribeWaitStatus(wait_status))));
}

}  // namespace baton::cli
