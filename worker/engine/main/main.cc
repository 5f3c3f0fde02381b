// baton-engine runs one rank of one job, as a child of `baton worker`. With --infer it runs a whole
// model once, as a child of `baton eval` or `baton generate`. With --doctor it runs the checks of
// `baton doctor` that need tensors.

#include <ATen/Parallel.h>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>

#include "absl/debugging/failure_signal_handler.h"
#include "base/machine.h"
#include "base/message_channel.h"
#include "google/protobuf/util/json_util.h"
#include "worker/comm/backends.h"
#include "worker/engine/device.h"
#include "worker/engine/doctor/examiner.h"
#include "worker/engine/doctor/network.h"
#include "worker/engine/failures.h"
#include "worker/engine/heart.h"
#include "worker/engine/host_memory.h"
#include "worker/engine/inference/inference.h"
#include "worker/engine/rank.h"
#include "worker/engine/worker_link.h"

namespace baton::engine {
namespace {

// The engine's edge: no exception passes it.
v1::EngineEvent RunToEnd(Rank& rank) {
  v1::EngineEvent event;
  try {
    const absl::Status started = rank.Start();
    const absl::StatusOr<v1::Finished> result =
        started.ok() ? rank.Train() : absl::StatusOr<v1::Finished>(started);
    if (result.ok()) {
      *event.mutable_finished() = *result;
    } else {
      *event.mutable_failed() = DescribeFailure(result.status(), !started.ok());
    }
  } catch (...) {
    *event.mutable_failed() = DescribeCurrentException();
  }
  return event;
}

[[noreturn]] void Exit(WorkerLink& link, Heart& heart, const v1::EngineEvent& last) {
  heart.Beat();
  link.Send(last);
  std::_Exit(last.has_finished() ? EXIT_SUCCESS : EXIT_FAILURE);
}

// NCCL's watchdog throws on a thread of its own when a peer is lost. As an abort, that would look
// like this rank's fault.
void ReportUncaughtExceptions(WorkerLink& link, Heart& heart) {
  static const auto report = [&] {
    if (!std::current_exception()) std::abort();
    v1::EngineEvent event;
    *event.mutable_failed() = DescribeCurrentException();
    Exit(link, heart, event);
  };
  std::set_terminate([] { report(); });
}

int Probe() {
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(ProbeDevices(), &json).ok()) return 1;
  std::cout << json << "\n";
  return 0;
}

int RefuseToRunAlone() {
  std::cerr << "baton-engine is started by `baton worker` and `baton run`. See `baton --help`.\n";
  return 2;
}

void PrepareProcess(int threads) {
  absl::InstallFailureSignalHandler({});
  KeepFreedMemory();
  at::set_num_threads(threads);
  // Rank 0 holds two connections for each rank.
  RaiseFileLimit();
}

int AnswerRequest() {
  MessageChannel channel(kEngineChannelFd);
  v1::InferenceRequest request;
  if (!channel.Receive(request)) return RefuseToRunAlone();
  PrepareProcess(request.threads());
  const Report report = [&](const v1::InferenceEvent& event) {
    if (!channel.Send(event).ok()) std::_Exit(EXIT_FAILURE);
  };
  v1::InferenceEvent last;
  try {
    if (const absl::Status status = Infer(request, report); status.ok()) {
      last.mutable_finished();
    } else {
      *last.mutable_failed() = DescribeFailure(status, /*while_starting=*/true);
    }
  } catch (...) {
    *last.mutable_failed() = DescribeCurrentException();
  }
  report(last);
  std::_Exit(last.has_finished() ? EXIT_SUCCESS : EXIT_FAILURE);
}

int AnswerDoctor() {
  MessageChannel channel(kEngineChannelFd);
  v1::DoctorRequest request;
  if (!channel.Receive(request)) return RefuseToRunAlone();
  // As in a rank, Gloo's announcements would hide the last words of a crash.
  std::cout.setstate(std::ios::failbit);
  const bool on_worker = !request.host().empty();
  const std::string host = on_worker ? request.host() : "127.0.0.1";
  comm::PrepareNccl(host);
  if (on_worker) LogNcclChoices();
  RaiseFileLimit();
  at::set_num_threads(1);
  Examiner examiner(host);
  v1::DoctorReply reply;
  do {
    try {
      reply = examiner.Answer(request);
    } catch (...) {
      *reply.mutable_failed() = DescribeCurrentException();
    }
  } while (channel.Send(reply).ok() && channel.Receive(request));
  std::_Exit(EXIT_SUCCESS);
}

int Main(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("--probe")) return Probe();
  if (argc == 2 && argv[1] == std::string_view("--infer")) return AnswerRequest();
  if (argc == 2 && argv[1] == std::string_view("--doctor")) return AnswerDoctor();
  WorkerLink link;
  const std::optional<v1::RankAssignment> assignment =
      argc == 1 ? link.ReceiveAssignment() : std::nullopt;
  if (!assignment) return RefuseToRunAlone();
  // Gloo announces each group there, which would crowd a failure's cause out of the log's tail.
  std::cout.setstate(std::ios::failbit);
  comm::PrepareNccl(assignment->host());
  PrepareProcess(assignment->threads());
  link.Listen();
  Heart heart(link);
  ReportUncaughtExceptions(link, heart);

  Rank rank(*assignment, link, heart);
  const v1::EngineEvent last = RunToEnd(rank);
  rank.Release();
  Exit(link, heart, last);
}

}  // namespace
}  // namespace baton::engine

int main(int argc, char** argv) { return baton::engine::Main(argc, argv); }
