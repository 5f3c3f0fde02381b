// baton-engine runs one rank of one job, as a child of `baton worker`.

#include <ATen/Parallel.h>
#include <sys/resource.h>

#include <cstdlib>
#include <iostream>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "absl/debugging/failure_signal_handler.h"
#include "absl/strings/match.h"
#include "google/protobuf/util/json_util.h"
#include "worker/comm/backends.h"
#include "worker/comm/error.h"
#include "worker/engine/device.h"
#include "worker/engine/heart.h"
#include "worker/engine/host_memory.h"
#include "worker/engine/rank.h"
#include "worker/engine/worker_link.h"

namespace baton::engine {
namespace {

bool BlamesInput(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) || absl::IsDataLoss(status) ||
         absl::IsFailedPrecondition(status);
}

// CUDA, cuBLAS and NCCL each report it in an error of their own, so only the text tells.
bool MentionsMemory(std::string_view error) {
  return absl::StrContains(error, "out of memory") || absl::StrContains(error, "bad_alloc") ||
         absl::StrContains(error, "CUBLAS_STATUS_ALLOC_FAILED");
}

// Rank 0 holds two connections for each rank.
void RaiseFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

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
      event.mutable_failed()->set_error(result.status().message());
      // Once training has begun, the job has failed, whatever the cause.
      event.mutable_failed()->set_invalid_input(BlamesInput(started));
      event.mutable_failed()->set_permanent(absl::IsAborted(result.status()));
    }
  } catch (const comm::Error& error) {
    event.mutable_failed()->set_error(error.what());
    event.mutable_failed()->set_communication(true);
    event.mutable_failed()->set_out_of_memory(MentionsMemory(error.what()));
  } catch (const std::bad_alloc&) {
    event.mutable_failed()->set_error("out of memory on the host");
    event.mutable_failed()->set_out_of_memory(true);
  } catch (const c10::Error& error) {
    event.mutable_failed()->set_error(error.what_without_backtrace());
    event.mutable_failed()->set_out_of_memory(MentionsMemory(error.what_without_backtrace()));
  } catch (const std::exception& error) {
    event.mutable_failed()->set_error(error.what());
  }
  return event;
}

int Probe() {
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(ProbeDevices(), &json).ok()) return 1;
  std::cout << json << "\n";
  return 0;
}

int Main(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("--probe")) return Probe();
  WorkerLink link;
  const std::optional<v1::RankAssignment> assignment =
      argc == 1 ? link.ReceiveAssignment() : std::nullopt;
  if (!assignment) {
    std::cerr << "baton-engine is started by `baton worker` and `baton run`. See `baton --help`.\n";
    return 2;
  }
  absl::InstallFailureSignalHandler({});
  // Gloo announces each group there, which would crowd a failure's cause out of the log's tail.
  std::cout.setstate(std::ios::failbit);
  comm::PrepareNccl(assignment->host());
  KeepFreedMemory();
  at::set_num_threads(assignment->threads());
  RaiseFileLimit();
  link.Listen();
  Heart heart(link);

  Rank rank(*assignment, link, heart);
  const v1::EngineEvent last = RunToEnd(rank);
  rank.Release();
  heart.Beat();
  link.Send(last);
  std::_Exit(last.has_finished() ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace
}  // namespace baton::engine

int main(int argc, char** argv) { return baton::engine::Main(argc, argv); }
